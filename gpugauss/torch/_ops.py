"""The custom operators, for compiled, traced and fake code.

Only the operators that take keys are random. The others are pure functions of a key, which a
compiler may move, recompute or save. None may be captured in a CUDA graph, which would freeze the
key.

Inductor runs an operator on the device of its first tensor, with that device's CUDA streams. A key
is always on the CPU, so it is never the first argument. `place` is an empty tensor that only
identifies the device.
"""

import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch.types import Number

from gpugauss._util import dynamo
from gpugauss.torch import _draws, _eager, _keys, _private

_NO_GRAPH = (torch.Tag.cudagraph_unsafe,)
_RANDOM = (torch.Tag.nondeterministic_seeded, *_NO_GRAPH)
# Without this tag, Inductor gives each tensor a copy with exact strides, even if they overlap.
_IN_PLACE = (torch.Tag.flexible_layout, *_NO_GRAPH)
_INLINED = {"tag_activation_checkpoint", "autograd.Function"}  # They become part of the one graph.
_IN_A_GRAPH = (
    "this compiled code draws through gpugauss.torch or its override(), and a replay would repeat"
    ' the numbers; compile with mode="reduce-overhead", which leaves the draws outside its graphs'
)
_library = torch.library.Library("gpugauss", "FRAGMENT")


def cuda_index(device: torch.device) -> int:
    """Like `_keys.cuda_index`, but for a device, which may be just "cuda"."""
    if device.type != "cuda" or not torch.cuda.is_initialized():
        return -1
    return int(torch.cuda.current_device() if device.index is None else device.index)


def _key_tensor(index: int) -> torch.Tensor:
    _keys.refuse_capture(index, _IN_A_GRAPH)
    return torch.frombuffer(bytearray(_keys.source(None, index)()), dtype=torch.int64).clone()


@torch.library.custom_op("gpugauss::key", mutates_args=(), tags=_RANDOM)
def key(place: torch.Tensor | None = None) -> torch.Tensor:
    return _key_tensor(-1 if place is None else _keys.cuda_index(place))


# `torch.cond` and similar operators cannot contain an operator with an effect, so this one has
# none. `serial` stops the compiler from merging two calls.
@torch.library.custom_op("gpugauss::recomputable_key", mutates_args=(), tags=_RANDOM)
def unordered_key(serial: int, *, device: torch.device) -> torch.Tensor:
    return _key_tensor(cuda_index(device))


def _fake_key(*_: object, **__: object) -> torch.Tensor:
    return torch.empty(_keys.WORDS, dtype=torch.int64, device="cpu")


def _saved_key(mode: Any, operator: Any, types: Any, arguments: Any, options: Any) -> Any:
    """Mark a key to be saved for the backward graph, since recomputing it would give a new key."""
    tracing = torch.fx.experimental.proxy_tensor.get_proxy_mode()
    nodes = tracing.tracer.graph.nodes if tracing else []
    before = len(nodes)
    result = mode.__torch_dispatch__(operator, types, arguments, options)
    for distance, node in enumerate(itertools.islice(reversed(nodes), len(nodes) - before), 1):
        node.meta["recompute"] = torch.utils.checkpoint.CheckpointPolicy.MUST_SAVE
        # A checkpoint overwrites that mark, but saves a node whose user is in a later checkpoint.
        node.meta["ac_graph_id"] = -distance
        if _private.find(_private.MEMORY_BUDGET) == 0:  # That would save nothing but the inputs.
            node.meta["memory_budget"] = 1e-9
    return result


key.register_effect(torch.library.EffectType.ORDERED)  # Keys are taken in order, used or not.
for _name, _operator in ("key", key), ("recomputable_key", unordered_key):
    _operator.register_fake(_fake_key)
    _operator.register_torch_dispatch(_private.FunctionalTensorMode, _saved_key)
    _library.impl(_name, lambda *_, **__: _eager.raise_for_vmap(), "FuncTorchVmapMode")

_serials = itertools.count()
_with_branches: "weakref.WeakSet[Any]" = weakref.WeakSet()  # compilations


def draws_in_a_branch() -> bool:
    """Note a draw that is being traced. Return whether its graph has had one in control flow."""
    if (compilation := _private.compilation()) is None:
        return False
    if not _INLINED.issuperset(_private.enclosing_operators()):
        _with_branches.add(compilation)
    return compilation in _with_branches


@dynamo.run_when_traced
def _serial() -> int | None:
    """Raise if no key would be correct here.

    Return a serial number if the key must be unordered.
    """
    _eager.require_fresh_noise()
    return next(_serials) if draws_in_a_branch() else None


def _place(tensor: torch.Tensor) -> torch.Tensor:
    return torch.empty(0, device=tensor.device)


def next_key(tensor: torch.Tensor) -> torch.Tensor:
    """Take a key for a draw on this tensor's device."""
    serial = _serial()
    return key(_place(tensor)) if serial is None else unordered_key(serial, device=tensor.device)


def _given(key: torch.Tensor) -> _keys.Key:
    return lambda: _keys.from_tensor(key)


@torch.library.custom_op("gpugauss::draw", mutates_args=(), tags=_NO_GRAPH)
def draw(
    place: torch.Tensor,
    key: torch.Tensor,
    name: str,
    size: Sequence[int],
    dtype: torch.dtype,
    tensors: Sequence[torch.Tensor],
    numbers: Sequence[Number],
) -> torch.Tensor:
    """Return a new tensor from one of `_draws`. Its parameters are the tensors, then numbers."""
    out = _eager.new(size, dtype=dtype, device=place.device)
    _draws.draw(_given(key), name, out, *tensors, *numbers)
    return out


@draw.register_fake
def _(place: Any, key: Any, name: str, size: Any, dtype: Any, tensors: Any, numbers: Any) -> Any:
    return torch.empty(size, dtype=dtype, device=place.device)


def traced_draw(name: str, like: torch.Tensor, *parameters: Any) -> torch.Tensor:
    tensors = [x for x in parameters if isinstance(x, torch.Tensor)]
    numbers = [x for x in parameters if not isinstance(x, torch.Tensor)]
    return draw(_place(like), next_key(like), name, like.shape, like.dtype, tensors, numbers)


def _fill(name: str, key: torch.Tensor, tensors: Sequence[torch.Tensor], *given: float) -> None:
    _eager.fill_by_key(name, [x for x in tensors if not x.is_meta], given, _given(key))


@torch.library.custom_op("gpugauss::normal_", mutates_args=("tensor",), tags=_IN_PLACE)
def normal_(tensor: torch.Tensor, key: torch.Tensor, mean: float, std: float) -> None:
    _fill("normal_", key, [tensor], mean, std)


@torch.library.custom_op("gpugauss::trunc_normal_", mutates_args=("tensor",), tags=_IN_PLACE)
def trunc_normal_(
    tensor: torch.Tensor, key: torch.Tensor, mean: float, std: float, a: float, b: float
) -> None:
    _fill("trunc_normal_", key, [tensor], mean, std, a, b)


@torch.library.custom_op("gpugauss::add_noise_", mutates_args=("tensors",), tags=_IN_PLACE)
def add_noise_(tensors: list[torch.Tensor], key: torch.Tensor, alpha: float) -> None:
    _fill("add_noise_", key, tensors, alpha)


# Programs saved with `torch.export` by release 0.2.0 contain this operator.
def _stored_randn(key: Any, size: Any, dtype: torch.dtype, device: torch.device) -> Any:
    return draw(torch.empty(0, device=device), key, "normal", size, dtype, [], [0.0, 1.0])


_library.define("randn(Tensor key, SymInt[] size, ScalarType dtype, Device device) -> Tensor")
_library.impl("randn", _stored_randn, "CompositeImplicitAutograd")
