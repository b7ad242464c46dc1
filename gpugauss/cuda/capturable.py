"""A position kept on the device, where a replayed CUDA graph reads and moves it."""

import contextlib
import functools
import math
import struct
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpugauss import lcg
from gpugauss.backend import Backend
from gpugauss.cuda.backend import CudaBackend, torch_is_capturing
from gpugauss.cuda.launch import kind_number
from gpugauss.dtypes import UINT64, Array, Shape
from gpugauss.job import Job, Span
from gpugauss.lcg import Lcg
from gpugauss.methods import RAW, SPARE_KINDS, Method
from gpugauss.recipes import Recipe
from gpugauss.stream import Position, Stream

_POSITION = struct.Struct("32sII")
_SLOT_WORDS = 8  # the size of the kernels' Streams
_SYNCHRONISES = "it would have to wait for the position on the device"
_UNREAD = Lcg(0, 1)
SLOTS = 4096


class _Slots:
    """Memory for the Streams made during capture, set aside early: PyTorch forbids cudaMalloc then.

    A slot is never used twice, because its graph may be replayed at any time.
    """

    def __init__(self, backend: CudaBackend) -> None:
        self._backend = backend
        self._lock = threading.Lock()
        self._memory: Array = None
        self._left = 0

    def _renew(self) -> None:
        self._memory = self._backend.keep(self._backend.gpu.empty((SLOTS, _SLOT_WORDS), UINT64))
        self._left = SLOTS

    def top_up(self) -> None:
        with self._lock:
            if self._left < SLOTS // 2:
                self._renew()

    def take(self) -> Array:
        with self._lock:
            if not self._left and torch_is_capturing():
                raise RuntimeError(
                    f"captures have used the {SLOTS // 2} or more streams() calls set aside for"
                    " them; any draw outside a capture sets aside more"
                )
            if not self._left:
                self._renew()
            self._left -= 1
            return self._memory[self._left]


_slots = functools.cache(_Slots)


class DeviceStream:
    """Offers what `Stream` does. It serves one queue at a time, and orders a change of queue."""

    capture_refusal: str | None = None

    def __init__(self, backend: CudaBackend, position: Position) -> None:
        self._backend = backend
        self._gpu = gpu = backend.gpu
        self._lock = threading.RLock()
        self._is_kept = False
        with backend.session(None, ()):
            backend.admit("make a capturable generator before the capture begins")
            backend.stream_tables()
            backend.move_kernel("DeriveStreams")
            _slots(backend).top_up()
            self._memory = gpu.empty((_POSITION.size // 8,), UINT64)
            self._queue, self._was_capturing = gpu.current_queue(), False
            self._identity = gpu.identity(self._queue)
            self._eager_done = gpu.new_event()
        self.seek(position)

    def _order(self, queue: Any, capturing: bool) -> None:
        gpu, last = self._gpu, self._queue
        if not self._is_kept:  # CuPy would free the memory in order with its first queue alone.
            self._backend.keep((self._memory, self._eager_done))
            self._is_kept = True
        if not capturing:
            gpu.synchronize()  # Graphs may have been replayed on queues that we never saw.
        elif self._was_capturing and gpu.is_capturing(last):
            gpu.order(last, queue)  # two branches of one capture
        else:
            gpu.wait_in_graph(queue, self._eager_done)
        self._queue, self._identity, self._was_capturing = queue, gpu.identity(queue), capturing

    @contextlib.contextmanager
    def _turn(self, refusal: str | None = None) -> Iterator[bool]:
        """Let the caller queue work on the position. Yields whether a graph is being captured."""
        with self._lock, self._backend.session(None, ()):
            capturing = self._backend.admit(refusal)
            queue = self._gpu.current_queue()
            if self._gpu.identity(queue) != self._identity or capturing != self._was_capturing:
                self._order(queue, capturing)
            yield capturing
            if not capturing:
                queue.record(self._eager_done)
                _slots(self._backend).top_up()

    def _run(self, action: str, fields: bytes) -> None:
        argument = struct.pack("Q", self._memory.data.ptr) + fields
        self._backend.move_kernel(action)((1,), (1,), (np.void(argument),))

    def _move(self, method: Method, count: int) -> None:
        groups, odd = divmod(count, method.samples)
        jump_sum = lcg.packed(lcg.leap(groups * method.words)[1])
        fields = (jump_sum, lcg.MULTIPLIER, kind_number(method), method.words, odd)
        self._run("Advance", struct.pack("16sQ3I4x", *fields))

    def read(self, memory: Array) -> bytes:
        """Wait for all that may still write to this device memory, and return it."""
        with self._turn(_SYNCHRONISES):
            if self._is_kept:
                self._gpu.synchronize()
            return self._gpu.download(memory).tobytes()

    def tell(self) -> Position:
        seed, kind, _ = _POSITION.unpack(self.read(self._memory))
        return Position(Lcg.unpack(seed), [None, *SPARE_KINDS.values()][kind])

    def seek(self, position: Position) -> None:
        spare = position.spare
        packed = _POSITION.pack(
            position.lcg.packed, kind_number(spare), spare.words if spare else 0
        )
        with self._turn(_SYNCHRONISES):
            if self._is_kept:
                self._gpu.synchronize()
            self._memory[...] = self._gpu.upload(np.frombuffer(packed, np.uint64), wait=True)

    def advance(self, words: int) -> None:
        with self._turn():
            self._move(RAW, words)

    @contextlib.contextmanager
    def _on_host(self) -> Iterator[Stream]:
        with self._lock:
            stream = Stream(self.tell())
            yield stream
            self.seek(stream.tell())

    def reserve(self, method: Method, count: int) -> Span:
        with self._on_host() as stream:
            return stream.reserve(method, count)

    def fill(
        self,
        backend: Backend,
        recipe: Recipe,
        parameters: tuple[Any, ...],
        shape: Shape,
        out: Array,
    ) -> None:
        if isinstance(out, np.ndarray):
            with self._on_host() as stream:
                stream.fill(backend, recipe, parameters, shape, out)
            return
        span = Span(_UNREAD, 0, position=self._memory.data.ptr)
        with self._turn():
            backend.fill(Job(recipe, span, parameters, shape), out)
            self._move(recipe.method, math.prod(shape) * recipe.width)

    def derive_streams(self) -> Array:
        """Queue the making of per-thread streams, and return the device memory that gets them."""
        with self._turn() as capturing:
            if capturing:
                slot = _slots(self._backend).take()
            else:
                slot = self._gpu.empty((_SLOT_WORDS,), UINT64)
            self._run(
                "DeriveStreams", struct.pack("Q", slot.data.ptr) + self._backend.stream_tables()
            )
            return slot
