"""The commonest draws, in as few steps of Python as can be, since those bound a small call.

They are those of a plain generator into a new or contiguous array, with plain numbers for
parameters, or with `loc` in place. Whatever else is declined before anything is done. The general
path then does the work, or names the fault.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpugauss._backends.cuda import driver
from gpugauss._backends.cuda.backend import CudaBackend
from gpugauss._backends.cuda.graphs import torch_is_capturing, torch_stream
from gpugauss._backends.cuda.launch import BLOCK
from gpugauss._distributions import recipes
from gpugauss._distributions.recipes import STANDARD_COMPLEX, Recipe
from gpugauss._draw import arguments
from gpugauss._sequence.cursor import Cursor
from gpugauss._util import tensors
from gpugauss._util.dtypes import AnyArray, Shape

_MOST_SAMPLES = 1 << 32  # Beyond this, the general path checks that the size can be addressed.
_ARGUMENT = np.dtype([("bytes", "V192")])  # The driver reads only as much as the kernel takes.
_are_ints = frozenset((int,)).issuperset


def _new_scratch() -> tuple[Any, bytearray, tuple[Any]]:
    """Return what is slow to make: a mode's cell, and a kernel's argument with a view of it."""
    memory = bytearray(_ARGUMENT.itemsize)
    return driver.relaxed_cell(), memory, (np.frombuffer(memory, _ARGUMENT)[0],)


@functools.lru_cache(maxsize=4096, typed=True)
def _request(
    make_recipe: Callable[..., Recipe], size: Any, dtype: object, *options: object
) -> tuple[Recipe, Shape, int]:
    recipe, shape = make_recipe(dtype, *options), arguments.checked_shape(size)
    return recipe, shape, math.prod(shape) * recipe.samples_per_element


@functools.cache
def drawer(backend: CudaBackend) -> Callable[..., AnyArray | None]:
    """Return the call that makes such a draw and returns it, or returns None to decline."""
    gpu, plan, exchange = backend.gpu, backend.launcher.plan, driver.mode_exchanger()
    index, array_type, empty = gpu.index, gpu.array_type, gpu.empty
    current_device, current_stream = gpu.current_device, gpu.current_stream
    is_capturing = gpu.handle_is_capturing
    idle: list[tuple[Any, bytearray, tuple[Any]]] = []

    def draw(
        source: Cursor,
        make_recipe: Callable[..., Recipe],
        given: tuple[Any, ...],
        size: Any,
        dtype: object,
        out: AnyArray,
        *options: object,
    ) -> AnyArray | None:
        cuda_stream, in_place = None, False
        try:
            if gpu.forked or current_device() != index:
                return None
            if is_capturing(current_stream().ptr) or torch_is_capturing():
                return None
            if out is None:
                if not (type(size) is int or (type(size) is tuple and _are_ints(map(type, size)))):
                    return None
            elif size is not None or dtype is not None:
                return None
            elif type(out) is array_type:
                memory, size, dtype = out.data, out.size, out.dtype
                address = memory.ptr
                if not (out.flags.c_contiguous and address and memory.device_id == index):
                    return None
            elif tensors.is_plainly_writable(out, index):
                address, size, dtype = out.data_ptr(), out.numel(), out.dtype
                cuda_stream = gpu.foreign_stream(torch_stream(index))
                is_capturing(cuda_stream.ptr)  # It raises if a capture holds the null stream up.
            else:
                return None
            recipe, shape, count = _request(make_recipe, size, dtype, *options)
        except (TypeError, ValueError, RuntimeError):
            return None
        if not 0 < count <= _MOST_SAMPLES or (out is not None and address % recipe.dtype.itemsize):
            return None
        if recipe.samples_per_element == 2:  # complex
            if given:
                return None
            given = STANDARD_COMPLEX
        elif given:
            in_place = given[0] is out is not None and make_recipe is recipes.normal
            given = (0.0, given[1]) if in_place else given
            if not arguments.are_plain(map(type, given)):
                return None
            given = arguments.checked_numbers(recipe.law, given, backend)[0]
            given = (address, given[1]) if in_place else given

        try:
            mode, argument, views = scratch = idle.pop()
        except IndexError:
            mode, argument, views = scratch = _new_scratch()
        if out is None:
            exchange(mode)
            try:
                out = empty(shape, recipe.dtype)
            finally:
                exchange(mode)
            address = out.data.ptr
        span = source.reserve(recipe.method, count)
        try:
            first = span[1]
            kernel, grid, form, head, _ = plan(recipe, count, first & 1, address & 15, in_place)
            form.pack_into(argument, 0, head, span[0].packed, first, address, *given)
        except BaseException:
            source.release(span)
            raise
        if cuda_stream is not None:
            tensors.mark_written(out)
        kernel(grid, BLOCK, views, 0, cuda_stream)
        idle.append(scratch)
        return out

    return draw
