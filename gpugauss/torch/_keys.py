"""From whatever is given as `generator` to a cursor. docs/stream.md defines the keys."""

import threading
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import torch

from gpugauss._sequence.cursor import BatchCursor, Cursor, Position
from gpugauss._sequence.methods import Method
from gpugauss._sequence.pcg import SUMS, PcgState
from gpugauss._sequence.span import Span
from gpugauss._util.dtypes import AnyArray, Shape
from gpugauss._util.mirrored import MirroredArray
from gpugauss.batch import BatchGenerator
from gpugauss.generator import Generator

AnyGenerator: TypeAlias = "torch.Generator | Sequence[torch.Generator] | Generator | BatchGenerator"

WORDS = 4
_LOWEST = -(2**63)  # With no upper limit, `random_` then gives the generator's bits as they are.
_OFFSET_A_KEY = 4  # PyTorch takes offsets in multiples of this.
_MOST_TWIN_KEYS = 4096
_this_thread = threading.local()
_REFUSAL = (
    "a replay would repeat its numbers; give generator=gpugauss.default_rng(seed, capturable=True),"
    " or draw outside the graph"
)


def key_tensor(generator: torch.Generator | None = None, keys: int = 1) -> torch.Tensor:
    words = torch.empty(WORDS * keys, dtype=torch.int64, device="cpu")
    return words.random_(_LOWEST, None, generator=generator)


def packed_start(key: bytes) -> bytes:
    """Return the PCG state that a key names, packed: the key, with an odd increment."""
    return key[:16] + bytes([key[16] | 1]) + key[17:]


def _twin_key(generator: torch.Generator) -> bytes:
    """Give a GPU's generator the keys that a CPU's with its seed has, with no work on the GPU."""
    seed, offset = generator.initial_seed(), generator.get_offset()
    generator.set_offset(offset + _OFFSET_A_KEY)
    if (number := offset // _OFFSET_A_KEY) >= _MOST_TWIN_KEYS:  # The CPU's cannot skip ahead.
        return np.random.SeedSequence([seed, number]).generate_state(WORDS, np.uint64).tobytes()
    keys = key_tensor(torch.Generator("cpu").manual_seed(seed), number + 1)
    return bytes(keys.numpy()[-WORDS:])


def next_start(generator: torch.Generator | None = None) -> bytes:
    """Take a key, and return its `packed_start`."""
    if generator is not None and generator.device.type != "cpu":
        return packed_start(_twin_key(generator))
    try:
        tensor, memory = _this_thread.room
    except AttributeError:  # Making a tensor for each key would double its cost.
        memory = bytearray(8 * WORDS)
        with torch.inference_mode(False):
            tensor = torch.frombuffer(memory, dtype=torch.int64)
        _this_thread.room = tensor, memory
    if generator is None:  # PyTorch is slower to read a keyword.
        tensor.random_(_LOWEST, None)
    else:
        tensor.random_(_LOWEST, None, generator=generator)
    memory[16] |= 1
    return bytes(memory)


class KeyCursor(Cursor):
    """The stream of one call. It asks for its key last, so that a refused call takes none."""

    capture_refusal = _REFUSAL

    def __init__(self, key: Callable[[], bytes]) -> None:
        self._key: Callable[[], bytes] | None = key

    def start(self) -> None:
        if key := self._key:
            self.seek(Position(PcgState.unpack(key())))
            self._key = None

    def take(self, method: Method, count: int) -> tuple[PcgState, int]:
        self.start()
        return super().take(method, count)


class RowsCursor(BatchCursor):
    """The same for a list of generators, each of which gives one row its key."""

    capture_refusal = _REFUSAL

    def __init__(self, generators: Sequence[torch.Generator]) -> None:
        super().__init__(Position(SUMS), np.empty((len(generators), WORDS), np.uint64))
        self._generators = generators

    def start(self) -> None:
        if generators := self._generators:
            packed = b"".join(next_start(generator) for generator in generators)
            self.seeds = MirroredArray(np.frombuffer(packed, np.uint64).reshape(-1, WORDS))
            self._generators = ()

    def reserve_array(self, method: Method, shape: Shape, each: int, out: AnyArray) -> Span:
        self.start()
        return super().reserve_array(method, shape, each, out)
