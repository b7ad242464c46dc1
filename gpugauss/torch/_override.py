"""Sending PyTorch's own normal samplers through ours, in code that knows nothing of us."""

import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
import torch.utils.checkpoint
from torch.overrides import TorchFunctionMode

from gpugauss._util import dynamo
from gpugauss._util.tensors import has_tangent
from gpugauss.torch._functions import normal_, randn, randn_like

_CHECKPOINT_FILE = torch.utils.checkpoint.__file__


def _tensor_normal_(
    self: torch.Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Any = None
) -> torch.Tensor:
    # Autograd must see it, or refuse it.
    if (self.requires_grad and torch.is_grad_enabled()) or has_tangent(self):
        return self.copy_(normal_(torch.empty_like(self), mean, std, generator))
    return normal_(self, mean, std, generator)


def _normal(
    mean: Any,
    std: Any = 1.0,
    size: Any = None,
    *,
    generator: Any = None,
    out: Any = None,
    **options: Any,
) -> torch.Tensor:
    if size is not None:
        requires_grad = options.pop("requires_grad", False)
        tensor = torch.empty(size, **options) if out is None else out.resize_(size)
        normal_(tensor, mean, std, generator)
        return tensor.requires_grad_() if requires_grad else tensor
    if not torch.compiler.is_compiling():
        spread = torch.as_tensor(std, device=getattr(std, "device", "cpu"))
        if not (spread.is_meta or (spread >= 0).all()):
            raise RuntimeError("normal expects all elements of std >= 0.0")
    # The sum has the result's shape and device. Its dtype is the first tensor's, as in PyTorch.
    both, first = mean + std, mean if isinstance(mean, torch.Tensor) else std
    with torch.no_grad():
        drawn = randn_like(both, dtype=first.dtype, generator=generator).mul_(std).add_(mean)
    if both.requires_grad:  # PyTorch gives both a gradient of zero.
        drawn = torch.where(both.new_zeros((), dtype=torch.bool), both.to(drawn.dtype), drawn)
    return drawn if out is None else out.resize_(drawn.shape).copy_(drawn)


_OURS: dict[Any, Callable[..., torch.Tensor]] = {
    torch.randn: randn,
    torch.randn_like: randn_like,
    torch.normal: _normal,
    torch.Tensor.normal_: _tensor_normal_,
    torch.nn.init.normal_: normal_,  # A mode sees this, and not the call within it.
}


def _overridden(function: Any) -> Any:
    if getattr(function, "func", None) is _within:
        return function
    return functools.partial(_within, function)


def _within(function: Callable[..., Any], *arguments: object) -> Any:
    with override():
        return function(*arguments)


def _extend_to_recomputation(frame: FrameType | None) -> None:
    """Have each checkpoint that we are inside recompute under an override too.

    It runs in `backward`, which no mode reaches, and would get other noise and wrong gradients.
    """
    is_extended = False
    while frame:
        if frame.f_code.co_filename == _CHECKPOINT_FILE:
            names = frame.f_locals
            if "gen" in names:
                holder, name = names["gen"].gi_frame.f_locals.get("new_frame"), "recompute_fn"
            else:
                holder, name = names.get("ctx") if "run_function" in names else None, "run_function"
            if hasattr(holder, name):
                setattr(holder, name, _overridden(getattr(holder, name)))
                is_extended = True
            if frame.f_code.co_name == "checkpoint":
                if not is_extended:
                    raise RuntimeError(
                        "this version of torch.utils.checkpoint would recompute other noise;"
                        " call gpugauss.torch's functions by name within a checkpoint"
                    )
                is_extended = False
        frame = frame.f_back


@dynamo.run_when_traced
def _show_to_the_compiler() -> None:
    """torch.compile shows a mode only the functions in this set, which lacks some of ours."""
    if variables := sys.modules.get("torch._dynamo.variables.torch"):
        variables.get_overridable_functions().update(_OURS)


class override(TorchFunctionMode):  # type: ignore[misc]
    """Within this context, and in this thread, PyTorch's normal samplers are gpugauss's.

    Those are `torch.randn`, `randn_like`, `normal` and `Tensor.normal_`, and all that call them.

    >>> import torch, gpugauss.torch as gt
    >>> with gt.override():
    ...     theirs = torch.randn(3, generator=torch.Generator().manual_seed(1))
    >>> torch.equal(theirs, gt.randn(3, generator=torch.Generator().manual_seed(1)))
    True
    """

    def __init__(self) -> None:
        _show_to_the_compiler()

    def __torch_function__(
        self, func: Any, types: object, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func not in _OURS:
            return func(*args, **kwargs) if kwargs else func(*args)
        if not torch.compiler.is_compiling():
            caller = sys._getframe(1)
            if caller.f_code.co_name == "_dtensor_init_helper":  # Each rank draws only its shard.
                return func(*args, **(kwargs or {}))
            _extend_to_recomputation(caller)
        return _OURS[func](*args, **(kwargs or {}))
