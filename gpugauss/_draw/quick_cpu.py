"""The commonest draws on the CPU, where compiled code can make them in one call."""

from typing import Any

import numpy as np

from gpugauss._backends.cpu.backend import LEAST_DIRECT_WORDS, CpuBackend
from gpugauss._distributions.base import Factory
from gpugauss._draw.draw import Drawer
from gpugauss._draw.quick import are_ints, numbers, request
from gpugauss._util import tensors
from gpugauss._util.dtypes import AnyArray

_MOST_AHEAD = 256  # scalars


class QuickCpuDrawer(Drawer):
    backend: CpuBackend
    # Scalars made in advance: for what direct fill and PCG state, from which sample on, and they.
    _ahead: tuple[object, object, int, list[Any]] = (None, None, 0, [])

    def draw(
        self,
        make: Factory,
        given: tuple[Any, ...],
        size: Any,
        dtype: object,
        out: AnyArray,
        options: tuple[object, ...] = (),
    ) -> Any:
        count, memory, direct = 0, out, None
        try:
            if out is None:
                if size is None:
                    distribution, shape, count = request(make, 1, dtype, *options)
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
                direct = self.backend.engine.direct(distribution, (), False)
            elif found := numbers(distribution, given, in_place, self.backend):
                direct = self.backend.engine.direct(distribution, found, in_place)
        if not direct:
            return self.draw_any(make, given, size, dtype, out, options)

        if out is None and size is not None:
            out = memory = np.empty(shape, distribution.dtype)
        pcg, first, _, _, _ = self.cursor.reserve(method, count)
        if out is not None:
            if memory is not out:
                tensors.mark_written(out)
            direct.fill_run(memory, pcg.packed, first, count)
            return out
        made_by, made_from, start, values = self._ahead
        is_same = made_by is direct and made_from is pcg
        if is_same and 0 <= first - start < len(values):
            return values[first - start]
        # Their number doubles while the same is asked for, so little is ever wasted.
        made = np.empty(min(2 * len(values), _MOST_AHEAD) if is_same else 1, distribution.dtype)
        direct.fill_run(made, pcg.packed, first, made.size)
        self._ahead = direct, pcg, first, (values := made.tolist())
        return values[0]
