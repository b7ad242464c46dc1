"""One pass over the samples in constant memory, for any kind of array."""

import contextlib
import itertools
import math
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpugauss._backends import devices
from gpugauss._backends.cpu.backend import CPU
from gpugauss._backends.cuda.backend import CudaBackend
from gpugauss._backends.protocol import DLPACK_CUDA_DEVICES, Backend, Borrowed
from gpugauss._check import chunks, inference
from gpugauss._check.battery import EXACT_KS_LIMIT
from gpugauss._check.chunks import Chunk
from gpugauss._check.device import DeviceReducer
from gpugauss._check.hypothesis import REACH, WIDEST_STEP, Hypothesis, Rounding
from gpugauss._check.tally import HostReducer, Reducer, Tally
from gpugauss._draw import arrays
from gpugauss._util import dtypes, tensors
from gpugauss._util.blocks import Index, block_of
from gpugauss._util.dtypes import COMPLEX, REAL, AnyArray, Dtype, HostArray, Shape
from gpugauss.lazy import LazyArray

Progress = Callable[[int], object]  # called with the number of samples in each chunk

HOST_CHUNK_BYTES = 16 << 20
DEVICE_CHUNK_BYTES = 256 << 20  # The GPU's time per chunk then exceeds Python's overhead.
_LATTICE_SAMPLES = 1 << 15


class Survey(NamedTuple):
    hypothesis: Hypothesis
    tally: Tally
    head: Chunk  # the first EXACT_KS_LIMIT samples, as float64 on the host
    method: tuple[str, int | None] | None = None  # the name and terms, if gpugauss made them
    notes: tuple[str, ...] = ()
    is_text: bool = False

    @property
    def values(self) -> HostArray | None:
        """All the samples if they fit in `head`, or else None."""
        is_whole = self.head.values.size == self.tally.finite + self.tally.non_finite
        return self.head.values if is_whole else None


def hypothesis_for(loc: Any, scale: Any, rounded: Rounding) -> Hypothesis:
    """Return the normal hypothesis. Raise if the samples' rounding cannot represent it."""
    for name, value in ("loc", loc), ("scale", scale):
        if not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be one real number, not {type(value).__name__}")
    loc, scale, dtype = float(loc), float(scale), rounded.dtype
    if not (math.isfinite(loc) and 0 < scale < math.inf):
        raise ValueError(f"loc must be finite and scale positive and finite, not {loc} and {scale}")
    hypothesis = Hypothesis(loc, scale, rounded)
    limits = np.finfo(dtypes.working(dtype))
    is_in_range = np.isfinite(rounded(np.array([abs(loc) + REACH * scale]))).all()
    if not (is_in_range and float(limits.tiny) * 2**40 <= scale <= float(limits.max) / 2**8):
        raise ValueError(f"loc {loc:g} and scale {scale:g} are too near the limits of {dtype}")
    if (step := hypothesis.step(1)) > WIDEST_STEP:
        raise ValueError(
            f"values rounded to {rounded} are {step * scale:.3g} apart near {loc:g}:"
            f" too coarse to check against a scale of {scale:g}"
        )
    return hypothesis


def with_any_lattice(hypothesis: Hypothesis, first: HostArray, is_guess: bool) -> Hypothesis:
    """Return the hypothesis, with a lattice if the first samples lie on equally spaced levels."""
    found = inference.with_any_lattice(first, hypothesis, is_guess)
    return hypothesis_for(hypothesis.loc, hypothesis.scale, found) if found.lattice else hypothesis


def of_chunks(
    parts: Iterable[Chunk], hypothesis: Hypothesis, backend: Backend, progress: Progress
) -> Survey:
    """Survey consecutive chunks, none of them empty."""
    reducer: Reducer = HostReducer(hypothesis.scorer)
    if isinstance(backend, CudaBackend):
        reducer = DeviceReducer(backend.gpu, hypothesis.scorer)
    head = Chunk(np.empty(0))
    for chunk in parts:
        chunk = chunk._replace(values=hypothesis.rounding.restored(chunk.values))
        reducer.add(chunk)
        if room := EXACT_KS_LIMIT - head.values.size:
            more = backend.to_host(chunk.values[:room]).astype(np.float64)
            head = chunk._replace(values=np.concatenate([head.values, more]))
        progress(chunk.values.size)
        del chunk  # Free it, so that the next chunk can reuse its memory.
    if head.values.size < 2:
        raise ValueError(f"at least 2 samples are needed, not {head.values.size}")
    return Survey(hypothesis, reducer.tally(), head)


def _backend_of(samples: Any) -> Backend:
    if tensors.is_tensor(samples):
        tensors.require_plain(samples, "samples")  # A fake tensor may name a GPU that is absent.
        return devices.backend(str(samples.device)) if samples.is_cuda else CPU
    if arrays.is_on_several_devices(samples):
        return CPU
    if hasattr(samples, "__dlpack_device__"):
        kind, index = samples.__dlpack_device__()
        return devices.backend(f"cuda:{index}") if kind in DLPACK_CUDA_DEVICES else CPU
    return devices.backend("cuda") if hasattr(samples, "__cuda_array_interface__") else CPU


def _borrowed(samples: Any, backend: Backend) -> Borrowed:
    if isinstance(samples, np.ma.MaskedArray):
        samples = samples.compressed()
    if isinstance(samples, np.ndarray) or backend is not CPU or tensors.is_tensor(samples):
        borrowed = arrays.borrow(samples, "samples", backend)
        assert borrowed is not None
        return borrowed
    return Borrowed(np.asarray(samples))


def _limit(dtype: Dtype, backend: Backend) -> int:
    """Return the number of elements in a chunk."""
    return (HOST_CHUNK_BYTES if backend is CPU else DEVICE_CHUNK_BYTES) // max(dtype.itemsize, 1)


Piece = tuple[AnyArray, Shape]  # a block, and the shape of the C-order array that it is part of


def _pieces(read: Callable[[Index], AnyArray], shape: Shape, limit: int) -> Iterator[Piece]:
    for index in chunks.blocks(shape, limit):
        yield read(index), shape


def _pieces_of(array: AnyArray, backend: Backend) -> Iterator[Piece]:
    return _pieces(lambda index: block_of(array, index), array.shape, _limit(array.dtype, backend))


def _of_pieces(
    pieces: Iterator[Piece],
    dtype: Dtype,
    loc_scale: tuple[Any, Any],
    backend: Backend,
    progress: Progress,
    infers_rounding: bool = True,
) -> Survey:
    dtype = dtype if dtype.isnative else dtype.newbyteorder()
    if dtype not in REAL + COMPLEX:
        raise TypeError(
            f"samples must have one of the dtypes {', '.join(REAL + COMPLEX)}, not {dtype}"
        )
    is_complex = dtype in COMPLEX
    part = dtypes.working(dtype) if is_complex else dtype
    hypothesis, notes = hypothesis_for(*loc_scale, Rounding(part)), []
    if is_complex:
        if hypothesis.loc:
            raise ValueError("complex samples need loc 0; check .real and .imag separately")
        hypothesis = hypothesis._replace(scale=hypothesis.scale * math.sqrt(0.5))
        notes.append("Each complex value counts as two samples, with scale / sqrt(2).")
    backend.require_no_capture("a check needs its result on the host")
    parts: Iterator[Chunk] = itertools.starmap(
        lambda block, shape: chunks.laid_out(chunks.flat(block, part), shape, 1 + is_complex),
        pieces,
    )
    if infers_rounding and (first := next(parts, None)):
        head = backend.to_host(first.values[:EXACT_KS_LIMIT])
        parts = itertools.chain(iter([first]), parts)
        with contextlib.suppress(ValueError):  # float32 cannot represent this loc and scale.
            hypothesis = hypothesis_for(hypothesis.loc, hypothesis.scale, inference.of_array(head))
        hypothesis = with_any_lattice(hypothesis, head[:_LATTICE_SAMPLES], is_guess=False)
        del first, head
        if hypothesis.rounding.lattice:
            notes.append(hypothesis.rounding.note)
        elif hypothesis.rounding.is_widened:
            notes.append("The values are those of float32, and are tested as such.")
    survey = of_chunks(parts, hypothesis, backend, lambda n: progress(n >> is_complex))
    return survey._replace(notes=tuple(notes))


def of_stream(array: Any, loc: Any, scale: Any, progress: Progress) -> Survey:
    """Survey a host array whose `read` method returns its blocks in order."""
    pieces = _pieces(array.read, array.shape, _limit(array.dtype, CPU))
    return _of_pieces(pieces, array.dtype, (loc, scale), CPU, progress)


def _of_lazy(array: LazyArray, loc_scale: tuple[Any, Any], progress: Progress) -> Survey:
    backend = devices.backend(array.device)
    # Long CLT sums are slow to generate, so use smaller chunks to keep the progress moving.
    limit = _limit(array.dtype, backend) // (1 + (array.method[1] or 0) // 64)
    with backend.session():
        pieces = _pieces(array.read, array.shape, limit)
        survey = _of_pieces(
            pieces, array.dtype, loc_scale, backend, progress, infers_rounding=False
        )
    return survey._replace(method=array.method)


def _of_chunked(array: Any, loc_scale: tuple[Any, Any], progress: Progress) -> Survey:
    """Survey a Dask, Zarr or HDF5 array, following its own chunks."""
    backend = _backend_of(getattr(array, "_meta", None))  # Dask's chunks may be on a GPU.

    def pieces() -> Iterator[Piece]:
        for index in chunks.tiles(array.shape, array.chunks, _limit(array.dtype, backend)):
            tile = array[index]
            if getattr(tile, "npartitions", 0) == 1:  # This stops Dask from copying a single chunk.
                (tile,) = tile.to_delayed().flat
            tile = _borrowed(tile.compute() if hasattr(tile, "compute") else tile, backend).array
            # Yield copies, so that nothing keeps this tile alive while the next is computed.
            yield from ((block.copy(), shape) for block, shape in _pieces_of(tile, backend))
            del tile

    with backend.session():
        return _of_pieces(pieces(), array.dtype, loc_scale, backend, progress)


def of_array(samples: Any, loc: Any, scale: Any, progress: Progress) -> Survey:
    arrays.require_no_jax_tracer(samples, "samples")
    if isinstance(samples, LazyArray):
        return _of_lazy(samples, (loc, scale), progress)
    if not tensors.is_tensor(samples) and all(
        hasattr(samples, name) for name in ("chunks", "dtype")
    ):
        return _of_chunked(samples, (loc, scale), progress)
    backend = _backend_of(samples)
    borrowed = _borrowed(samples, backend)
    with backend.session(None, [borrowed]):
        pieces = _pieces_of(borrowed.array, backend)
        return _of_pieces(pieces, borrowed.array.dtype, (loc, scale), backend, progress)
