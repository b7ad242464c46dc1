"""The normal distribution, real and complex: loc + scale * z."""

import dataclasses
from typing import Any, Generic, TypeVar, overload

from gpugauss import reference
from gpugauss._distributions.base import (
    IDENTITY,
    CudaStruct,
    Distribution,
    Draws,
    Transform,
    factory,
    finite,
    not_negative,
    within_range,
)
from gpugauss._sequence import methods
from gpugauss._util import dtypes
from gpugauss._util.docstrings import documented
from gpugauss.typing import (
    Array,
    Dtype,
    FloatDtype,
    MethodName,
    Number,
    Out,
    Parameter,
    SharedArray,
    Size,
)

# The result of a draw with no size: a number from a Generator, and an array from a BatchGenerator.
Real = TypeVar("Real")
Complex = TypeVar("Complex")

_AFFINE = Transform(
    reference=reference.normal,
    cuda=CudaStruct("normal.cuh", "Affine"),
    compiled="affine",
    in_place=True,
)
_SIGNED_AFFINE = dataclasses.replace(_AFFINE, cuda=CudaStruct("normal.cuh", "SignedAffine"))
_COMPLEX_AFFINE = Transform(
    reference=reference.complex_normal,
    cuda=CudaStruct("normal.cuh", "ComplexAffine"),
    compiled="complex affine",
    in_place=False,
)


@factory
def shifted(dtype: object, method: object = "box-muller", terms: object = None) -> Distribution:
    chosen = dtypes.one_of(dtype, dtypes.REAL + dtypes.COMPLEX)
    is_complex = chosen.kind == "c"
    names = ("loc.real", "loc.imag", "scale") if is_complex else ("loc", "scale")
    return Distribution(
        methods.for_normals(method, chosen, terms),
        chosen,
        _COMPLEX_AFFINE if is_complex else _AFFINE,
        names=names,
        rules=(not_negative("scale"), *within_range(chosen, *names)),
        defaults=(0.0, 0.0, 1.0) if is_complex else (),
        sample_shape=(2,) if is_complex else (),
    )


@factory
def standard(dtype: object, method: object = "box-muller", terms: object = None) -> Distribution:
    general = shifted(dtype, method, terms)
    return general if general.is_complex else Distribution(general.method, general.dtype, IDENTITY)


@factory
def signed(dtype: object) -> Distribution:
    """loc + alpha * z, where alpha may be negative, so that noise can be subtracted again."""
    chosen, names = dtypes.one_of(dtype, dtypes.REAL), ("loc", "alpha")
    method, rules = methods.BOX_MULLER[dtypes.working(chosen)], within_range(chosen, *names)
    return Distribution(method, chosen, _SIGNED_AFFINE, names, (finite("alpha"), *rules))


@documented
class NormalDraws(Draws, Generic[Real, Complex]):
    # fmt: off
    @overload
    def standard_normal(self, size: None = None, dtype: FloatDtype = None, out: None = None, *,
                        method: MethodName = ..., terms: int | None = None) -> Real: ...
    @overload
    def standard_normal(self, size: None = None, dtype: Dtype = None, out: None = None, *,
                        method: MethodName = ..., terms: int | None = None) -> Complex: ...
    @overload
    def standard_normal(self, size: Size, dtype: Dtype = None, out: None = None, *,
                        method: MethodName = ..., terms: int | None = None) -> Array: ...
    @overload
    def standard_normal(self, size: Size | None = None, dtype: Dtype = None, out: Out = ..., *,
                        method: MethodName = ..., terms: int | None = None) -> Out: ...
    # fmt: on
    def standard_normal(
        self,
        size: Size | None = None,
        dtype: Dtype = None,
        out: SharedArray | None = None,
        *,
        method: MethodName = "box-muller",
        terms: int | None = None,
    ) -> Any:
        """Draw samples from the normal distribution with mean 0 and standard deviation 1.

        Parameters
        ----------
        {size}
        {dtype}
        {out}
        {method}

        Returns
        -------
        {samples}
            A `BatchGenerator` always returns an array, of shape `(len(seeds), *size)`.

        Raises
        ------
        ValueError
            If `size`, `method` or `terms` is invalid, or `out` is read-only or has the wrong shape
            or device.
        {draw_errors}

        Notes
        -----
        With "box-muller", float64 samples are a different sequence from float32 samples, not more
        precise versions of them. The values also differ from NumPy's for the same seed.

        Examples
        --------
        >>> rng = gpugauss.default_rng(42)
        >>> round(rng.standard_normal(), 6)
        0.896807
        >>> rng.standard_normal((2, 3), dtype="float32").round(3)
        array([[ 0.316,  0.859,  1.406],
               [ 0.063, -1.565,  0.84 ]], dtype=float32)

        Fill an existing array:

        >>> x = np.empty(3)
        >>> rng.standard_normal(out=x) is x
        True
        """
        return self._drawer.draw(standard, (), size, dtype, out, (method, terms))

    # fmt: off
    @overload
    def normal(self, loc: Number = ..., scale: Number = ..., size: None = None, *,
               dtype: FloatDtype = None, out: None = None,
               method: MethodName = ..., terms: int | None = None) -> Real: ...
    @overload
    def normal(self, loc: Number | complex = ..., scale: Number = ..., size: None = None, *,
               dtype: Dtype = None, out: None = None,
               method: MethodName = ..., terms: int | None = None) -> Complex: ...
    @overload
    def normal(self, loc: Parameter | complex = ..., scale: Parameter = ...,
               size: Size | None = None, *, dtype: Dtype = None, out: None = None,
               method: MethodName = ..., terms: int | None = None) -> Array: ...
    @overload
    def normal(self, loc: Parameter | complex = ..., scale: Parameter = ...,
               size: Size | None = None, *, dtype: Dtype = None, out: Out,
               method: MethodName = ..., terms: int | None = None) -> Out: ...
    # fmt: on
    def normal(
        self,
        loc: Parameter | complex = 0.0,
        scale: Parameter = 1.0,
        size: Size | None = None,
        *,
        dtype: Dtype = None,
        out: SharedArray | None = None,
        method: MethodName = "box-muller",
        terms: int | None = None,
    ) -> Any:
        """Draw samples from a normal (Gaussian) distribution.

        The result is `loc + scale * z`, where `z` is what `standard_normal` would draw. `loc` and
        `scale` broadcast as in NumPy.

        Parameters
        ----------
        {loc_scale}
        {size}
        {dtype}
        {out}
        {method}

        Returns
        -------
        {samples}
            A `BatchGenerator` always returns an array, of shape `(len(seeds), *size)`.

        Raises
        ------
        ValueError
            If `scale` is negative or NaN, a parameter is too large for `dtype`, or the shapes do
            not broadcast. Also if `size`, `method`, `terms` or `out` is invalid.
        {draw_errors}

        Notes
        -----
        {device_parameters}

        Examples
        --------
        >>> rng = gpugauss.default_rng(42)
        >>> rng.normal(loc=[0, 100], scale=2, size=(3, 2)).round(2)
        array([[  1.79, 100.08],
               [ -1.26, 101.32],
               [  1.23, 103.33]])

        Pass one array as both `loc` and `out` to add noise to it in place:

        >>> x = np.array([10.0, 20.0, 30.0])
        >>> rng.normal(x, 0.1, out=x).round(2)
        array([10.07, 19.97, 30.  ])
        """
        return self._drawer.draw(shifted, (loc, scale), size, dtype, out, (method, terms))
