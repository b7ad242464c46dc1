"""A position stored on the device, where a replayed CUDA graph reads and advances it."""

import contextlib
import math
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpugauss._backends.cuda import abi, driver
from gpugauss._backends.cuda.backend import CudaBackend
from gpugauss._backends.cuda.graphs import OUTSIDE
from gpugauss._sequence import pcg
from gpugauss._sequence.claims import Claim
from gpugauss._sequence.cursor import Cursor, Position, Root
from gpugauss._sequence.methods import RAW, SPARE_NUMBERS, Method
from gpugauss._sequence.pcg import PcgState
from gpugauss._sequence.span import DevicePosition, Span
from gpugauss._util.dtypes import UINT64, AnyArray, Shape

_NEEDS_SYNC = "it would have to wait for the position on the device"


class DeviceCursor(Cursor):
    """A cursor that advances in the order of calls and replays, on whichever CUDA streams.

    Only events enforce that order. Synchronizing the device would invalidate any open capture, and
    a CUDA stream that was used earlier may have been destroyed.
    """

    capture_refusal = ""

    def __init__(self, backend: CudaBackend, position: Position) -> None:
        self._backend = backend
        self._gpu = gpu = backend.gpu
        self._lock = threading.RLock()
        self._is_kept = False
        self._capture: int | None = None  # the id of the latest capture that used this cursor
        with backend.session():
            backend.require_no_capture("make a capturable generator before the capture begins")
            backend.stream_tables()
            backend.move_kernel(abi.DERIVE_STREAMS)
            self._memory = gpu.empty((abi.STORED.size // 8,), UINT64)
            self._home = gpu.identity(gpu.current_stream())
            self._called, self._captured, self._replayed = (gpu.new_event() for _ in range(3))
        super().__init__(position)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Order the caller's work on the position. Use it inside a session of the back end."""
        gpu = self._gpu
        with self._lock:
            if not (capturing := gpu.is_capturing(cuda_stream := gpu.current_stream())):
                self._backend.require_no_capture(OUTSIDE)
            if not self._is_kept and (capturing or gpu.identity(cuda_stream) != self._home):
                # CuPy would order the free only against the CUDA stream that allocated it.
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

    @contextlib.contextmanager
    def _waiting_turn(self) -> Iterator[None]:
        with self._backend.session():
            self._backend.require_no_capture(_NEEDS_SYNC)
            with self.turn():
                yield

    def _run(self, action: abi.Struct, argument: bytes) -> None:
        self._backend.move_kernel(action)((1,), (1,), (np.void(argument),))

    def _move(self, method: Method, count: int) -> bytes:
        """Return the packed Advance struct that moves the position past `count` samples."""
        groups, odd = divmod(count, method.samples)
        return abi.ADVANCE.pack(
            stored=self._memory.data.ptr,
            sum=pcg.packed(pcg.leap(groups * method.words)[1]),
            multiplier=pcg.MULTIPLIER,
            kind=SPARE_NUMBERS.get(method, 0),
            words=method.words,
            odd=odd,
        )

    def _read(self, memory: AnyArray, kind: abi.Struct) -> dict[str, Any]:
        """Wait for pending writes to this device memory, and return its fields."""
        with self._waiting_turn():
            return kind.unpack(self._gpu.download(memory).tobytes())

    def tell(self) -> Position:
        found = abi.POSITION.unpack(self._read(self._memory, abi.STORED)["position"])
        return Position(PcgState.unpack(found["pcg"]), [None, *SPARE_NUMBERS][found["spare_kind"]])

    def seek(self, position: Position) -> None:
        start, spare = position
        kind, words = (SPARE_NUMBERS[spare], spare.words) if spare else (0, 0)
        packed = abi.POSITION.pack(pcg=start.packed, spare_kind=kind, spare_words=words)
        stored = abi.STORED.pack(position=packed, before=packed)
        with self._waiting_turn():
            self._memory[...] = self._gpu.upload(np.frombuffer(stored, np.uint64), wait=True)
        self.claim = Claim()

    def advance(self, words: int) -> None:
        with self._backend.session(), self.turn():
            self._run(abi.ADVANCE, self._move(RAW, words))

    def take(self, method: Method, count: int) -> tuple[PcgState, int]:
        with self._waiting_turn():
            start = Cursor(self.tell()).take(method, count)
            if count:
                self.claim.take()
                self._run(abi.ADVANCE, self._move(method, count))
            return start

    def reserve_array(self, method: Method, shape: Shape, each: int, out: AnyArray) -> Span:
        if isinstance(out, np.ndarray):  # Other CUDA streams fill it, outside this turn.
            return super().reserve_array(method, shape, each, out)
        self.claim.take()
        return Span(DevicePosition(self._move(method, math.prod(shape) * each)), 0)

    def release(self, span: tuple[object, ...]) -> None:
        if type(span[0]) is not DevicePosition:  # Otherwise no kernel has moved the position.
            position = self._memory.data
            position.copy_from_device_async(position + abi.POSITION.size, abi.POSITION.size)

    def take_root(self) -> Root:
        with self._backend.session(), self.turn():
            self.claim.take()
            slot = self._backend.scratch((abi.STREAMS.size // 8,), UINT64)
            position, tables = self._memory.data.ptr, self._backend.stream_tables()
            argument = abi.DERIVE_STREAMS.pack(position=position, slot=slot.data.ptr, tables=tables)
            self._run(abi.DERIVE_STREAMS, argument)
        return Root(lambda: PcgState.unpack(self._read(slot, abi.STREAMS)["pcg"]), slot)
