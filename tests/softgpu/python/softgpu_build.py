"""Building the software GPU's libraries, on first use."""

import fcntl
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).parents[1]
CACHE = SOURCE.parents[1] / ".softgpu_cache"
FOLDER = CACHE / "build"


def nvidia_folder():
    """Return the folder of NVIDIA's wheels for CUDA 13."""
    return Path(importlib.util.find_spec("nvidia.cu13").submodule_search_locations[0])


def built(target, **variables):
    """Bring a target of the Makefile up to date, and return its path."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    command = ["make", "-s", f"-j{os.cpu_count()}", "-C", FOLDER, "-f", SOURCE / "Makefile", target]
    command += [f"{name}={value}" for name, value in variables.items()]
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(command, check=True, stdout=sys.__stderr__)
    return FOLDER / target
