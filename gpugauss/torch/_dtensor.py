"""Overriding the samplers of DTensors. A kernel alone sees a shard but not its global offset."""

import functools
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Replicate

from gpugauss.torch import _compiler, _draws, _originals, _private, _scope
from gpugauss.torch._levels import ALL
from gpugauss.torch._samplers import SAMPLERS, Sampler, split_generator

for _name in _private.DTENSOR_PARTS:
    _private.find(_name)


class _PlainDTensor(DTensor):  # type: ignore[misc]
    """A dispatch rule applies to one exact class, so this subclass gets DTensor's own dispatch."""


def _pass_on(operator: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    originals = {}

    def alias(x: Any) -> Any:
        if type(x) is not DTensor:
            return x
        originals[id(other := _PlainDTensor(x._local_tensor, x._spec, requires_grad=False))] = x
        return other

    named = {name: alias(x) for name, x in options.items()}
    # DTensor passes no generator on to the shard's kernel, which would then be overridden.
    result = _scope.without_override(operator, *map(alias, arguments), **named)
    return originals.get(id(result), result)


def _summed(tensor: Any) -> Any:
    placements = [Replicate() if each.is_partial() else each for each in tensor.placements]
    return tensor.detach().redistribute(placements=placements)


@_private.never_compiled
def _rule(
    sampler: Sampler, _: type, operator: Any, __: object, arguments: Any, options: Any
) -> Any:
    generator, given, named = split_generator(arguments, options)
    local = next(x for x in (*arguments, *options.values()) if type(x) is DTensor)._local_tensor
    if local.is_meta:
        return _pass_on(operator, arguments, options)
    if type(local) is not torch.Tensor and _private.compilation():
        if _compiler.is_ours(sampler, local.device):
            raise _private.GraphBreak(operator)
        return _pass_on(operator, arguments, options)
    if (key := _scope.key(generator, local, sampler.level)) is None:
        return _pass_on(operator, arguments, options)
    if sampler.name == "native_dropout":  # As in PyTorch, sum a partial result before masking it.
        given = (_summed(given[0]), *given[1:])
    return sampler.function(functools.partial(_draws.draw, key), *given, **named)


def factory(original: Any, init_op: Any, *given: Any, **options: Any) -> Any:
    """Replace the helper behind `torch.distributed.tensor.rand` and `randn`.

    The original has each rank draw only its shard, so all shards would get the same key and values.
    """
    if init_op not in (torch.rand, torch.randn):
        return original(init_op, *given, **options)
    if _scope.level() < ALL:
        return _scope.without_override(original, init_op, *given, **options)
    tensor = original(torch.empty, *given, **options)
    with torch.no_grad():
        return tensor.uniform_() if init_op is torch.rand else tensor.normal_()


def install(library: torch.library.Library) -> None:
    for sampler in SAMPLERS:
        operator, rule = _originals.operator(sampler.name), functools.partial(_rule, sampler)
        torch.library.register_torch_dispatch(operator, DTensor, rule, lib=library)
