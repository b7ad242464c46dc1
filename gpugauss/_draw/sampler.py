"""The path of every draw: check the arguments, reserve samples, have the back end fill them."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from gpugauss._backends.cpu.backend import CPU
from gpugauss._backends.protocol import Backend, Borrowed
from gpugauss._distributions import recipes
from gpugauss._distributions.recipes import STANDARD_COMPLEX, Recipe
from gpugauss._draw import arguments, arrays
from gpugauss._draw.arguments import MAX_ELEMENTS, Parameter, Size
from gpugauss._util import dtypes
from gpugauss._util.dtypes import AnyArray, Shape

NEEDS_HOST = "a scalar result, or an array or list on the host, cannot be part of a graph"


class Source(Protocol):
    """Where a draw's samples come from."""

    capture_refusal: str | None

    def fill(
        self,
        backend: Backend,
        recipe: Recipe,
        parameters: tuple[Any, ...],
        shape: Shape,
        out: AnyArray,
    ) -> None: ...


def with_axes(array: AnyArray, shape: Shape) -> AnyArray:
    """Return a view of a parameter with as many axes as `shape`."""
    missing = len(shape) - array.ndim
    return array[(None,) * missing + (...,)] if missing else array


def _operand(backend: Backend, parameter: AnyArray, shape: Shape, out: AnyArray) -> AnyArray:
    view = with_axes(parameter, shape)
    return backend.copy(view) if arrays.would_clobber(out, view) else view


class Sampler:
    """The normal draws that Generator and BatchGenerator share."""

    _backend: Backend
    _cursor: Source
    _rows: Shape = ()  # A batch puts an axis before every size.
    _quick: Callable[..., AnyArray | None] | None = None  # a shortcut, which may decline

    @property
    def device(self) -> str:
        """Where the samples are made: "cpu" or "cuda:N".

        >>> gpugauss.default_rng(device="cpu").device
        'cpu'
        """
        return self._backend.name

    def standard_normal(
        self,
        size: Size = None,
        dtype: object = None,
        out: AnyArray = None,
        *,
        method: str = "box-muller",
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
        make_recipe = recipes.standard_normal
        if self._quick:
            drawn = self._quick(self._cursor, make_recipe, (), size, dtype, out, method, terms)
            if drawn is not None:
                return drawn
        target, dtype = self._target(out, dtype)
        recipe = make_recipe(dtype, method, terms)
        parameters = STANDARD_COMPLEX if recipe.samples_per_element == 2 else ()
        return self._draw(recipe, parameters, None, size, out, target)

    def normal(
        self,
        loc: Parameter = 0.0,
        scale: Parameter = 1.0,
        size: Size = None,
        *,
        dtype: object = None,
        out: AnyArray = None,
        method: str = "box-muller",
        terms: int | None = None,
    ) -> Any:
        """Draw loc + scale * z, for the z that `standard_normal` would give.

        `loc` and `scale` broadcast as in NumPy, and `loc` may be `out` itself.

        >>> gpugauss.default_rng(42).normal([0, 100], 2, size=(3, 2)).shape
        (3, 2)
        """
        return self._sample(recipes.normal, (loc, scale), size, dtype, out, method, terms)

    def _target(self, out: AnyArray, dtype: object) -> tuple[Borrowed | None, object]:
        if out is None:
            return None, dtype
        target = arrays.borrow_out(out, self._backend)
        if dtype is not None and dtypes.named(dtype) != target.array.dtype:
            raise TypeError(f"out holds {target.array.dtype}, but dtype is {dtypes.named(dtype)}")
        return target, target.array.dtype

    def _checked(self, recipe: Recipe, given: tuple[Any, ...]) -> arguments.Checked:
        if recipe.dtype.kind == "c":
            given = (*arguments.complex_parts(given[0], self._backend), *given[1:])
        return arguments.checked_parameters(recipe.law, given, self._backend)

    def _sample(
        self,
        make_recipe: Callable[..., Recipe],
        given: tuple[Any, ...],
        size: Size,
        dtype: object,
        out: AnyArray,
        *options: object,
    ) -> Any:
        if self._quick:
            drawn = self._quick(self._cursor, make_recipe, given, size, dtype, out, *options)
            if drawn is not None:
                return drawn
        target, dtype = self._target(out, dtype)
        recipe = make_recipe(dtype, *options)
        return self._draw(recipe, *self._checked(recipe, given), size, out, target)

    def _shape(
        self, recipe: Recipe, common: Shape | None, size: Size, out: Borrowed | None
    ) -> Shape:
        rows, trailing = self._rows, recipe.trailing
        if size is not None:
            shape = rows + arguments.checked_shape(size)
        elif out:
            shape = rows + out.array.shape[len(rows) : out.array.ndim - len(trailing)]
        elif rows and common and common[0] == rows[0]:
            raise ValueError(
                f"parameters of shape {common} are ambiguous for {rows[0]} seeds: their first axis"
                " may count the seeds or belong to each seed's draw; give size or out"
            )
        else:
            shape = rows + (common or ())
        if out and out.array.shape != shape + trailing:
            raise ValueError(
                f"out has shape {out.array.shape}, but the draw has {shape + trailing}"
            )
        if common and common != shape:
            arguments.check_broadcast(common, shape)
        return shape

    def _draw(
        self,
        recipe: Recipe,
        parameters: tuple[Any, ...],
        common: Shape | None,
        size: Size,
        out: AnyArray,
        target: Borrowed | None,
    ) -> Any:
        if type(size) is int and 0 < size <= MAX_ELEMENTS and common is None and out is None:
            shape = (*self._rows, size)
        else:
            shape = self._shape(recipe, common, size, target)
        backend, stream = self._backend, self._cursor
        if backend is CPU and target is None and common is None and shape and 0 not in shape:
            # There is nothing to order.
            array = backend.empty(shape + recipe.trailing, recipe.dtype)
            stream.fill(backend, recipe, parameters, shape, array)
            return array

        inputs = [parameter for parameter in parameters if type(parameter) is Borrowed]
        is_scalar = size is None and out is None and common is None and not shape + recipe.trailing
        refusal = NEEDS_HOST if is_scalar else None
        for borrowed in (*inputs, target):
            if borrowed and type(borrowed.array) is np.ndarray:
                refusal = NEEDS_HOST
        with backend.session(target, inputs):
            backend.admit(stream.capture_refusal or refusal)
            array = target.array if target else backend.empty(shape + recipe.trailing, recipe.dtype)
            if inputs:
                parameters = tuple(
                    _operand(backend, p.array, shape, array) if type(p) is Borrowed else p
                    for p in parameters
                )
            try:
                if array.size:
                    stream.fill(backend, recipe, parameters, shape, array)
            finally:  # A draw that was cut short has written too.
                if target and target.written:
                    target.written()
        if target is None:
            return backend.to_host(array).item() if is_scalar else array
        return out
