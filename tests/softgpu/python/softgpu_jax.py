"""Puts the software GPU under JAX, if its plugin for CUDA 13 is installed."""

import ctypes
import functools
import importlib.util
import os

from softgpu_build import built, nvidia_folder

_FLAGS = [
    "--xla_gpu_autotune_level=0",
    "--xla_gpu_enable_libnvjitlink=false",
    "--xla_gpu_experimental_disable_binary_libraries=true",
    "--xla_gpu_experimental_enable_fusion_autotuner=false",
    "--xla_gpu_experimental_multi_phase_fusion=false",  # It needs clusters of blocks.
    "--xla_gpu_experimental_vmm_disabled=true",
    "--xla_gpu_force_compilation_parallelism=1",
]


def _has_plugin():
    return importlib.util.find_spec("jax_cuda13_plugin") is not None


@functools.cache
def prepare():
    if not _has_plugin():
        return
    os.environ["CUDA_ROOT"] = str(built("xla/toolkit", NVVM=nvidia_folder() / "nvvm"))
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    os.environ["XLA_FLAGS"] = " ".join([*_FLAGS, os.environ.get("XLA_FLAGS", "")])
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    for name in "libcudart.so.13", "libnvidia-ml.so.1":
        ctypes.CDLL(built(f"xla/{name}"), ctypes.RTLD_GLOBAL)


def show_gpu(hardware_utils):
    """JAX looks for /dev/nvidia0 before it tries its plugin."""
    if _has_plugin():
        hardware_utils.has_visible_nvidia_gpu = lambda: True
