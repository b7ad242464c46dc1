"""Checks on a PyTorch tensor before its memory is read or written.

This module never imports PyTorch: if there is a tensor, PyTorch is already loaded.
"""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

from gpugauss._util.libraries import loaded

SAME_NOISE = (
    "vmap would give each element the same noise; draw it outside vmap, and outside the functions"
    " that use it, such as jacfwd and hessian"
)


def is_tensor(array: object) -> bool:
    torch = loaded("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def _byte_span(tensor: Any) -> int:
    """Return the bytes from the first element to the end of the last."""
    if tensor.is_contiguous():  # An empty tensor counts as contiguous.
        return int(tensor.nbytes)
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    return int(tensor.itemsize * (1 + sum((extent - 1) * stride for extent, stride in axes)))


def shares_memory(inputs: list[Any], outs: list[Any]) -> bool:
    """Return whether the address range of an output overlaps an input or another output."""
    ranges = sorted(
        (tensor.get_device(), tensor.data_ptr(), _byte_span(tensor), is_out)
        for is_out, tensors in enumerate((inputs, outs))
        for tensor in tensors
        if tensor.numel() and not tensor.is_meta
    )
    ends: dict[tuple[int, int], int] = {}  # the highest end so far, by (device, is_out)
    for device, start, reach, is_out in ranges:
        if start < ends.get((device, 1), 0) or (is_out and start < ends.get((device, 0), 0)):
            return True
        ends[device, is_out] = max(start + reach, ends.get((device, is_out), 0))
    return False


def require_plain(tensor: Any, name: str) -> bool:
    """Raise unless a tensor's values are exactly those in its memory.

    Return whether it is contiguous.
    """
    torch = sys.modules["torch"]
    is_strided = tensor.layout is torch.strided and not tensor.is_nested
    if not (is_strided and (tensor.is_cpu or tensor.is_cuda)):
        layout = "a nested one" if tensor.is_nested else tensor.layout
        raise TypeError(
            f"{name} must be a dense tensor on the CPU or a CUDA device,"
            f" not {layout} on {tensor.device}"
        )
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError(
            f"{name} is a lazily conjugated or negated tensor; resolve it first, with"
            " resolve_conj() or resolve_neg()"
        )
    is_contiguous: bool = tensor.is_contiguous()
    reach = tensor.nbytes if is_contiguous else _byte_span(tensor)
    try:  # A DTensor, a fake tensor or one with freed storage has a shape, and an address near 0.
        storage = tensor.untyped_storage()
        has_memory = type(tensor) is torch.Tensor or storage.device == tensor.device
        start = has_memory and storage.data_ptr()
    except RuntimeError:  # PyTorch raises if there is no storage, as under vmap.
        has_memory = False
    if has_memory and reach:
        has_memory = start != 0 and tensor.data_ptr() + reach <= start + storage.nbytes()
    if not has_memory:
        raise ValueError(
            f"{name} is a {type(tensor).__name__} with no memory of its own for its elements: it is"
            " fake or inside a torch.func transform such as vmap, its storage was freed, or it"
            " wraps others (for a DTensor, pass to_local())"
        )
    return is_contiguous


def is_dense(out: Any, device: int) -> bool:
    """Return whether a tensor is contiguous, aligned and on this device.

    Raise if it fails `require_plain`.
    """
    if not require_plain(out, "out") or out.get_device() != device:
        return False
    return device < 0 or not out.data_ptr() % out.itemsize  # The CPU's loops need no alignment.


@functools.cache
def _private_query(path: str) -> Callable[[], Any]:
    """Return a function of torch._C. One that PyTorch has dropped answers with nothing."""
    try:
        query: Callable[[], Any] = operator.attrgetter(path)(sys.modules["torch"]._C)
    except AttributeError:
        return tuple
    return query


@functools.cache
def _tracer_queries() -> list[Callable[[], Any]]:
    names = "_is_tracing", "_len_torch_dispatch_stack", "_len_torch_function_stack"
    return [_private_query(name) for name in (*names, "_are_functorch_transforms_active")]


def refuse_tracing() -> None:
    """Raise RuntimeError where PyTorch would use one draw many times, or record an empty tensor."""
    is_tracing, dispatch_modes, function_modes, is_transformed = _tracer_queries()
    if is_tracing():
        raise RuntimeError(
            "torch.jit.trace cannot record these draws; draw outside the traced function, or use"
            " torch.export with the functions of gpugauss.torch"
        )
    if dispatch_modes() or function_modes():
        tracers = loaded("torch.fx.experimental.proxy_tensor")
        if tracers and tracers.get_proxy_mode():
            raise RuntimeError(
                "make_fx and torch.export cannot record this draw; call the functions of"
                " gpugauss.torch with no generator, or draw outside the traced function"
            )
    if is_transformed():
        refuse_vmap()


def refuse_vmap() -> None:
    levels = _private_query("_functorch.get_interpreter_stack")() or ()
    if any(level.key().name == "Vmap" for level in levels):
        raise RuntimeError(SAME_NOISE)


def has_tangent(value: object) -> bool:
    """Return whether this is a dual tensor of forward-mode differentiation."""
    forward = sys.modules["torch"].autograd.forward_ad
    if forward._current_level < 0 or not is_tensor(value):
        return False
    # In an overridden sampler's kernel, autograd has already dealt with tangents, and hides them.
    core = sys.modules["torch"]._C
    if core._dispatch_tls_is_dispatch_key_excluded(core.DispatchKey.AutogradFunctionality):
        return False
    return forward.unpack_dual(value).tangent is not None


def require_writable(tensor: Any) -> None:
    refuse_tracing()
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError("out requires grad; fill it under torch.no_grad()")
    # Testing the level first saves a function call.
    if torch.autograd.forward_ad._current_level >= 0 and has_tangent(tensor):
        raise ValueError("out is a dual tensor, and would keep its old tangent; fill a new tensor")


def require_constant(tensor: Any, name: str) -> None:
    refuse_tracing()
    if has_tangent(tensor):
        raise ValueError(
            f"{name} is a dual tensor, and its tangent would be lost; write loc + scale * z in"
            " PyTorch, with z from gpugauss.torch.randn, or pass detach() to drop the tangent"
        )
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise ValueError(
            f"{name} requires grad, but no gradient would reach it; write loc + scale * z in"
            " PyTorch, with z from gpugauss.torch.randn, or pass detach() to drop the gradient"
        )


def mark_written(tensor: Any) -> None:
    sys.modules["torch"].autograd.graph.increment_version(tensor)
