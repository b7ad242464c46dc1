"""Taking keys from PyTorch's generators. docs/stream.md defines the keys.

A key is returned as its packed PCG state.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch

from gpugauss._backends.cuda.graphs import CaptureError
from gpugauss._util.forks import LOCK
from gpugauss.torch import _private, _repeats

Key: TypeAlias = Callable[[], bytes]  # Called last, so a call that raises consumes no key.

WORDS = 4
_LOWEST = -(2**63)  # With no upper limit, `random_` then returns the generator's raw bits.
_ODD = 1 << 128  # the lowest bit of the increment
_OFFSET_PER_KEY = 4  # PyTorch requires offsets to be multiples of this.
_MAX_TWIN_KEYS = 4096
_STATE_WEIGHT = 32  # A saved state of a generator takes the memory of this many remembered keys.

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


def cuda_index(tensor: Any) -> int:
    """Return the index of a tensor's CUDA or ROCm device, or -1 for any other device."""
    return tensor.get_device() if tensor.is_cuda else -1


def refuse_capture(index: int, reason: str) -> None:
    if index >= 0 and torch.cuda.is_current_stream_capturing():
        raise CaptureError(reason)


def _from_default(index: int) -> bytes:
    """Return a GPU's next key. The CPU's generator always moves, so that ranks stay in step."""
    own = torch.cuda.default_generators[index]
    if (seed := own.initial_seed()) != _default_seed():
        key = _from_gpu(own)
        from_cpu()
        return key
    with LOCK:
        offset, key = _advance(own), from_cpu()
    if _repeats.is_watched():
        # A checkpoint rewinds both generators, but another thread may then move the CPU's.
        key = _repeats.recall(name := (index, seed, offset), is_needed=False) or key
        _repeats.remember(name, key)
    return key


def _from_own(generator: torch.Generator, is_sampler: bool) -> bytes:
    """Return the next key of a user's generator, which a checkpoint does not rewind."""
    take = from_cpu if generator.device == CPU else _from_gpu
    if not _repeats.is_watched():
        return take(generator)
    # A selective checkpoint can save a sampler's result and skip it, so those are kept apart.
    name = generator.device, generator.initial_seed(), is_sampler
    key: bytes | None = _repeats.recall(name)
    # A generator that is back at the same place was seeded again, and must move as it did.
    if key is None or key == take(generator.clone_state()):
        key = take(generator)
    _repeats.remember(name, key)
    return key


def rewound(generator: torch.Generator) -> torch.Generator:
    """Return the generator for PyTorch's own kernel. In a recomputation it may be a copy."""
    if not _repeats.is_watched() or is_default(generator) or not is_pytorchs(generator):
        return generator
    if generator.device != CPU and torch.cuda.is_current_stream_capturing():
        return generator
    name, state = ("state", generator.device, generator.initial_seed()), generator.get_state()
    if (earlier := _repeats.recall(name)) is not None and not torch.equal(earlier, state):
        generator, state = torch.Generator(generator.device).set_state(earlier), earlier
    _repeats.remember(name, state, _STATE_WEIGHT)
    return generator


def is_default(generator: torch.Generator) -> bool:
    """A kernel gets a new Python object for each generator, so compare what they point to."""
    defaults = torch.default_generator, *torch.cuda.default_generators
    return generator._cdata in [each._cdata for each in defaults]


def source(
    generator: torch.Generator | None = None, index: int = -1, is_sampler: bool = False
) -> Key:
    """Return a function that takes the next key, for the device with this `cuda_index`."""
    if generator is not None:
        if not is_default(generator):
            return functools.partial(_from_own, generator, is_sampler)
        index = -1 if generator.device == CPU else generator.device.index
    return from_cpu if index < 0 else functools.partial(_from_default, index)
