"""Filling host arrays of any size from the GPU, through a few small buffers."""

import collections
import functools
from collections.abc import Callable

import numpy as np

from gpugauss._backends.cuda.gpu import Gpu
from gpugauss._backends.job import Job
from gpugauss._sequence.span import Picks
from gpugauss._util import threads
from gpugauss._util.blocks import Blocks, block_of
from gpugauss._util.dtypes import AnyArray, HostArray

BUFFER_BYTES = 4 << 20
MAX_LANES = 8  # Enough threads to keep up with the bus while a new array page-faults.
PINNED_BUFFER_BYTES = 32 << 20  # Copying such a block takes far longer than Python's overhead.


class _Lane:
    """A CUDA stream with a device buffer and a host buffer. Lanes run concurrently."""

    def __init__(self, gpu: Gpu, size: int) -> None:
        self._gpu = gpu
        self.cuda_stream = gpu.new_stream()
        with self.cuda_stream:
            self.device = gpu.empty((size,), np.dtype(np.uint8))

    @functools.cached_property
    def pinned(self) -> HostArray:
        return self._gpu.pinned(self.device.size)


class Transfer:
    def __init__(self, gpu: Gpu, fill: Callable[[Job, AnyArray], None]) -> None:
        self._gpu = gpu
        self._fill = fill
        # Kept between calls: pinning is slow, and CuPy's pool is split by CUDA stream.
        self._idle: dict[int, list[_Lane]] = collections.defaultdict(list)  # by size

    def _lane(self, size: int) -> _Lane:
        try:
            return self._idle[size].pop()
        except IndexError:
            return _Lane(self._gpu, size)

    def _is_pinned(self, out: HostArray) -> bool:
        ends = (out.ctypes.data, out.ctypes.data + out.nbytes - 1)
        return out.flags.c_contiguous and all(map(self._gpu.is_pinned, ends))

    def fill(self, job: Job, out: HostArray) -> None:
        """Fill `out`, and wait until the values are in it."""
        gpu = self._gpu
        indices = job.span.origin.indices if isinstance(job.span.origin, Picks) else None
        if any(isinstance(operand, gpu.array_type) for operand in (*job.parameters, indices)):
            gpu.current_stream().synchronize()  # The lanes' CUDA streams do not wait for this one.
        element_bytes = job.distribution.values_per_element * job.distribution.value_dtype.itemsize
        is_pinned = self._is_pinned(out)
        # A power of two, as lanes are pooled by size.
        whole = 1 << (element_bytes - 1).bit_length()
        size = max(PINNED_BUFFER_BYTES if is_pinned else BUFFER_BYTES, whole)
        blocks = Blocks(job.shape, size // element_bytes)

        def move(number: int) -> None:
            index = blocks[number]
            part = block_of(out, index)
            with gpu.entered():
                lane = self._lane(size)
                with lane.cuda_stream:
                    made = gpu.wrap(
                        lane.device.data.ptr, part.shape, part.dtype, None, lane, gpu.index
                    )
                    self._fill(job.part(index)._replace(in_place=False), made)
                    if is_pinned:
                        gpu.copy_to_host(made, part)
                    else:
                        staged = np.ndarray(part.shape, part.dtype, lane.pinned)
                        gpu.copy_to_host(made, staged)
                        part[...] = staged
            self._idle[size].append(lane)

        lanes = 2 if is_pinned else min(max(threads.cores(), 2), MAX_LANES)
        # Each lane has a copy of a long path's schedule.
        lanes = min(lanes, max((1 << 21) // job.distribution.values_per_element, 1))
        threads.for_each(len(blocks), move, lanes)
