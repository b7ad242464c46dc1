"""Normal random samples on NVIDIA GPUs, with the same values on the CPU, to rounding.

Start with `default_rng`, which returns a `Generator` with methods like NumPy's.
`BatchGenerator` draws from many seeds at once, `Sobol` gives quasi-random points, and `check`
tests whether samples are normal. For PyTorch or Numba, import `gpugauss.torch` or `gpugauss.numba`.

The examples in the docstrings assume `import gpugauss` and `import numpy as np`.

Examples
--------
>>> import gpugauss
>>> rng = gpugauss.default_rng(42)
>>> rng.standard_normal(3).round(4)
array([ 0.8968,  0.0384, -0.6316])
"""

from typing import TYPE_CHECKING, Any

from gpugauss._util import forks as _forks

__version__ = "0.3.0"

if TYPE_CHECKING:
    from gpugauss import reference
    from gpugauss._backends.cuda.source import device_source, get_include
    from gpugauss._check import check
    from gpugauss.batch import BatchGenerator
    from gpugauss.brownian import BrownianMotion
    from gpugauss.generator import Generator, default_rng
    from gpugauss.lazy import LazyArray
    from gpugauss.quality.report import Report, Result
    from gpugauss.sobol import Sobol
    from gpugauss.thread_streams import Streams

__all__ = [
    "BatchGenerator",
    "BrownianMotion",
    "Generator",
    "LazyArray",
    "Report",
    "Result",
    "Sobol",
    "Streams",
    "check",
    "default_rng",
    "device_source",
    "get_include",
    "reference",
]

# Each name is imported on first use, so that `gpugauss --help` does not have to import NumPy.
_MODULES = {
    "BatchGenerator": "batch",
    "BrownianMotion": "brownian",
    "Generator": "generator",
    "LazyArray": "lazy",
    "Report": "quality.report",
    "Result": "quality.report",
    "Sobol": "sobol",
    "Streams": "thread_streams",
    "check": "_check",
    "default_rng": "generator",
    "device_source": "_backends.cuda.source",
    "get_include": "_backends.cuda.source",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "reference":
            return _forks.imported("gpugauss.reference")
        if name not in _MODULES:
            raise AttributeError(f"module 'gpugauss' has no attribute {name!r}")
        module = _forks.imported(f"gpugauss.{_MODULES[name]}")
        return globals().setdefault(name, getattr(module, name))
