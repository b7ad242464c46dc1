"""Overriding samplers in compiled code, where Inductor would otherwise draw its own noise.

When a graph is functionalised, each overridden sampler is replaced by our custom operators. A graph
that has a sampler is guarded on the override's level, so it is recompiled if that changes.
"""

import functools
import os
import re
import sys
import weakref
from typing import Any

import torch

from gpugauss._util import sources
from gpugauss.torch import _kernels, _ops, _originals, _private, _scope
from gpugauss.torch._levels import NORMAL, OFF
from gpugauss.torch._samplers import SAMPLERS, Sampler, split_generator

_TAG = re.compile(r"\[gpugauss [^]]*\]")


class _Trace:
    """The state of the overrides while one graph is traced."""

    def __init__(self) -> None:
        self.outer: int | None = None  # the level around the compiled function
        self.entered: list[int] = []  # the levels that the function itself has entered


_traces: "weakref.WeakKeyDictionary[Any, _Trace]" = weakref.WeakKeyDictionary()


def trace(mode: Any = None) -> _Trace:
    return _traces.setdefault(_private.compilation() or mode, _Trace())


@functools.cache
def _checksum() -> str:
    """Hash this package, so that cached graphs are invalidated when its code changes."""
    return sources.digest("gpugauss.torch") or os.urandom(8).hex()


def _guard(level: int) -> None:
    """Restrict the graph to this level, both in this process and in the disk caches."""

    def holds(_: object) -> bool:
        return _scope.level(is_counted=False) == level

    def build(builder: Any, guard: Any) -> None:
        text = [f"the level of gpugauss.torch.override() is {level}"]
        builder.guard_manager.root.add_lambda_guard(holds, text, guard.user_stack)

    source = _private.find(_private.GLOBAL_STATE)()
    _private.find(_private.INSTALL_GUARD)(source.make_guard(build))
    config = torch.compiler.config
    tag = f"[gpugauss {_checksum()} level {level}]" if level else ""
    config.cache_key_tag = _TAG.sub("", config.cache_key_tag) + tag


def is_ours(sampler: Sampler, device: torch.device, mode: Any = None) -> bool:
    """Return whether a sampler that is being traced is overridden."""
    if sampler.level > _kernels.BACKENDS.get(device.type.upper(), OFF):
        return False
    state = trace(mode)
    level = state.outer
    if torch.compiler.is_exporting():  # The program follows the override that it later runs under.
        level = OFF
    elif not _private.compilation():
        level = _scope.level(is_counted=False)
    elif level is None:
        _guard(level := _scope.level(is_counted=False))
        state.outer = level
    return max([level, *state.entered]) >= sampler.level


def _device(arguments: tuple[Any, ...], options: dict[str, Any]) -> torch.device:
    tensors = (x for x in (*arguments, *options.values()) if isinstance(x, torch.Tensor))
    return options.get("device") or next((x.device for x in tensors), torch.device("cpu"))


def _draw(name: str, out: Any, *parameters: Any) -> Any:
    """The `draw` of `_samplers` for traced tensors."""
    return out.copy_(_ops.traced_draw(name, out, *parameters))


@_private.never_compiled
def _on_fake(
    sampler: Sampler, mode: Any, operator: Any, types: Any, arguments: Any, options: Any
) -> Any:
    """Install the guard when the compiler first runs an operator, which is on fake tensors."""
    if _private.compilation() and is_ours(sampler, _device(arguments, options), mode):
        _ops.draws_in_a_branch()
        has_generator = split_generator(arguments, options)[0] is not None
        if has_generator and not torch.compiler.is_exporting():
            raise _private.GraphBreak(operator)
    return mode.__torch_dispatch__(operator, types, arguments, options)


@_private.never_compiled
def _on_functional(
    sampler: Sampler, mode: Any, operator: Any, types: Any, arguments: Any, options: Any
) -> Any:
    generator, given, named = split_generator(arguments, options)
    is_wrapped = any(hasattr(kind, "__tensor_flatten__") for kind in types)  # as a DTensor is
    is_overridden = not is_wrapped and is_ours(sampler, _device(arguments, options), mode)
    if is_overridden and generator and sampler.level == NORMAL:
        raise RuntimeError(
            "a graph cannot hold an overridden sampler with a generator, and would get PyTorch's"
            " values; pass no generator, or draw outside the exported function"
        )
    if generator or not is_overridden:
        return mode.__torch_dispatch__(operator, types, arguments, options)
    with mode:
        return sampler.function(_draw, *given, **named)


def forget_compiled_code() -> None:
    """Discard graphs compiled before the first override. They have no guard to detect it."""
    if "torch._dynamo" in sys.modules:
        _private.find(_private.FORGET_COMPILED_CODE)()


def install(library: torch.library.Library) -> None:
    rules = (_private.FakeTensorMode, _on_fake), (_private.FunctionalTensorMode, _on_functional)
    for sampler in SAMPLERS:
        for mode, rule in rules:
            operator, bound = _originals.operator(sampler.name), functools.partial(rule, sampler)
            torch.library.register_torch_dispatch(operator, mode, bound, lib=library)
