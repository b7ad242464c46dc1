"""One pass over the samples, in constant memory, from wherever they are."""

import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpugauss import arrays, devices, dtypes, tensors
from gpugauss.backend import Backend, Borrowed
from gpugauss.cpu.backend import CPU
from gpugauss.cuda.backend import CudaBackend
from gpugauss.dtypes import COMPLEX, REAL, Array, Dtype, HostArray
from gpugauss.job import Blocks, block_of
from gpugauss.lazy import LazyArray
from gpugauss.quality.battery import EXACT_KS_LIMIT
from gpugauss.quality.device import DeviceReducer
from gpugauss.quality.expected import REACH, Hypothesis
from gpugauss.quality.rounding import Rounding
from gpugauss.quality.tally import HostReducer, Tally

Progress = Callable[[int], object]  # is told of each further count of samples

HOST_CHUNK_BYTES = 16 << 20
DEVICE_CHUNK_BYTES = 256 << 20  # A GPU then works longer on a chunk than Python does.


class Survey(NamedTuple):
    hypothesis: Hypothesis
    tally: Tally
    values: HostArray | None  # all of them, if they are few
    method: tuple[str, int | None] | None = None  # the name and terms, if gpugauss made them
    notes: tuple[str, ...] = ()
    is_text: bool = False


def hypothesis_for(loc: Any, scale: Any, rounding: Rounding) -> Hypothesis:
    """Return the normal hypothesis, if the samples' dtype can hold such a law."""
    for name, value in ("loc", loc), ("scale", scale):
        if not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be one real number, not {type(value).__name__}")
    loc, scale, dtype = float(loc), float(scale), rounding.dtype
    if not (math.isfinite(loc) and 0 < scale < math.inf):
        raise ValueError(f"loc must be finite and scale positive and finite, not {loc} and {scale}")
    hypothesis = Hypothesis(loc, scale, rounding)
    limits = np.finfo(dtypes.working(dtype))
    is_in_range = np.isfinite(rounding(np.array([abs(loc) + REACH * scale]))).all()
    if not (is_in_range and float(limits.tiny) * 2**40 <= scale <= float(limits.max) / 2**8):
        raise ValueError(f"loc {loc:g} and scale {scale:g} are too near the limits of {dtype}")
    if (step := hypothesis.step(1)) > 1:
        raise ValueError(
            f"values rounded to {rounding} are {step * scale:.3g} apart near {loc:g}:"
            f" too coarse to check against a scale of {scale:g}"
        )
    return hypothesis


def of_chunks(
    chunks: Iterable[Array], hypothesis: Hypothesis, backend: Backend, progress: Progress
) -> Survey:
    """Survey consecutive, contiguous, non-empty vectors."""
    reducer: HostReducer | DeviceReducer = HostReducer(hypothesis.scorer)
    if isinstance(backend, CudaBackend):
        reducer = DeviceReducer(backend.gpu, hypothesis.scorer)
    kept, count = [], 0
    for chunk in chunks:
        reducer.add(chunk)
        count += chunk.size
        if count <= EXACT_KS_LIMIT:
            kept.append(backend.to_host(chunk).astype(np.float64))
        progress(chunk.size)
        del chunk  # The next one can then take its memory.
    if count < 2:
        raise ValueError(f"at least 2 samples are needed, not {count}")
    values = np.concatenate(kept) if count <= EXACT_KS_LIMIT else None
    return Survey(hypothesis, reducer.tally(), values)


def _backend_of(samples: Any) -> Backend:
    if isinstance(samples, LazyArray):
        return devices.backend(samples.device)
    if tensors.is_tensor(samples):
        tensors.require_plain(samples, "samples")  # A fake one may name a GPU that is not there.
        return devices.backend(str(samples.device)) if samples.is_cuda else CPU
    if hasattr(samples, "__dlpack_device__"):
        kind, index = samples.__dlpack_device__()
        return devices.backend(f"cuda:{index}") if kind in arrays.DLPACK_CUDA_DEVICES else CPU
    return devices.backend("cuda") if hasattr(samples, "__cuda_array_interface__") else CPU


def _borrowed(samples: Any, backend: Backend) -> Borrowed:
    if isinstance(samples, np.ma.MaskedArray):
        samples = samples.compressed()
    if isinstance(samples, np.ndarray) or backend is not CPU or tensors.is_tensor(samples):
        borrowed = arrays.borrow(samples, "samples", backend)
        assert borrowed is not None
        return borrowed
    return Borrowed(np.asarray(samples))


def _method_of(array: Array) -> tuple[str, int | None] | None:
    return array.method if isinstance(array, LazyArray) else None


def _chunks(array: Array, part: Dtype, backend: Backend) -> Iterator[Array]:
    """Yield the values in C order. A complex one comes as its two parts."""
    budget = HOST_CHUNK_BYTES if backend is CPU else DEVICE_CHUNK_BYTES
    if method := _method_of(array):  # Long sums are slow to make, and progress should still show.
        budget //= 1 + (method[1] or 0) // 64

    def flat(chunk: Array) -> Array:
        if not chunk.dtype.isnative:
            chunk = chunk.astype(chunk.dtype.newbyteorder(), order="C")
        return (chunk if chunk.flags.c_contiguous else chunk.copy()).reshape(-1).view(part)

    for index in Blocks(array.shape, budget // array.dtype.itemsize) if array.size else ():
        yield flat(array.read(index) if isinstance(array, LazyArray) else block_of(array, index))


def of_array(samples: Any, loc: Any, scale: Any, progress: Progress) -> Survey:
    backend = _backend_of(samples)
    inputs = [] if isinstance(samples, LazyArray) else [_borrowed(samples, backend)]
    array = inputs[0].array if inputs else samples
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    if dtype not in REAL + COMPLEX:
        raise TypeError(f"samples must be of {', '.join(REAL + COMPLEX)}, not {dtype}")
    is_complex = dtype in COMPLEX
    part = dtypes.working(dtype) if is_complex else dtype
    hypothesis = hypothesis_for(loc, scale, Rounding(part))
    notes = []
    if is_complex:
        if loc:
            raise ValueError("complex samples need loc 0; check .real and .imag apart")
        hypothesis = hypothesis._replace(scale=hypothesis.scale * math.sqrt(0.5))
        notes.append("Each complex value counts as two samples, with scale / sqrt(2).")
    with backend.session(None, inputs):
        backend.admit("a check needs its result on the host")
        chunks = _chunks(array, part, backend)
        survey = of_chunks(chunks, hypothesis, backend, lambda n: progress(n >> is_complex))
    return survey._replace(method=_method_of(array), notes=tuple(notes))
