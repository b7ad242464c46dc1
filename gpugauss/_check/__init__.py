"""Testing whether samples are normal. One pass summarizes them, for both the tests and plots."""

from collections.abc import Callable
from typing import Any

from gpugauss._check import survey, verdict
from gpugauss._sequence import methods
from gpugauss._util.docstrings import documented
from gpugauss.quality.report import Report
from gpugauss.typing import SharedArray, SupportsArray


@documented
def check(
    samples: SupportsArray | SharedArray | list[Any] | tuple[Any, ...],
    loc: float = 0.0,
    scale: float = 1.0,
    *,
    terms: int | None = None,
    progress: Callable[[int], object] | None = None,
) -> Report:
    """Test whether samples are independent draws from a given normal distribution.

    The tests cover the shape of the distribution, its moments, its tails and serial correlation.
    They allow for rounding to the samples' dtype. The false-positive rate is at most 0.001.

    Parameters
    ----------
    samples : array_like
        At least 2 floating-point or complex values, in any shape: a list, a `LazyArray`, or a
        NumPy, CuPy, PyTorch, JAX, Dask, Zarr or HDF5 array. It is read once, in chunks, on the
        device where it is. A complex value counts as two samples with `scale / sqrt(2)`.
    loc : float, optional
        The mean to test against. It is not estimated from the samples. The default is 0, and it
        must be 0 for complex samples.
    scale : float, optional
        The standard deviation to test against. It is not estimated either. The default is 1.
    terms : int, optional
        Test against the distribution that `method="clt"` draws from with this many terms, instead
        of the normal distribution.
    progress : callable, optional
        A function that is called after each chunk, with the number of samples in that chunk.

    Returns
    -------
    report : Report
        The result of each test. It prints as a table, and is true if all the tests passed.

    Raises
    ------
    TypeError
        If the samples' dtype is not float64, float32, float16, bfloat16, complex128 or complex64,
        or `loc` or `scale` is not a single real number.
    ValueError
        If there are fewer than 2 samples, `loc`, `scale` or `terms` is invalid, or the samples'
        dtype has too little range or precision for that `loc` and `scale`.

    Examples
    --------
    >>> rng = gpugauss.default_rng(42)
    >>> gpugauss.check(rng.normal(5, 2, 10**5, dtype="float16"), loc=5, scale=2).passed
    True

    A sum of 12 uniform numbers is not quite normal:

    >>> report = gpugauss.check(rng.lazy_normal(size=10**6, method="clt"))
    >>> report.passed, "excess kurtosis" in report.failures
    (False, True)
    """
    if terms is not None:
        terms = methods.checked_terms("clt", terms)
    return verdict.judge(survey.of_array(samples, loc, scale, progress or (lambda _: None)), terms)
