"""The custom operators, for compiled, traced and fake code.

Only the keys are random. The others are pure functions of a key, which a compiler may move,
recompute or keep. None may be captured in a CUDA graph, where a key would be frozen.
"""

import itertools
import sys
from collections.abc import Sequence

import torch

from gpugauss._util import dynamo
from gpugauss.torch import _eager, _keys

if not hasattr(torch.library, "EffectType"):
    raise ImportError(f"gpugauss.torch needs PyTorch 2.11 or later, not {torch.__version__}")

_NO_GRAPH = (torch.Tag.cudagraph_unsafe,)
_RANDOM = (torch.Tag.nondeterministic_seeded, *_NO_GRAPH)
_serials = itertools.count()


def _fill(name: str, key: torch.Tensor, tensors: Sequence[torch.Tensor], *given: float) -> None:
    real = [tensor for tensor in tensors if not tensor.is_meta]
    _eager.fill_by_key(name, real, given, lambda: _keys.packed_start(key.numpy().tobytes()))


@torch.library.custom_op("gpugauss::key", mutates_args=(), tags=_RANDOM)
def key() -> torch.Tensor:
    return _keys.key_tensor()


# A compiled checkpoint cannot recompute an operator with an effect. It restores the generator of
# `device` for this one, which `serial` keeps from being merged with another.
@torch.library.custom_op("gpugauss::recomputable_key", mutates_args=(), tags=_RANDOM)
def recomputable_key(serial: int, *, device: torch.device) -> torch.Tensor:
    return _keys.key_tensor()


def _fake_key(*_: object, **__: object) -> torch.Tensor:
    return torch.empty(_keys.WORDS, dtype=torch.int64, device="cpu")


key.register_fake(_fake_key)
recomputable_key.register_fake(_fake_key)
key.register_effect(torch.library.EffectType.ORDERED)  # Keys are taken in order, used or not.


@dynamo.run_when_traced
def _serial(is_traced: bool) -> int | None:
    """Refuse where no key would be right. Return a number if it is for a compiled checkpoint."""
    _eager.refuse_repeats()
    if not is_traced:
        return None
    translator = sys.modules["torch._dynamo.symbolic_convert"].InstructionTranslator
    return next(_serials) if translator.current_tx().output.current_tracer.parent else None


def next_key() -> torch.Tensor:
    serial = _serial(torch.compiler.is_dynamo_compiling())
    return key() if serial is None else recomputable_key(serial, device=torch.device("cpu"))


@torch.library.custom_op("gpugauss::randn", mutates_args=(), tags=_NO_GRAPH)
def randn(
    key: torch.Tensor, size: Sequence[int], dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    _fill("randn", key, [out := torch.empty(size, dtype=dtype, device=device)])
    return out


@randn.register_fake
def _(
    key: torch.Tensor, size: Sequence[int], dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    return torch.empty(size, dtype=dtype, device=device)


@torch.library.custom_op("gpugauss::normal_", mutates_args=("tensor",), tags=_NO_GRAPH)
def normal_(tensor: torch.Tensor, key: torch.Tensor, mean: float, std: float) -> None:
    _fill("normal_", key, [tensor], mean, std)


@torch.library.custom_op("gpugauss::trunc_normal_", mutates_args=("tensor",), tags=_NO_GRAPH)
def trunc_normal_(
    tensor: torch.Tensor, key: torch.Tensor, mean: float, std: float, a: float, b: float
) -> None:
    _fill("trunc_normal_", key, [tensor], mean, std, a, b)


@torch.library.custom_op("gpugauss::add_noise_", mutates_args=("tensors",), tags=_NO_GRAPH)
def add_noise_(tensors: list[torch.Tensor], key: torch.Tensor, alpha: float) -> None:
    _fill("add_noise_", key, tensors, alpha)
