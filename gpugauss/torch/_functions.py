"""The public functions. Each fills real tensors at once, and else calls its custom operator."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import torch

from gpugauss._util.tensors import has_tangent
from gpugauss.torch import _eager, _ops, _shards
from gpugauss.torch._keys import AnyGenerator

Tensors = TypeVar("Tensors", bound=torch.Tensor | Iterable[torch.Tensor])

_is_compiling = torch.compiler.is_compiling
_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_transformed = torch._C._are_functorch_transforms_active
_jit_trace = torch._C._get_tracing_state


def _is_watched() -> bool:
    """Return whether anything must see each operator: a compiler, a tracer or a mode."""
    return bool(_is_compiling() or _dispatch_modes() or _is_transformed() or _jit_trace())


def _number(value: Any, name: str) -> float:
    if isinstance(value, int | float):
        return value
    if getattr(value, "requires_grad", False) and torch.is_grad_enabled():
        raise ValueError(
            f"{name} requires grad, and none would reach it; write mean + std * randn()"
        )
    if has_tangent(value):
        raise ValueError(
            f"{name} is a dual tensor, and its tangent would be lost; write mean + std * randn()"
        )
    if isinstance(value, str) or not hasattr(value, "__float__") or getattr(value, "shape", None):
        raise TypeError(f"{name} must be one real number, not {type(value).__name__}")
    return float(value)


def _fill(name: str, tensors: list[Any], given: tuple[float, ...], generator: Any) -> None:
    real, is_plain = [], True
    for tensor in tensors:
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{name} fills tensors, not {type(tensor).__name__}")
        if name != "add_noise_" and has_tangent(tensor):  # A sum keeps its tangent.
            raise ValueError(f"{name} would leave a dual tensor its old tangent; fill a new tensor")
        if not tensor.is_meta:
            real.append(tensor)
            is_plain = is_plain and type(tensor) in _eager.PLAIN
    if tensors and not real:
        return  # As PyTorch's, it takes nothing from the generator.
    if (
        generator is not None
        or (is_plain and not _is_watched())
        or any(map(_shards.is_sharded, real))
    ):
        _eager.fill(name, real, given, generator)
        return
    operator, detached = getattr(_ops, name), [tensor.detach() for tensor in real]
    operator(detached if name == "add_noise_" else detached[0], _ops.next_key(), *given)


def randn(
    *size: int | Sequence[int],
    generator: "AnyGenerator | None" = None,
    out: torch.Tensor | None = None,
    dtype: torch.dtype | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> torch.Tensor:
    """As `torch.randn`, with its options, such as `device`.

    `generator` may also be a list with a `torch.Generator` for each row, or one of gpugauss's.

    >>> import torch, gpugauss.torch as gt
    >>> gt.randn(2, dtype=torch.float64, generator=gpugauss.default_rng(42, device="cpu"))
    tensor([0.8968, 0.0384], dtype=torch.float64)
    """
    if out is not None:
        if dtype not in (None, out.dtype):
            raise TypeError(f"out holds {out.dtype}, but dtype is {dtype}")
        shape = torch.empty(*size, **(options | {"device": "meta"})).shape
        return normal_(out.resize_(shape), generator=generator)
    tensor = torch.empty(*size, dtype=dtype, **options)
    if tensor.is_meta:
        pass
    elif generator is None and _is_watched() and not options.get("pin_memory"):
        _eager.require_floating(tensor.dtype)
        tensor = _ops.randn(_ops.next_key(), tensor.shape, tensor.dtype, tensor.device)
    else:
        _eager.fill("randn", (tensor,), (), generator)
    return tensor.requires_grad_() if requires_grad else tensor


def randn_like(
    input: torch.Tensor,
    *,
    generator: "AnyGenerator | None" = None,
    requires_grad: bool = False,
    **options: Any,
) -> torch.Tensor:
    """As `torch.randn_like`. The values are those of `randn(input.shape)`, whatever the strides.

    >>> import torch, gpugauss.torch as gt
    >>> gt.randn_like(torch.zeros(3, 2), dtype=torch.bfloat16).dtype
    torch.bfloat16
    """
    tensor = torch.empty_like(input, **options)
    if type(tensor) is torch.Tensor and tensor.is_contiguous() and not options.get("pin_memory"):
        if generator is None and _is_watched():
            tensor = randn(tensor.shape, dtype=tensor.dtype, device=tensor.device)
        elif not tensor.is_meta:
            _eager.fill("randn", (tensor,), (), generator)
    else:
        normal_(tensor, generator=generator)
    return tensor.requires_grad_() if requires_grad else tensor


def normal_(
    tensor: torch.Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    generator: "AnyGenerator | None" = None,
) -> torch.Tensor:
    """As `torch.nn.init.normal_`: fill a tensor, unseen by autograd, and return it.

    >>> import torch, gpugauss.torch as gt
    >>> gt.normal_(torch.nn.Linear(3, 2).weight, std=0.02).shape
    torch.Size([2, 3])
    """
    _fill("normal_", [tensor], (_number(mean, "mean"), _number(std, "std")), generator)
    return tensor


def trunc_normal_(
    tensor: torch.Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: "AnyGenerator | None" = None,
) -> torch.Tensor:
    """As `torch.nn.init.trunc_normal_`. The bounds `a` and `b` are in the data's units.

    >>> import torch, gpugauss.torch as gt
    >>> bool(gt.trunc_normal_(torch.empty(99), a=9, b=10).min() >= 9)
    True
    """
    given = _number(mean, "mean"), _number(std, "std"), _number(a, "a"), _number(b, "b")
    _fill("trunc_normal_", [tensor], given, generator)
    return tensor


def add_noise_(
    tensors: Tensors, alpha: float = 1.0, generator: "AnyGenerator | None" = None
) -> Tensors:
    """Add `alpha` times standard normals to a tensor or to several, unseen by autograd.

    It needs no temporary. From the same seed, `-alpha` takes the noise back, to rounding.

    >>> import torch, gpugauss.torch as gt
    >>> x = torch.zeros(5)
    >>> for alpha in 0.5, -0.5:
    ...     _ = gt.add_noise_(x, alpha, torch.Generator().manual_seed(1))
    >>> bool(x.abs().max() < 1e-6)
    True
    """
    listed = [tensors] if isinstance(tensors, torch.Tensor) else list(tensors)
    _fill("add_noise_", listed, (_number(alpha, "alpha"),), generator)
    return tensors
