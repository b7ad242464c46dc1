"""The log-normal distribution: exp(mean + sigma * z)."""

from typing import Any, overload

from gpugauss import reference
from gpugauss._distributions.base import (
    CudaStruct,
    Distribution,
    Draws,
    Transform,
    factory,
    not_negative,
    within_range,
)
from gpugauss._sequence.methods import BOX_MULLER
from gpugauss._util import dtypes
from gpugauss._util.docstrings import documented
from gpugauss.typing import Array, Number, Out, Parameter, RealDtype, SharedArray, Size

_LOGNORMAL = Transform(
    reference=reference.lognormal,
    cuda=CudaStruct("lognormal.cuh", "LogNormal"),
    compiled=None,
    in_place=True,
)


@factory
def lognormal(dtype: object) -> Distribution:
    chosen, names = dtypes.one_of(dtype, dtypes.REAL), ("mean", "sigma")
    method = BOX_MULLER[dtypes.working(chosen)]
    rules = not_negative("sigma"), *within_range(chosen, *names)
    return Distribution(method, chosen, _LOGNORMAL, names, rules)


@documented
class LognormalDraws(Draws):
    # fmt: off
    @overload
    def lognormal(self, mean: Number = ..., sigma: Number = ..., size: None = None, *,
                  dtype: RealDtype = None, out: None = None) -> float: ...
    @overload
    def lognormal(self, mean: Parameter = ..., sigma: Parameter = ..., size: Size | None = None, *,
                  dtype: RealDtype = None, out: None = None) -> Array: ...
    @overload
    def lognormal(self, mean: Parameter = ..., sigma: Parameter = ..., size: Size | None = None, *,
                  dtype: RealDtype = None, out: Out) -> Out: ...
    # fmt: on
    def lognormal(
        self,
        mean: Parameter = 0.0,
        sigma: Parameter = 1.0,
        size: Size | None = None,
        *,
        dtype: RealDtype = None,
        out: SharedArray | None = None,
    ) -> Any:
        """Draw samples from a log-normal distribution.

        The result is the exponential of what `normal(mean, sigma)` would draw.

        Parameters
        ----------
        mean : float or array_like, optional
            The mean of the underlying normal distribution. The default is 0.
        sigma : float or array_like, optional
            The standard deviation of the underlying normal distribution, which must not be
            negative. The default is 1.
        {size}
        {real_dtype}
        {out}

        Returns
        -------
        {samples}

        Raises
        ------
        ValueError
            If `sigma` is negative or NaN, a parameter is too large for `dtype`, or the shapes do
            not broadcast. Also if `size` or `out` is invalid.
        {draw_errors}

        Notes
        -----
        {device_parameters}

        Examples
        --------
        >>> gpugauss.default_rng(42).lognormal(0, 0.5, size=3).round(4)
        array([1.5658, 1.0194, 0.7292])
        """
        return self._drawer.draw(lognormal, (mean, sigma), size, dtype, out)
