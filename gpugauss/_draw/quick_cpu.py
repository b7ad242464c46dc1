"""The commonest draws on the CPU, where compiled code can make them in one call."""

from typing import Any

import numpy as np

from gpugauss._backends.cpu.backend import LEAST_DIRECT_WORDS, CpuBackend
from gpugauss._backends.cpu.engine import Direct
from gpugauss._distributions.base import Distribution, Factory
from gpugauss._distributions.normal import shifted, standard
from gpugauss._draw.draw import Drawer
from gpugauss._draw.quick import Writer, are_ints, numbers, request
from gpugauss._sequence.pcg import PcgState
from gpugauss._util import dynamo, tensors
from gpugauss._util.dtypes import AnyArray

_MOST_AHEAD = 512  # scalars
_PLAIN = (float, int)


class _Scalars:
    """Values of one kind, made in advance. Their number doubles while no other is asked for."""

    def __init__(
        self, asked: tuple[object, ...], direct: Direct, distribution: Distribution
    ) -> None:
        self.asked, self.method = asked, distribution.method
        self._direct, self._dtype = direct, distribution.dtype
        self.ahead: tuple[PcgState | None, int, list[Any]] = None, 0, []  # from which sample on

    def made(self, pcg: PcgState, first: int) -> Any:
        made_from, _, values = self.ahead
        array = np.empty(min(2 * len(values), _MOST_AHEAD) if made_from is pcg else 1, self._dtype)
        self._direct.fill_run(array, pcg.packed, first, array.size)
        self.ahead = pcg, first, (values := array.tolist())
        return values[0]


class QuickCpuDrawer(Drawer):
    backend: CpuBackend
    _scalars: _Scalars | None = None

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
        if size is None and out is None:
            if not given:
                if (scalars := self._scalars) and scalars.asked == (make, dtype, options):
                    pcg, first = self.cursor.take(scalars.method, 1)
                    made_from, start, values = scalars.ahead
                    if made_from is pcg and 0 <= first - start < len(values):
                        return values[first - start]
                    return scalars.made(pcg, first)
            elif make is shifted and dtype is None:
                loc, scale = given
                # Python's arithmetic is float64's. The general path judges any other numbers.
                if type(loc) in _PLAIN and type(scale) in _PLAIN and abs(loc) < 1e300 > scale >= 0:
                    return self.draw(standard, (), None, None, None, options) * scale + (loc + 0.0)

        count, memory, direct = 0, out, None
        try:
            if out is None:
                if size is None:
                    distribution, shape, count = request(make, 1, dtype, *options)
                    count = 0 if distribution.is_complex else 1
                elif type(size) is int or (type(size) is tuple and are_ints(map(type, size))):
                    distribution, shape, count = request(make, size, dtype, *options)
            elif size is dtype is None:
                if type(out) is np.ndarray:
                    if (flags := out.flags).c_contiguous and flags.writeable:
                        distribution, _, count = request(make, out.size, out.dtype, *options)
                elif tensors.is_plainly_writable(out, -1):
                    memory = out.data_ptr()
                    distribution, _, count = request(make, out.numel(), out.dtype, *options)
        except (TypeError, ValueError, RuntimeError):
            pass
        if count and count * (method := distribution.method).words <= LEAST_DIRECT_WORDS:
            in_place = out is not None and bool(given) and given[0] is out
            if not given:
                direct = self.backend.engine.direct(distribution, distribution.defaults, False)
            elif found := numbers(distribution, given, in_place, self.backend):
                direct = self.backend.engine.direct(distribution, found, in_place)
        if not direct:
            return self.draw_any(make, given, size, dtype, out, options)

        if out is None and size is None:
            scalars = _Scalars((make, dtype, options), direct, distribution)
            self._scalars = self._scalars if given else scalars
            return scalars.made(*self.cursor.take(method, 1))
        if out is None:
            out = memory = np.empty(shape, distribution.dtype)
        pcg, first = self.cursor.take(method, count)
        if memory is not out:
            tensors.mark_written(out)
        direct.fill_run(memory, pcg.packed, first, count)
        return out


def writer(
    backend: CpuBackend, distribution: Distribution, parameters: tuple[float, ...], in_place: bool
) -> tuple[Writer | None, int]:
    """Return what fills a tensor's memory, if anything can now, and the most values for that."""
    direct = backend.engine.direct(distribution, parameters, in_place)
    return direct.fill_run if direct else None, LEAST_DIRECT_WORDS
