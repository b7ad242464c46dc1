"""PyTorch's original sampling kernels, which remain callable after they are replaced."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from gpugauss._sequence.pcg import PcgState
from gpugauss.torch import _private
from gpugauss.torch._keys import Key

_TWISTER = slice(3, 3 + 624)  # the Mersenne Twister's words in a saved state, read as 64-bit words


def operator(name: str) -> Any:
    """Return the operator with a name such as "normal_" or "bernoulli_.float"."""
    packet, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), overload or "default")


@functools.cache
def kernel(name: str, backend: str) -> Callable[..., Any]:
    """Return the kernel for a back end such as "CPU". Call this before replacing the kernel."""
    keys = _private.DispatchKeySet(getattr(_private.DispatchKey, backend))
    return functools.partial(torch.library.get_kernel(operator(name), backend).call_boxed, keys)


def _generator(key: bytes, device: torch.device) -> torch.Generator:
    """Return a new torch.Generator whose state is derived from a key."""
    words = PcgState.unpack(key).words(0, _TWISTER.stop - _TWISTER.start)
    generator = torch.Generator(device).manual_seed(int(words[0]))
    if device.type == "cpu":  # `manual_seed` uses only 32 bits, so seeds would soon collide.
        state = generator.get_state()
        state.numpy().view(np.uint64)[_TWISTER] = words >> 32
        generator.set_state(state)
    return generator


def draw(name: str, key: Key, tensor: Any, *parameters: Any) -> Any:
    """Run one of PyTorch's samplers on one key, however many numbers it needs."""
    generator = _generator(key(), tensor.device)
    return kernel(name, tensor.device.type.upper())(tensor, *parameters, generator=generator)
