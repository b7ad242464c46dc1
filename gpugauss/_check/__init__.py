"""Evidence that samples are normal: one pass makes a tally, which tests and pictures then read."""

from collections.abc import Callable
from typing import Any

from gpugauss._check import survey, verdict
from gpugauss._sequence import methods
from gpugauss.quality.report import Report
from gpugauss.typing import SharedArray, SupportsArray


def check(
    samples: SupportsArray | SharedArray | list[Any] | tuple[Any, ...],
    loc: float = 0.0,
    scale: float = 1.0,
    *,
    terms: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> Report:
    """Test whether samples are independent draws of `normal(loc, scale)`, rounded to their dtype.

    `samples` is a NumPy, CuPy, PyTorch or JAX array or a list; or a lazy, Dask or Zarr array of
    any size. It is read once, on the device where it lives.
    With `terms`, the law is instead that of
    a sum of so many uniforms. `progress` is called with each further count of samples read.

    >>> rng = gpugauss.default_rng(42)
    >>> gpugauss.check(rng.normal(5, 2, 10**5, dtype="float16"), loc=5, scale=2).passed
    True
    >>> "excess kurtosis" in gpugauss.check(rng.lazy_normal(size=10**6, method="clt")).failures
    True
    """
    if terms is not None:
        terms = methods.checked_terms("clt", terms)
    return verdict.judge(survey.of_array(samples, loc, scale, progress or (lambda _: None)), terms)
