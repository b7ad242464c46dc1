"""Which GPU the user has selected, and selecting another for the length of a call.

`runtime` is CuPy's module for CUDA's runtime.
"""

import functools
import sys
from typing import Any

from gpugauss._backends.cuda import driver
from gpugauss._util.libraries import loaded


@functools.cache
def _count_jax_gpus() -> int:
    return sum(device.platform == "gpu" for device in sys.modules["jax"].local_devices())


def _jax_has_several_gpus() -> bool:
    """JAX imports its plugin when it starts. Asking about devices before that would start it."""
    modules = sys.modules
    has_started = "jax_plugins.xla_cuda13" in modules or "jax_plugins.xla_cuda12" in modules
    return has_started and _count_jax_gpus() > 1


def _torch_on_cuda() -> Any:
    torch = loaded("torch")
    return torch if torch and torch.cuda.is_initialized() else None


def default_device(runtime: Any) -> int:
    """Return the current device. If it is only the one that XLA used last, first undo that.

    XLA switches devices through the driver, and does not switch back. With no current context, the
    runtimes of CuPy and of PyTorch each report the device that they selected last.
    """
    current: int = runtime.getDevice()
    if _jax_has_several_gpus():
        driver.set_context(None)
        in_torch = torch.cuda.current_device() if (torch := _torch_on_cuda()) else None
        if current != in_torch:
            current = runtime.getDevice() or in_torch or 0
        runtime.setDevice(current)
    return current


class Entered:
    """Selects a device and the relaxed capture mode, which protects other streams' captures."""

    def __init__(self, runtime: Any, index: int) -> None:
        self._runtime, self._index = runtime, index
        self._mode = driver.relaxed_cell()

    def __enter__(self) -> None:
        # Going back to the device that XLA left would make it look like CuPy's own choice. But the
        # current device may be PyTorch's, and then it must come back.
        self._outer = (
            self._runtime.getDevice() if _torch_on_cuda() else default_device(self._runtime)
        )
        if self._outer != self._index:
            self._runtime.setDevice(self._index)
        driver.mode_exchanger()(self._mode)

    def __exit__(self, *_: object) -> None:
        driver.mode_exchanger()(self._mode)
        # A thread starts on device 0. If nothing has used that, going back would make a context.
        if self._outer != self._index and driver.has_context(self._outer):
            self._runtime.setDevice(self._outer)
