"""The fast path for common draws on either device. Python overhead dominates a small call.

It fills a new or contiguous array when the parameters are Python numbers, or when `loc` is `out`
itself. Anything else is passed unchanged to the general path, which either serves it or raises.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpugauss._backends.protocol import Backend, Writer
from gpugauss._distributions.base import Distribution, Factory
from gpugauss._distributions.normal import shifted, standard
from gpugauss._draw import arguments
from gpugauss._draw.draw import Drawer
from gpugauss._sequence.ahead import ReadAhead
from gpugauss._sequence.cursor import Cursor, PartCursor
from gpugauss._sequence.methods import Method
from gpugauss._sequence.pcg import PcgState
from gpugauss._sequence.span import Span
from gpugauss._util import dynamo, staging, tensors
from gpugauss._util.dtypes import AnyArray, Dtype, Shape

_MAX_AHEAD = 512  # scalars
_PLAIN = (float, int)
_are_ints = frozenset((int,)).issuperset


@functools.lru_cache(maxsize=1024)
def _writer(
    backend: Backend, distribution: Distribution, given: tuple[float, ...], in_place: bool
) -> Writer | None:
    if distribution.is_complex or (in_place and not distribution.transform.in_place):
        return None
    numbers, _ = arguments.checked_numbers(distribution, (0.0,) * in_place + given, backend)
    return backend.writer(distribution, numbers, in_place)


def _writer_for(
    backend: Backend, distribution: Distribution, given: tuple[Any, ...], out: AnyArray
) -> Writer | None:
    """Return the writer if every parameter is a Python number. The first may be `out` instead."""
    in_place = given[0] is out and out is not None
    others = given[1:] if in_place else given
    for parameter in others:
        if type(parameter) is not float and type(parameter) is not int:
            return None
    return _writer(backend, distribution, others, in_place)


@functools.lru_cache(maxsize=4096, typed=True)
def _request(
    backend: Backend, make: Factory, size: object, dtype: object, *options: object
) -> tuple[Distribution, Shape, int, Writer | None]:
    """Return the distribution, shape, sample count, and the writer for default parameters."""
    distribution, shape = make(dtype, *options), arguments.checked_shape(size)
    writer = None
    if len(distribution.defaults) == len(distribution.names):
        writer = backend.writer(distribution, distribution.defaults, False)
    return distribution, shape, math.prod(shape) * distribution.samples_per_element, writer


@functools.lru_cache(maxsize=1024)
def real_writer(
    backend: Backend, make: Factory, dtype: object, numbers: tuple[float, ...], in_place: bool
) -> Writer | None:
    """Return the writer for a real dtype in one cache look-up.

    If `in_place`, `numbers` omits the first parameter.
    """
    try:
        distribution, _, each, writer = _request(backend, make, 1, dtype)
        if numbers:
            writer = _writer(backend, distribution, numbers, in_place)
    except (TypeError, ValueError, OverflowError):  # The general path reports the error.
        return None
    return writer if each == 1 else None


def forget() -> None:
    """Clear the caches, so that each back end chooses its writers again."""
    for cached in _writer, _request, real_writer:
        cached.cache_clear()


def fill_tensors(
    backend: Backend,
    take: Callable[[Method, int], tuple[PcgState, int]],
    cursor: Cursor | None,
    make: Factory,
    given: tuple[Any, ...],
    outs: Sequence[Any],
    options: tuple[object, ...] = (),
    are_new: bool = False,
) -> bool:
    """Fill contiguous tensors of one dtype in turn, or return False and do nothing.

    The tensors must have passed `tensors.is_dense`. `take` reserves their samples, and `cursor`, if
    given, can roll that back. If the first parameter is the first tensor, each tensor is its own
    first parameter.
    """
    try:
        distribution, _, each, writer = _request(backend, make, 1, outs[0].dtype, *options)
    except (TypeError, ValueError):
        return False
    if given:
        writer = _writer_for(backend, distribution, given, outs[0])
    if not writer or (cuda_stream := backend.tensor_stream()) is False:
        return False
    write, maximum = writer.write, writer.maximum
    count = outs[0].numel() * each
    if (is_single := len(outs) == 1) and not 0 < count <= maximum:
        return False
    if not are_new:
        tensors.mark_written(outs[0] if is_single else outs)
    if is_single:
        write(outs[0].data_ptr(), take(distribution.method, count), count, cuda_stream, cursor)
        return True
    counts = [out.numel() * each for out in outs]
    pcg, first = take(distribution.method, sum(counts))
    for out, count in zip(outs, counts, strict=True):
        if count > maximum:
            out, drawer = out.detach(), Drawer("", backend, PartCursor(Span(pcg, first)))
            own_parameters = tuple(
                out if parameter is outs[0] else parameter for parameter in given
            )
            drawer.draw_any(make, own_parameters, None, None, out, options)
        elif count:
            write(out.data_ptr(), (pcg, first), count, cuda_stream, cursor)
        first += count
    return True


class QuickDrawer(Drawer[Cursor]):
    """A drawer whose cursor is one position on the host."""

    __slots__ = ("_is_on_cpu", "_scalars")

    def __init__(self, request: str, backend: Backend, cursor: Cursor) -> None:
        self.request, self.backend, self.cursor = request, backend, cursor
        self._is_on_cpu = backend.array_type is np.ndarray
        # The kind of scalar most recently requested, its method, and the values made in advance.
        self._scalars: tuple[tuple[object, ...], Method, ReadAhead] | None = None

    def draw(
        self,
        make: Factory,
        given: tuple[Any, ...],
        size: Any,
        dtype: object,
        out: AnyArray,
        options: tuple[object, ...] = (),
    ) -> Any:
        if dynamo.is_active():
            return dynamo.outside(self.draw, make, given, size, dtype, out, options)
        if "jax" in sys.modules or "torch" in sys.modules:
            staging.require_none()
        if size is None and out is None:
            if not given:
                if (scalars := self._scalars) and scalars[0] == (make, dtype, options):
                    pcg, first = self.cursor.take(scalars[1], 1)
                    # This inlines ReadAhead.read, because calling it would cost 20% more.
                    made_from, start, values = scalars[2].block
                    if made_from is pcg and 0 <= first - start < len(values):
                        return values[first - start]
                    return scalars[2].read(pcg, first, 1)[0]
            elif make is shifted and dtype is None and self._is_on_cpu:
                loc, scale = given
                # Python's float arithmetic matches the CPU's float64. Other values are checked by
                # the general path.
                if (
                    type(loc) in _PLAIN
                    and type(scale) in _PLAIN
                    and scale >= 0
                    and abs(loc) < 1e300
                    and scale < 1e300
                ):
                    return self.draw(standard, (), None, None, None, options) * scale + (loc + 0.0)
            return self._first_scalar(make, given, dtype, options)

        backend, cursor, writer = self.backend, self.cursor, None
        try:
            if out is None:
                if type(size) is int or (type(size) is tuple and _are_ints(map(type, size))):
                    distribution, shape, count, writer = _request(
                        backend, make, size, dtype, *options
                    )
                    if given:
                        writer = _writer_for(backend, distribution, given, None)
            elif size is None and dtype is None and type(out) is backend.array_type:
                distribution, shape, count, writer = _request(
                    backend, make, out.size, out.dtype, *options
                )
                if given:
                    writer = _writer_for(backend, distribution, given, out)
        except (TypeError, ValueError):
            writer = None
        if writer:
            if 0 < count <= writer.maximum and (
                target := backend.writer_target(out, shape, distribution.dtype)
            ):
                out, memory, cuda_stream = target
                taken = cursor.take(distribution.method, count)
                writer.write(memory, taken, count, cuda_stream, cursor)
                return out
        elif size is None and dtype is None and tensors.is_tensor(out):
            tensors.require_writable(out)
            if tensors.is_dense(out, backend.index) and fill_tensors(
                backend, cursor.take, cursor, make, given, (out,), options
            ):
                return out
        return self.draw_any(make, given, size, dtype, out, options)

    def _first_scalar(
        self, make: Factory, given: tuple[Any, ...], dtype: object, options: tuple[object, ...]
    ) -> Any:
        """Draw with `size=None`.

        For a CPU scalar with default parameters, also start reading ahead.
        """
        writer = None
        if self._is_on_cpu:
            try:
                distribution, _, each, plain = _request(self.backend, make, 1, dtype, *options)
                writer = _writer_for(self.backend, distribution, given, None) if given else plain
            except (TypeError, ValueError):
                pass
        if not writer or each > 1:
            return self.draw_any(make, given, None, dtype, None, options)
        ahead = ReadAhead(functools.partial(_make_list, writer, distribution.dtype), _MAX_AHEAD)
        if not given:
            self._scalars = (make, dtype, options), distribution.method, ahead
        return ahead.read(*self.cursor.take(distribution.method, 1), 1)[0]


def _make_list(writer: Writer, dtype: Dtype, pcg: PcgState, first: int, count: int) -> Any:
    writer.write(values := np.empty(count, dtype), (pcg, first), count, None, None)
    return values.tolist()
