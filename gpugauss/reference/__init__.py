"""The stream's definition in NumPy: from 64-bit words to samples.

The CPU runs these functions where Numba is missing, and the tests hold all tuned code to them.

>>> import numpy as np
>>> from gpugauss import reference
>>> reference.box_muller64(np.random.PCG64DXSM(42).random_raw(2)).round(6)
array([0.896807, 0.038368])
"""

from gpugauss.reference._distributions import (
    complex_normal,
    lognormal,
    multivariate_normal,
    normal,
    uniform,
)
from gpugauss.reference._methods import (
    box_muller32,
    box_muller64,
    clt,
    inverse_cdf,
    uniform32,
    uniform64,
)
from gpugauss.reference._truncated import truncated_normal

__all__ = [
    "box_muller32",
    "box_muller64",
    "clt",
    "complex_normal",
    "inverse_cdf",
    "lognormal",
    "multivariate_normal",
    "normal",
    "truncated_normal",
    "uniform",
    "uniform32",
    "uniform64",
]
