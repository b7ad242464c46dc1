"""gpugauss info"""

import os
import platform

import gpugauss


def facts() -> dict[str, str]:
    import importlib.metadata

    from gpugauss._backends.cpu.backend import CPU, compiled_engine
    from gpugauss._backends.cuda import detect
    from gpugauss._sequence import state
    from gpugauss._util import threads

    found = {
        "gpugauss": f"{gpugauss.__version__} (stream version {state.VERSION})",
        "Python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in ("NumPy", "SciPy", "ml_dtypes")},
        "CPU threads": str(threads.cores()),
        "CPU path": CPU.engine.name,
    }
    if CPU.engine.name == "numba":
        found["Numba"] = importlib.metadata.version("numba")
    else:
        found["no Numba because"] = (
            "GPUGAUSS_CPU is numpy" if os.environ.get("GPUGAUSS_CPU") else str(compiled_engine())
        )
    if driver := detect.driver_version():
        found["driver"] = "CUDA {}.{}".format(*driver)
    try:
        backend = detect.open_backend(None)
    except detect.NoGpuError as error:
        return found | {"device": "cpu", "no GPU because": str(error)}
    return found | {"device": backend.name} | backend.gpu.describe()


def info() -> None:
    """Show the versions and the device in use. If no GPU is used, say why."""
    for name, value in facts().items():
        print(f"{name:20}{value}")
