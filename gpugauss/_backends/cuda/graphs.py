"""Detecting a CUDA graph capture, so that a call can raise without invalidating it."""

import sys

from gpugauss._util.libraries import loaded

OUTSIDE = "it would run on a stream outside the graph, once and not on each replay"


class CaptureError(RuntimeError):
    def __str__(self) -> str:
        return f"this call is refused during CUDA graph capture: {self.args[0]}"


def torch_is_capturing() -> bool:
    """Ask PyTorch, because under torch.cuda.graph CuPy's current stream reports no capture."""
    torch = loaded("torch")
    return (
        torch is not None
        and torch.cuda.is_initialized()
        and torch.cuda.is_current_stream_capturing()
    )


def torch_stream(device: int) -> int:
    """Return PyTorch's current stream, as Triton does. The public call takes 4 µs."""
    return sys.modules["torch"]._C._cuda_getCurrentRawStream(device)  # type: ignore[no-any-return]
