"""The public functions. Each fills tensors directly, or calls a custom operator when traced."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import torch

from gpugauss._util.docstrings import documented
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


def _is_intercepted() -> bool:
    """Return whether a compiler, a tracer or a mode needs to see each operator."""
    if _is_compiling() or dispatch_modes() or is_transformed() or is_jit_tracing():
        return True
    # `make_fx(pre_dispatch=True)` keeps its mode on a stack of its own, beside a function mode.
    return bool(function_modes() and torch.fx.experimental.proxy_tensor.get_proxy_mode())


def _has_tangent(value: object) -> bool:
    """Like `tensors.has_tangent`, but without `sys.modules`, which torch.compile cannot trace."""
    is_possible = forward_ad._current_level >= 0 and isinstance(value, torch.Tensor)
    return is_possible and forward_ad.unpack_dual(value).tangent is not None


def _number(value: Any, name: str) -> float:
    if isinstance(value, (float, int)):
        return value
    if getattr(value, "requires_grad", False) and torch.is_grad_enabled():
        raise ValueError(
            f"{name} requires grad, but no gradient would reach it; write mean + std * randn()"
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
        return  # As in PyTorch, meta tensors do not advance the generator.
    if (
        generator is not None
        or (is_plain and not _is_intercepted())
        or any(map(_shards.is_sharded, real))
    ):
        _eager.fill(name, real, given, generator)
        return
    key = _ops.next_key(real[0]) if real else _ops.key()
    with torch.no_grad():  # Not detach(): Inductor would treat a detached view as a whole tensor.
        getattr(_ops, name)(real if name == "add_noise_" else real[0], key, *given)


@documented
def randn(
    *size: int | Sequence[int],
    generator: "AnyGenerator | None" = None,
    out: torch.Tensor | None = None,
    dtype: torch.dtype | None = None,
    requires_grad: bool = False,
    **options: Any,
) -> torch.Tensor:
    """Return a tensor of standard normal samples, like `torch.randn`.

    Parameters
    ----------
    *size : ints, or one sequence of ints
        The shape of the result.
    {generator}
    out : torch.Tensor, optional
        A tensor to resize, fill and return.
    dtype : torch.dtype, optional
        float64, float32, float16, bfloat16 or a complex dtype. The default is the dtype of `out`,
        or else PyTorch's default dtype.
    {requires_grad}
    **options : dict, optional
        Other keyword arguments of `torch.empty`, such as `device` and `pin_memory`.

    Returns
    -------
    samples : torch.Tensor
        The samples, which are the same on every device, to rounding.

    Raises
    ------
    ValueError
        If there are several generators, and their number is not the length of the first axis.
        Also if `out` is not on `device`.
    {torch_errors}

    Examples
    --------
    >>> import torch, gpugauss.torch as gt
    >>> _ = torch.manual_seed(0)
    >>> gt.randn(2, 3)
    tensor([[ 0.8328, -0.1237,  0.0740],
            [ 0.2178, -0.2782, -0.4648]])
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
    if dtype is not None:  # Passing dtype=None would make torch.empty slower.
        options["dtype"] = dtype
    tensor = torch.empty(*size, **options)
    if tensor.is_meta:
        pass
    elif generator is None and _is_intercepted() and not options.get("pin_memory"):
        _eager.require_floating(tensor.dtype)
        tensor = _ops.traced_draw("normal", tensor, 0.0, 1.0)
    else:
        _eager.fill_new(tensor, generator)
    return tensor.requires_grad_() if requires_grad else tensor


@documented
def randn_like(
    input: torch.Tensor,
    *,
    generator: "AnyGenerator | None" = None,
    requires_grad: bool = False,
    **options: Any,
) -> torch.Tensor:
    """Return standard normal samples in a tensor like `input`, as `torch.randn_like` does.

    The values are those of `randn` for the same shape and dtype, whatever the strides of `input`.

    Parameters
    ----------
    input : torch.Tensor
        The tensor whose shape, dtype, device and memory layout the result takes.
    {generator}
    {requires_grad}
    **options : dict, optional
        Other keyword arguments of `torch.empty_like`, such as `dtype` and `device`.

    Returns
    -------
    samples : torch.Tensor
        A new tensor.

    Raises
    ------
    ValueError
        If there are several generators, and their number is not the length of the first axis.
    {torch_errors}

    Examples
    --------
    >>> import torch, gpugauss.torch as gt
    >>> _ = torch.manual_seed(0)
    >>> gt.randn_like(torch.zeros(2, 3))
    tensor([[ 0.8328, -0.1237,  0.0740],
            [ 0.2178, -0.2782, -0.4648]])
    """
    tensor = torch.empty_like(input, **options)
    if type(tensor) is torch.Tensor and tensor.is_contiguous() and not options.get("pin_memory"):
        if generator is None and _is_intercepted():
            tensor = randn(tensor.shape, dtype=tensor.dtype, device=tensor.device)
        elif not tensor.is_meta:
            _eager.fill_new(tensor, generator)
    else:
        normal_(tensor, generator=generator)
    return tensor.requires_grad_() if requires_grad else tensor


@documented
def normal_(
    tensor: torch.Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    generator: "AnyGenerator | None" = None,
) -> torch.Tensor:
    """Fill a tensor with normal samples, like `torch.nn.init.normal_`.

    Autograd does not record the write. If you need gradients for the mean or the standard
    deviation, write `mean + std * randn(...)` instead.

    Parameters
    ----------
    {tensor}
    {mean_std}
    {generator}

    Returns
    -------
    tensor : torch.Tensor
        The same tensor.

    Raises
    ------
    ValueError
        If `std` is negative or NaN, or `mean` or `std` requires grad or is too large for the dtype.
    {torch_errors}

    Examples
    --------
    >>> import torch, gpugauss.torch as gt
    >>> _ = torch.manual_seed(0)
    >>> gt.normal_(torch.empty(3), mean=10, std=2)
    tensor([11.6657,  9.7527, 10.1479])
    """
    _fill("normal_", [tensor], (_number(mean, "mean"), _number(std, "std")), generator)
    return tensor


@documented
def trunc_normal_(
    tensor: torch.Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: "AnyGenerator | None" = None,
) -> torch.Tensor:
    """Fill a tensor with truncated normal samples, like `torch.nn.init.trunc_normal_`.

    Autograd does not record the write. The tensor must not be complex.

    Parameters
    ----------
    {tensor}
    {mean_std}
    a, b : float, optional
        The lower and upper bounds, in the units of the samples and not in standard deviations. The
        defaults are -2 and 2.
    {generator}

    Returns
    -------
    tensor : torch.Tensor
        The same tensor.

    Raises
    ------
    ValueError
        If `a` is not below `b`, no value of the dtype lies between them, `std` is negative, `mean`
        or `std` is not finite, or a parameter requires grad.
    {torch_errors}

    Examples
    --------
    >>> import torch, gpugauss.torch as gt
    >>> _ = torch.manual_seed(0)
    >>> gt.trunc_normal_(torch.empty(3), std=0.02, a=-0.04, b=0.04)
    tensor([0.0101, 0.0334, 0.0205])
    """
    given = _number(mean, "mean"), _number(std, "std"), _number(a, "a"), _number(b, "b")
    _fill("trunc_normal_", [tensor], given, generator)
    return tensor


@documented
def add_noise_(
    tensors: Tensors, alpha: float = 1.0, generator: "AnyGenerator | None" = None
) -> Tensors:
    """Add `alpha` times standard normal noise to one or more tensors, in place.

    It needs no temporary tensor, and autograd does not record the write.

    Parameters
    ----------
    tensors : torch.Tensor or iterable of torch.Tensor
        The tensors to change. Each gets different noise.
    {alpha}
    {generator}

    Returns
    -------
    tensors : torch.Tensor or iterable of torch.Tensor
        The same object.

    Raises
    ------
    ValueError
        If `alpha` is not finite, is too large for the dtype or requires grad.
    {torch_errors}

    Notes
    -----
    A second call with the same seed and `-alpha` removes the noise only approximately, because each
    sum is rounded. In float16 and bfloat16 these errors soon add up. To keep the original values,
    use `add_noise`.

    Examples
    --------
    >>> import torch, gpugauss.torch as gt
    >>> _ = torch.manual_seed(0)
    >>> gt.add_noise_(torch.tensor([10.0, 20.0, 30.0]), alpha=0.1)
    tensor([10.0833, 19.9876, 30.0074])
    """
    _fill("add_noise_", _listed(tensors), (_number(alpha, "alpha"),), generator)
    return tensors


def _listed(tensors: Any) -> list[Any]:
    is_several = not isinstance(tensors, torch.Tensor) and hasattr(tensors, "__iter__")
    return list(tensors) if is_several else [tensors]


def _description(tensor: torch.Tensor) -> tuple[object, ...]:
    placements = None if type(tensor) in _eager.PLAIN else getattr(tensor, "placements", None)
    return tensor.shape, tensor.dtype, tensor.device, placements


def _require_matching(inputs: list[Any], outs: list[Any]) -> None:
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


@documented
def add_noise(
    tensors: torch.Tensor | Iterable[torch.Tensor],
    alpha: float = 1.0,
    generator: "AnyGenerator | None" = None,
    *,
    out: Tensors,
) -> Tensors:
    """Write one or more tensors, plus `alpha` times standard normal noise, to `out`.

    The values are those that `add_noise_` would give, but `tensors` are not changed. Autograd does
    not record the write.

    Parameters
    ----------
    tensors : torch.Tensor or iterable of torch.Tensor
        The tensors to read.
    {alpha}
    {generator}
    out : torch.Tensor or iterable of torch.Tensor
        One tensor for each of `tensors`, with the same shape, dtype and device. They must not share
        memory with `tensors` or with each other.

    Returns
    -------
    out : torch.Tensor or iterable of torch.Tensor
        The object that was passed as `out`.

    Raises
    ------
    ValueError
        If `out` does not match `tensors` or shares memory with them, or `alpha` is not finite, is
        too large for the dtype or requires grad.
    {torch_errors}

    Examples
    --------
    >>> import torch, gpugauss.torch as gt
    >>> _ = torch.manual_seed(0)
    >>> x, trial = torch.tensor([10.0, 20.0, 30.0]), torch.empty(3)
    >>> gt.add_noise(x, alpha=0.1, out=trial)
    tensor([10.0833, 19.9876, 30.0074])
    >>> x
    tensor([10., 20., 30.])
    """
    inputs, outs, given = _listed(tensors), _listed(out), (_number(alpha, "alpha"),)
    _require_matching(inputs, outs)
    if not _is_intercepted():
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
