"""What to tell a user who lacks an optional dependency."""

import importlib
from types import ModuleType

from gpugauss._util import forks

# The hint names the packages, as pyproject.toml does, and not the extra, so that the command works
# however gpugauss was installed.
REQUIREMENTS = {
    "cuda12": [
        "cupy-cuda12x>=14.3,<15",
        "nvidia-cuda-nvrtc-cu12",
        "nvidia-cuda-runtime-cu12",
        "nvidia-cublas-cu12",
    ],
    "cuda13": ["cupy-cuda13x>=14.3,<15", "cuda-toolkit[nvrtc,cudart]==13.*", "nvidia-cublas==13.*"],
    "dask": ["dask[array]>=2025.1"],
    "jax": ["jax>=0.10"],
    "numba": ["numba>=0.62"],
    "plot": ["matplotlib>=3.9"],
}


def install_hint(extra: str) -> str:
    packages = " ".join(f'"{requirement}"' for requirement in REQUIREMENTS[extra])
    return f"install the extra '{extra}' with: pip install {packages}"


def require(module: str, extra: str) -> ModuleType:
    try:
        with forks.importing(module):
            return importlib.import_module(module)
    except ImportError as error:
        cause = str(error).strip().partition("\n")[0]
        raise ImportError(f"{cause}; {install_hint(extra)}") from None
