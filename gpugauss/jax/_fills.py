"""Filling XLA's buffers from Python, on a GPU or the host. Nothing here needs JAX."""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

from gpugauss._backends import devices
from gpugauss._backends.cpu.backend import CPU
from gpugauss._backends.cuda import driver
from gpugauss._backends.cuda.backend import CudaBackend
from gpugauss._backends.job import Job
from gpugauss._distributions.base import Distribution
from gpugauss._distributions.normal import standard
from gpugauss._distributions.truncated import truncated
from gpugauss._sequence.pcg import SUMS, PcgState
from gpugauss._sequence.span import Origin, Rows, Span
from gpugauss._util.blocks import c_steps
from gpugauss._util.dtypes import AnyArray, Dtype, HostArray, Shape
from gpugauss._util.mirrored import MirroredArray


class Draw(NamedTuple):
    """What each seed of a batch draws.

    The seeds have shape (*batch, 8). A truncated draw also has two bounds, in the working
    precision. Each has an axis for each of `shape`, after either all of the batch's or none.
    """

    shape: Shape
    dtype: Dtype
    is_truncated: bool = False
    known_bounds: tuple[float, ...] = ()  # if they are constants, for which a GPU is faster

    @property
    def distribution(self) -> Distribution:
        return (truncated if self.is_truncated else standard)(self.dtype)

    def row_shape(self, bound: Any) -> Shape:
        """Return a bound's shape without the batch's axes."""
        return tuple(bound.shape[bound.ndim - len(self.shape) :])

    def _job(self, origin: Origin, rows: int, bounds: list[AnyArray]) -> Job:
        distribution = self.distribution
        parameters = distribution.defaults
        if self.is_truncated:
            arrays = (bound.reshape(-1, *self.row_shape(bound)) for bound in bounds)
            parameters = (0.0, 1.0, *(self.known_bounds or arrays))
        steps = 0, *c_steps(self.shape, distribution.samples_per_element)
        return Job(distribution, Span(origin, 0, steps), parameters, (rows, *self.shape))

    def on_cpu(self, _: object, out: Any, seeds: Any, *bounds: Any) -> None:
        packed = np.ascontiguousarray(seeds).reshape(-1, 8).view(np.uint64)
        is_single = len(packed) == 1
        origin = (
            PcgState.unpack(packed.tobytes()) if is_single else Rows(SUMS, MirroredArray(packed))
        )
        job = self._job(origin, len(packed), list(map(np.asarray, bounds)))
        CPU.fill(job, np.asarray(out).reshape(job.shape))

    def through_host(self, seeds: Any, *bounds: Any) -> HostArray:
        out = np.empty(seeds.shape[:-1] + self.shape, self.dtype)
        self.on_cpu(None, out, seeds, *bounds)
        return out

    def on_gpu(self, context: Any, out: Any, seeds: Any, *bounds: Any) -> None:
        """Queue one kernel on XLA's stream. It reads the seeds when it runs, also in a replay."""
        backend = devices.backend(f"cuda:{out.__dlpack_device__()[1]}")
        assert isinstance(backend, CudaBackend)
        gpu, rows = backend.gpu, math.prod(seeds.shape[:-1])

        def viewed(buffer: Any, shape: Shape, dtype: Dtype) -> AnyArray:
            address = buffer.__cuda_array_interface__["data"][0]
            return gpu.wrap(address, shape, dtype, None, buffer, gpu.index)

        with contextlib.ExitStack() as stack:
            stack.callback(driver.set_context, driver.current_context())  # XLA relies on it.
            stack.enter_context(backend.session())
            stack.enter_context(gpu.foreign_stream(context.stream))
            mirror = MirroredArray(np.empty((rows, 0)))  # The seeds are only on the device.
            mirror.copies[gpu, backend.current_order()] = viewed(seeds, seeds.shape, seeds.dtype)
            arrays = [viewed(bound, bound.shape, bound.dtype) for bound in bounds]
            job = self._job(Rows(SUMS, mirror), rows, arrays)
            backend.fill(job, viewed(out, job.shape, self.dtype))
