"""NumPy functions that define how random 64-bit words become samples.

Use them to check a result, or to reproduce one without a generator. The CPU runs these functions
if Numba is not installed, and the tests compare all the optimized code with them.

Examples
--------
>>> words = np.random.PCG64DXSM(42).random_raw(2)
>>> gpugauss.reference.box_muller64(words).round(6)
array([0.896807, 0.038368])
>>> gpugauss.default_rng(42).standard_normal(2).round(6)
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
