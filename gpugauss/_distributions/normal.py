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
    fitting,
    not_negative,
)
from gpugauss._sequence import methods
from gpugauss._util import dtypes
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

# What a draw with no size gives: a number from one seed, and an array from a batch.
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
        rules=(not_negative("scale"), *fitting(chosen, *names)),
        defaults=(0.0, 0.0, 1.0) if is_complex else (),
        sample_shape=(2,) if is_complex else (),
    )


@factory
def standard(dtype: object, method: object = "box-muller", terms: object = None) -> Distribution:
    general = shifted(dtype, method, terms)
    return general if general.is_complex else Distribution(general.method, general.dtype, IDENTITY)


@factory
def signed(dtype: object) -> Distribution:
    """loc + alpha * z, where alpha may be negative, so that noise can be taken back."""
    chosen, names = dtypes.one_of(dtype, dtypes.REAL), ("loc", "alpha")
    method, rules = methods.BOX_MULLER[dtypes.working(chosen)], fitting(chosen, *names)
    return Distribution(method, chosen, _SIGNED_AFFINE, names, (finite("alpha"), *rules))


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
        """Draw normals with mean 0 and variance 1.

        `dtype` is float64 (the default), float32, float16, bfloat16, complex128 or complex64.
        `out` is filled in C order of its index, whatever its strides, and returned; it sets the
        defaults of `size` and `dtype`. `method` is "box-muller", "inverse-cdf" or "clt", the last
        a sum of `terms` uniforms (12 by default), which is only near normal.

        >>> round(gpugauss.default_rng(42).standard_normal(), 6)
        0.896807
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
        """Draw loc + scale * z, for the z that `standard_normal` would give.

        `loc` and `scale` broadcast as in NumPy, and `loc` may be `out` itself.

        >>> gpugauss.default_rng(42).normal([0, 100], 2, size=(3, 2)).shape
        (3, 2)
        """
        return self._drawer.draw(shifted, (loc, scale), size, dtype, out, (method, terms))
