"""gpugauss bench"""

import functools
from collections.abc import Callable
from typing import Annotated

import typer

import gpugauss
from gpugauss._cli import options, timing


def bench(
    size: Annotated[str, typer.Option(metavar="N", help="Samples per call on the CPU.")] = "2^24",
    gpu_size: Annotated[
        str, typer.Option(metavar="N", help="Samples per call on the GPU.")
    ] = "2^28",
    device: options.Device = "auto",
) -> None:
    """Time standard_normal on the GPU, on both CPU paths and in NumPy, side by side."""
    import numpy as np
    from rich.console import Console
    from rich.table import Table

    from gpugauss._backends import devices
    from gpugauss._backends.cpu.backend import CPU, CpuBackend, compiled_engine
    from gpugauss._backends.cpu.numpy_engine import NumpyEngine
    from gpugauss._backends.protocol import Backend
    from gpugauss._util import threads

    on_cpu, on_gpu = options.count(size, "--size"), options.count(gpu_size, "--gpu-size")
    if not (on_cpu and on_gpu):
        raise ValueError("--size and --gpu-size must be at least 1")
    backend = devices.backend(device)
    contenders: list[tuple[str, Callable[..., object], int, Backend]] = [
        ("NumPy", np.random.default_rng(1).standard_normal, on_cpu, CPU),
    ]
    for engine in NumpyEngine(), compiled_engine():
        if not isinstance(engine, str):
            rng = gpugauss.default_rng(1, device="cpu")
            rng._drawer.backend = CpuBackend(engine)
            contenders.append((f"gpugauss cpu, {engine.name}", rng.standard_normal, on_cpu, CPU))
    if backend is not CPU:
        draw = gpugauss.default_rng(1, device=backend.name).standard_normal
        contenders.append((f"gpugauss {backend.name}", draw, on_gpu, backend))

    table = Table("Sampler", "dtype", box=None)
    for heading in "Samples per call", "Million per second", "× NumPy":
        table.add_column(heading, justify="right")
    for dtype in "float32", "float64":
        rates = []
        for name, sampler, samples, owner in contenders:
            call = functools.partial(sampler, samples, dtype)
            rates.append(samples / timing.burst(call, owner.wait, 0))
            speed = f"{rates[-1] / 1e6:,.0f}", f"{rates[-1] / rates[0]:,.1f}"
            table.add_row(name, dtype, f"{samples:,}", *speed)
    Console().print(table)
    print(f"On the CPU, gpugauss used {threads.cores()} of the cores, and NumPy used one.")
    if isinstance(why := compiled_engine(), str):
        print(f"The compiled CPU path is left out: {why}")
    if backend is CPU and device == "auto":
        print("No GPU is in use; `gpugauss info` says why.")
