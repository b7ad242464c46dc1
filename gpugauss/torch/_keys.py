"""Taking keys from PyTorch's generators. docs/stream.md defines the keys.

A key is returned as its packed PCG state.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch

from gpugauss._util.forks import LOCK
from gpugauss.torch import _history, _private

Key: TypeAlias = Callable[[], bytes]  # Called last, so a call that raises consumes no key.

WORDS = 4
_LOWEST = -(2**63)  # With no upper limit, `random_` then returns the generator's raw bits.
_ODD = 1 << 128  # the lowest bit of the increment
_OFFSET_PER_KEY = 4  # PyTorch requires offsets to be multiples of this.
_MAX_TWIN_KEYS = 4096

# PyTorch's own kernel, which `override()` may replace later.
_random = torch.library.get_kernel(getattr(torch.ops.aten.random_, "from"), "CPU").call_boxed
CPU = torch.device("cpu")
_CPU = _private.DispatchKeySet(_private.DispatchKey.CPU)
_default_seed = torch.default_generator.initial_seed
_CPU_STATE_SIZE = torch.default_generator.get_state().numel()


class _Buffer(threading.local):
    """A reusable tensor for keys. Allocating one for each key would double the cost."""

    def __init__(self) -> None:
        memory = bytearray(8 * WORDS)
        with torch.inference_mode(False):
            self.both = torch.frombuffer(memory, dtype=torch.int64), memory


_buffer = _Buffer()


@functools.lru_cache(maxsize=64)
def is_pytorchs(generator: torch.Generator) -> bool:
    """Return False for a generator that an extension defines, such as a cryptographic one."""
    try:
        return bool(generator.device != CPU) or len(generator.get_state()) == _CPU_STATE_SIZE
    except RuntimeError:
        return False


def _hashed(*entropy: int) -> int:
    words = np.random.SeedSequence(entropy).generate_state(WORDS, np.uint64)
    return int.from_bytes(words.tobytes(), "little")


_mask = functools.lru_cache(maxsize=256)(_hashed)


def _packed(key: bytearray, seed: int = 0) -> bytes:
    """Mix in the seed's high half, which a CPU generator ignores, and make the increment odd."""
    if high := seed >> 32:
        return (int.from_bytes(key, "little") ^ _mask(high) | _ODD).to_bytes(32, "little")
    key[16] |= 1  # It is quicker than going through an integer.
    return bytes(key)


def from_tensor(key: torch.Tensor) -> bytes:
    return _packed(bytearray(key.numpy().tobytes()))


def from_cpu(generator: torch.Generator | None = None) -> bytes:
    tensor, memory = _buffer.both
    if generator is None:  # Passing a keyword argument to PyTorch is slower.
        _random(_CPU, tensor, _LOWEST, None)
        return _packed(memory, _default_seed())
    _random(_CPU, tensor, _LOWEST, None, generator=generator)
    return _packed(memory, generator.initial_seed())


def _peek(generator: torch.Generator | None = None) -> bytes:
    """Return a CPU generator's next key, without advancing the generator."""
    return from_cpu((generator or torch.default_generator).clone_state())


def _advance(generator: torch.Generator) -> int:
    """Advance a GPU generator by one key, and return its previous offset."""
    offset: int = generator.get_offset()
    generator.set_offset(offset + _OFFSET_PER_KEY)
    return offset


@functools.lru_cache(maxsize=16)
def _first_keys(seed: int, count: int) -> bytearray:
    memory, twin = bytearray(8 * WORDS * count), torch.Generator("cpu").manual_seed(seed)
    _random(_CPU, torch.frombuffer(memory, dtype=torch.int64), _LOWEST, None, generator=twin)
    return memory


def _from_gpu(generator: torch.Generator) -> bytes:
    """Return the key that a CPU generator with the same seed would give, with no GPU work."""
    with LOCK:
        seed, number = generator.initial_seed(), _advance(generator) // _OFFSET_PER_KEY
    if number >= _MAX_TWIN_KEYS:  # A CPU generator cannot skip ahead, so hash instead.
        return _packed(bytearray(_hashed(seed, number).to_bytes(8 * WORDS, "little")))
    start = 8 * WORDS * number
    return _packed(_first_keys(seed, 1 << number.bit_length())[start : start + 8 * WORDS], seed)


class _Run(_history.Period):
    """The draws of a GPU's default generator since it was last seeded or rewound."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.seed, self.unused = seed, 0  # `unused` is the first offset that no draw has used.


class _SharedKeys:
    """The keys of a GPU whose default generator has the CPU's seed.

    They come from the CPU's generator, so that a program gets the same values whichever device each
    draw runs on. But another thread may advance that generator while a checkpoint is recomputed. So
    each key is recorded under the position of the GPU's generator, which the checkpoint also
    rewinds.
    """

    def __init__(self) -> None:
        self._history = _history.History(lambda _: 0)
        self._runs: dict[int, _Run] = {}

    def take(self, index: int, generator: torch.Generator) -> bytes:
        with LOCK:
            seed, offset = generator.initial_seed(), _advance(generator)
            name, node = hash((index, seed, offset)), _private.current_node()
            run = self._runs.get(index)
            onward = run if run and run.seed == seed and offset >= run.unused else None
            is_new = node is None or (onward and node._sequence_nr() >= onward.start)
            if not is_new and (key := self._repeated(name, node)):
                # The CPU generator was rewound too, so advance it to keep it in step.
                if key == _peek():
                    from_cpu()
                return key
            if not onward:
                if run:
                    run.close()
                onward = self._runs[index] = _Run(seed)
            onward.unused = offset + _OFFSET_PER_KEY
            period = onward if node is None else _history.Backward.current()
            self._history.add(name, key := from_cpu(), period)
            return key

    def _repeated(self, name: int, node: Any) -> bytes | None:
        backward, number = _history.Backward.current(), node._sequence_nr()
        key: bytes | None = backward.inherited(("key", name))
        if key is None:
            records = self._history.find(name, number)
            keys = {record.value for record in _history.candidates(records, node)}
            is_after_one = any(record.node <= number for record in records)
            may_be_lost = not is_after_one and self._history.forgotten(number)
            if len(keys) > 1 or may_be_lost:
                keys &= {_peek()}
                if not keys:
                    raise RuntimeError(_LOST_KEY)
            key = keys.pop() if keys else None
        backward.repeats["key", name] = key
        return key


_LOST_KEY = (
    "backward() is repeating a CUDA draw whose key is not known, so the gradient could be wrong."
    f" Either over {2 * _history.GENERATION:,} draws were made since the forward pass, or several"
    " forward passes used one seed. Call backward() sooner, or give the device a seed that differs"
    " from the CPU's, with torch.cuda.manual_seed"
)
_shared = _SharedKeys()


def cuda_index(tensor: Any) -> int:
    """Return the index of a tensor's CUDA or ROCm device, or -1 for any other device."""
    return tensor.get_device() if tensor.is_cuda else -1


def _from_default(index: int) -> bytes:
    own = torch.cuda.default_generators[index]
    return _shared.take(index, own) if own.initial_seed() == _default_seed() else _from_gpu(own)


def source(generator: torch.Generator | None = None, index: int = -1) -> Key:
    """Return a function that takes the next key, for the device with this `cuda_index`."""
    if generator is not None:
        return functools.partial(from_cpu if generator.device == CPU else _from_gpu, generator)
    return from_cpu if index < 0 else functools.partial(_from_default, index)


def position(generator: torch.Generator | None, index: int) -> int:
    """Return a hash of the generator's position, which recurs if the generator is rewound."""
    if generator is None and index >= 0:
        generator = torch.cuda.default_generators[index]
    if generator is None or generator.device == CPU:
        return hash(_peek(generator))
    return hash((index, generator.initial_seed(), generator.get_offset()))
