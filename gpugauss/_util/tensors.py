"""What must hold of a PyTorch tensor before its memory is read or written.

PyTorch is never imported here: a tensor implies that it is loaded.
"""

import sys
from typing import Any


def is_tensor(array: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


def _reach(tensor: Any) -> int:
    """Return the bytes from the first element to the end of the last."""
    if tensor.is_contiguous():
        return tensor.nbytes  # type: ignore[no-any-return]
    if 0 in tensor.shape:
        return 0
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    return int(tensor.itemsize * (1 + sum((extent - 1) * stride for extent, stride in axes)))


def _has_memory(tensor: Any) -> bool:
    """A DTensor, a fake tensor or one with freed storage has a shape, and an address near 0."""
    try:
        storage = tensor.untyped_storage()
        if storage.device != tensor.device:
            return False
        start, reach = storage.data_ptr(), _reach(tensor)
    except RuntimeError:  # PyTorch knows that there is none, as under vmap.
        return False
    return not reach or (start != 0 and tensor.data_ptr() + reach <= start + storage.nbytes())


def require_plain(tensor: Any, name: str) -> None:
    """Refuse a tensor whose values are not simply those in its memory."""
    is_dense = tensor.layout == sys.modules["torch"].strided and not tensor.is_nested
    if not (is_dense and (tensor.is_cuda or tensor.is_cpu)):
        layout = "a nested one" if tensor.is_nested else tensor.layout
        raise TypeError(
            f"{name} must be a dense tensor on the CPU or a CUDA device,"
            f" not {layout} on {tensor.device}"
        )
    if tensor.is_conj() or tensor.is_neg():
        raise ValueError(f"{name} is a lazily conjugated or negated tensor; resolve it first")
    if not _has_memory(tensor):
        raise ValueError(
            f"{name} is a {type(tensor).__name__} with no memory of its own for its elements: it is"
            " fake, its storage was freed, or it wraps others (for a DTensor, pass to_local())"
        )


def require_writable(tensor: Any) -> None:
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise ValueError("out requires grad; fill it under torch.no_grad()")


def require_constant(tensor: Any, name: str) -> None:
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise ValueError(
            f"{name} requires grad, and none would reach it; write loc + scale * z in PyTorch, with"
            " z from gpugauss.torch.randn, or pass detach() if no gradient is meant"
        )


def is_plainly_writable(out: Any, device: int) -> bool:
    """Return whether `out` is a contiguous tensor on this GPU. Raise if it cannot be filled."""
    if not is_tensor(out):
        return False
    require_plain(out, "out")
    require_writable(out)
    return out.get_device() == device and out.is_contiguous()  # type: ignore[no-any-return]


def mark_written(tensor: Any) -> None:
    sys.modules["torch"].autograd.graph.increment_version(tensor)
