"""A position kept on the device, where a replayed CUDA graph reads and moves it."""

import contextlib
import math
import struct
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpugauss._backends.cuda import driver
from gpugauss._backends.cuda.backend import CudaBackend
from gpugauss._backends.cuda.launch import kind_number
from gpugauss._backends.job import Job, Span
from gpugauss._backends.protocol import Backend
from gpugauss._distributions.recipes import Recipe
from gpugauss._sequence import pcg
from gpugauss._sequence.claims import Claim
from gpugauss._sequence.cursor import Cursor, Position
from gpugauss._sequence.methods import RAW, SPARE_KINDS, Method
from gpugauss._sequence.pcg import PcgState
from gpugauss._util.dtypes import UINT64, AnyArray, Shape

_POSITION = struct.Struct("32sII")
_SLOT_WORDS = 8  # the size of the kernels' Streams
_SYNCHRONISES = "it would have to wait for the position on the device"
_UNREAD = PcgState(0, 1)


class DeviceCursor:
    """Offers what `Cursor` does, on any CUDA stream, in the order of the calls and replays.

    Events alone keep that order. A wait for the whole device would destroy any open capture, and
    an earlier CUDA stream may be gone.
    """

    capture_refusal: str | None = None

    def __init__(self, backend: CudaBackend, position: Position) -> None:
        self._backend = backend
        self._gpu = gpu = backend.gpu
        self._lock = threading.RLock()
        self._is_kept = False
        self._capture: int | None = None  # the latest capture that it has been in
        with backend.session(None, ()):
            backend.admit("make a capturable generator before the capture begins")
            backend.stream_tables()
            backend.move_kernel("DeriveStreams")
            # The position, and a copy from before its last move.
            self._memory = gpu.empty((2, _POSITION.size // 8), UINT64)
            self._home = gpu.identity(gpu.current_stream())
            self._called, self._captured, self._replayed = (gpu.new_event() for _ in range(3))
        self.seek(position)

    @contextlib.contextmanager
    def _turn(self, refusal: str | None = None) -> Iterator[None]:
        """Let the caller queue work on the position."""
        gpu = self._gpu
        with self._backend.session(None, ()), self._lock:
            capturing, cuda_stream = self._backend.admit(refusal), gpu.current_stream()
            if not self._is_kept and (capturing or gpu.identity(cuda_stream) != self._home):
                # CuPy would free the memory in order with its first CUDA stream alone.
                self._backend.keep((self._memory, self._called, self._replayed))
                self._is_kept = True
            capture = driver.capture_id(cuda_stream.ptr) if capturing else None
            if capture is None:
                cuda_stream.wait_event(self._called)
                if self._capture is not None:
                    cuda_stream.wait_event(self._replayed)
            elif capture == self._capture:
                cuda_stream.wait_event(self._captured)  # The last call may be on another branch.
            else:
                gpu.wait_in_graph(cuda_stream, self._called)
            try:
                yield
            finally:
                if capture is None:
                    cuda_stream.record(self._called)
                else:
                    driver.record_in_graph(self._replayed.ptr, cuda_stream.ptr)
                    cuda_stream.record(self._captured)
                    self._capture = capture

    def _run(self, action: str, fields: bytes) -> None:
        argument = struct.pack("Q", self._memory.data.ptr) + fields
        self._backend.move_kernel(action)((1,), (1,), (np.void(argument),))

    def _move(self, method: Method, count: int) -> None:
        groups, odd = divmod(count, method.samples)
        jump_sum = pcg.packed(pcg.leap(groups * method.words)[1])
        fields = (jump_sum, pcg.MULTIPLIER, kind_number(method), method.words, odd)
        self._run("Advance", struct.pack("16sQ3I4x", *fields))

    def read(self, memory: AnyArray) -> bytes:
        """Wait for all that may still write to this device memory, and return it."""
        with self._turn(_SYNCHRONISES):
            return self._gpu.download(memory).tobytes()

    def tell(self) -> Position:
        seed, kind, _ = _POSITION.unpack(self.read(self._memory[0]))
        return Position(PcgState.unpack(seed), [None, *SPARE_KINDS.values()][kind])

    def seek(self, position: Position) -> None:
        self._put(position)
        self.claim = Claim()

    def _put(self, position: Position) -> None:
        spare = position.spare
        packed = _POSITION.pack(
            position.pcg.packed, kind_number(spare), spare.words if spare else 0
        )
        with self._turn(_SYNCHRONISES):
            self._memory[0] = self._gpu.upload(np.frombuffer(packed, np.uint64), wait=True)

    def advance(self, words: int) -> None:
        with self._turn():
            self._move(RAW, words)

    def reserve(self, method: Method, count: int) -> Span:
        with self._turn(_SYNCHRONISES):
            span = Cursor(self.tell()).reserve(method, count)
            if count:
                self.claim.take()
                self._move(method, count)
            return span

    def fill(
        self,
        backend: Backend,
        recipe: Recipe,
        parameters: tuple[Any, ...],
        shape: Shape,
        out: AnyArray,
    ) -> None:
        """The position moves before the fill, so that no interrupt makes it give a sample twice."""
        count, committed = math.prod(shape) * recipe.samples_per_element, set[bool]()

        def move() -> None:
            if not committed:
                committed.add(True)
                self._move(recipe.method, count)

        with self._turn():
            self.claim.take()
            if not isinstance(out, np.ndarray):
                span = Span(_UNREAD, 0, device_address=self._memory.data.ptr + _POSITION.size)
                backend.fill(Job(recipe, span, parameters, shape, move), out)
                return
            before = self.tell()
            span = self.reserve(recipe.method, count)
            try:
                backend.fill(Job(recipe, span, parameters, shape, lambda: committed.add(True)), out)
            except BaseException:
                if not committed:
                    self._put(before)
                raise

    def derive_streams(self) -> AnyArray:
        """Queue the making of per-thread streams, and return the device memory that gets them."""
        with self._turn():
            self.claim.take()
            slot = self._backend.scratch((_SLOT_WORDS,), UINT64)
            self._run(
                "DeriveStreams", struct.pack("Q", slot.data.ptr) + self._backend.stream_tables()
            )
            return slot
