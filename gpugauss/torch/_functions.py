"""The public functions. Each fills real tensors at once, and else calls its custom operator."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import torch

from gpugauss._util.tensors import shares_memory
from gpugauss.torch import _eager, _ops, _shards
from gpugauss.torch._eager import AnyGenerator
from gpugauss.torch._private import (
    dispatch_modes,
    forward_ad,
    function_modes,
    is_jit_tracing,
    is_transformed,
)

Tensors = TypeVar("Tensors", bound=torch.Tensor | Iterable[torch.Tensor])

_is_compiling = torch.compiler.is_compiling


def _is_watched() -> bool:
    """Return whether anything must see each operator: a compiler, a tracer or a mode."""
    if _is_compiling() or dispatch_modes() or is_transformed() or is_jit_tracing():
        return True
    # `make_fx(pre_dispatch=True)` keeps its mode on a stack of its own, beside a function mode.
    return bool(function_modes() and torch.fx.experimental.proxy_tensor.get_proxy_mode())


def _has_tangent(value: object) -> bool:
    """As `tensors.has_tangent`, which torch.compile cannot trace since it reads `sys.modules`."""
    is_possible = forward_ad._current_level >= 0 and isinstance(value, torch.Tensor)
    return is_possible and forward_ad.unpack_dual(value).tangent is not None


def _number(value: Any, name: str) -> float:
    if isinstance(value, (float, int)):
        return value
    if getattr(value, "requires_grad", False) and torch.is_grad_enabled():
        raise ValueError(
            f"{name} requires grad, and none would reach it; write mean + std * randn()"
        )
    if _has_tangent(value):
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
        if name != "add_noise_" and _has_tangent(tensor):  # A sum keeps its tangent.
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
    key = _ops.next_key(real[0]) if real else _ops.key()
    with torch.no_grad():  # Inductor would take a detached view for a whole tensor.
        getattr(_ops, name)(real if name == "add_noise_" else real[0], key, *given)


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
        if options.get("device") is not None:
            device = torch.device(options["device"])
            if device.type != out.device.type or device.index not in (None, out.device.index):
                raise ValueError(f"out is on {out.device}, but device is {device}")
        shape = torch.empty(*size, **(options | {"device": "meta"})).shape
        normal_(out.resize_(shape), generator=generator)
        return out.requires_grad_() if requires_grad else out
    if dtype is not None:  # PyTorch is slower to read a keyword.
        options["dtype"] = dtype
    tensor = torch.empty(*size, **options)
    if tensor.is_meta:
        pass
    elif generator is None and _is_watched() and not options.get("pin_memory"):
        _eager.require_floating(tensor.dtype)
        tensor = _ops.traced_draw("normal", tensor, 0.0, 1.0)
    else:
        _eager.fill_new(tensor, generator)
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
            _eager.fill_new(tensor, generator)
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

    It needs no temporary. From the same seed, `-alpha` takes the noise back, but only to rounding,
    and in 16 bits the errors soon add up. `add_noise` leaves its inputs exactly as they are.

    >>> import torch, gpugauss.torch as gt
    >>> x = torch.zeros(5)
    >>> for alpha in 0.5, -0.5:
    ...     _ = gt.add_noise_(x, alpha, torch.Generator().manual_seed(1))
    >>> bool(x.abs().max() < 1e-6)
    True
    """
    _fill("add_noise_", _listed(tensors), (_number(alpha, "alpha"),), generator)
    return tensors


def _listed(tensors: Any) -> list[Any]:
    is_several = not isinstance(tensors, torch.Tensor) and hasattr(tensors, "__iter__")
    return list(tensors) if is_several else [tensors]


def _description(tensor: torch.Tensor) -> tuple[object, ...]:
    placements = None if type(tensor) in _eager.PLAIN else getattr(tensor, "placements", None)
    return tensor.shape, tensor.dtype, tensor.device, placements


def _require_alike(inputs: list[Any], outs: list[Any]) -> None:
    if len(inputs) != len(outs):
        raise ValueError(f"there are {len(inputs)} tensors, but out has {len(outs)}")
    for pair in zip(inputs, outs, strict=True):
        for tensor in pair:
            if not isinstance(tensor, torch.Tensor):
                raise TypeError(f"add_noise takes tensors, not {type(tensor).__name__}")
            if _has_tangent(tensor):
                raise ValueError("add_noise would lose a tangent; write x + alpha * randn_like(x)")
        given, out = map(_description, pair)
        if given != out:
            raise ValueError(
                f"a tensor's shape, dtype, device and sharding are {given}, but out's are {out}"
            )


def add_noise(
    tensors: torch.Tensor | Iterable[torch.Tensor],
    alpha: float = 1.0,
    generator: "AnyGenerator | None" = None,
    *,
    out: Tensors,
) -> Tensors:
    """Write a tensor or several, plus `alpha` times standard normals, to `out`, and return `out`.

    `tensors` stay as they are. `out` has a tensor for each of them, with the same shape, dtype and
    device, and with memory of its own. The values are those that `add_noise_` gives for the same
    `alpha` and `generator`. Autograd does not see the write.

    >>> import torch, gpugauss.torch as gt
    >>> x, trial = torch.zeros(5), torch.empty(5)
    >>> bool(gt.add_noise(x, 0.5, out=trial).all()), bool(x.any())
    (True, False)
    """
    inputs, outs, given = _listed(tensors), _listed(out), (_number(alpha, "alpha"),)
    _require_alike(inputs, outs)
    if not _is_watched():
        real = [tensor for tensor in outs if not tensor.is_meta]
        _eager.check("add_noise_", real, given, generator)
        if shares_memory(*([_shards.local(x) for x in each] for each in (inputs, real))):
            raise ValueError(
                "out shares memory with tensors, or with itself; to write in place, use add_noise_"
            )
    with torch.no_grad():
        for tensor, target in zip(inputs, outs, strict=True):
            target.copy_(tensor)
    _fill("add_noise_", outs, given, generator)
    return out
