"""Finding the peers. One that is not here is left out; one that is here and fails is an error."""

import ctypes
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any


class Absent(Exception):
    """A peer is not installed for this device, or does not offer this job."""


def library(name: str) -> Any:
    package = name.partition(".")[0]
    if importlib.util.find_spec(package) is None:
        raise Absent(f"{package} is not installed")
    return importlib.import_module(name)


def torch_on(device: str) -> Any:
    torch = library("torch")
    if device != "cpu" and torch.version.cuda is None:
        raise Absent("this PyTorch was built without CUDA")
    return torch


def jax_on(device: str) -> tuple[Any, Any]:
    """Return JAX and its first device of this kind."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # It would take 75% of the GPU.
    jax = library("jax")
    if device != "cpu" and importlib.util.find_spec("jax_plugins") is None:
        raise Absent("this JAX has no CUDA plugin")
    jax.config.update("jax_enable_x64", True)
    return jax, jax.devices(device.partition(":")[0])[0]


def require_curand() -> None:
    """CuPy's samplers and cuRAND's host API need the library, which CuPy does not bring."""
    if "softgpu_hook" in sys.modules:
        raise Absent("cuRAND's library does not run on the software GPU")
    pathfinder = library("cuda.pathfinder")
    try:
        pathfinder.load_nvidia_dynamic_lib("curand")
    except pathfinder.DynamicLibNotFoundError:
        raise Absent("cuRAND is not installed; the extra 'bench' has it") from None


def set_curand_dimensions(generator: int, count: int) -> None:
    """CuPy does not offer this call."""
    path = library("cuda.pathfinder").load_nvidia_dynamic_lib("curand").abs_path
    call = ctypes.CDLL(path).curandSetQuasiRandomGeneratorDimensions
    if status := call(ctypes.c_void_p(generator), count):
        raise RuntimeError(f"cuRAND refused {count} dimensions, with status {status}")


def cupy_random() -> Any:
    require_curand()
    return library("cupy").random


def curand_options() -> tuple[str, ...]:
    """Return what NVRTC needs to find cuRAND's headers. CuPy does not add their folder."""
    folder = library("cuda.pathfinder").find_nvidia_header_directory("curand")
    if folder is None:
        raise Absent("cuRAND's headers are not installed; the extra 'bench' has them")
    return (f"-I{folder}",)


def curanddx_options() -> tuple[str, ...]:
    for root in library("nvidia").__path__:
        if (header := Path(root, "mathdx", "include", "curanddx.hpp")).exists():
            return (*curand_options(), f"-I{header.parent}")
    raise Absent("cuRANDDx is not installed; the extra 'bench' has it")
