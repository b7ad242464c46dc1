"""Feeding simulations: tensors, array parameters, batches, graphs, and draws inside a kernel."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import gpugauss
from bench import fills, peers
from bench.harness import Race, Setup, library, rng
from gpugauss import devices
from gpugauss.timing import Call

# Each thread walks an AR(1) path, so that no draw can be optimised away.
_WALK = """
extern "C" __global__ void walk({parameter}, float* out, int steps) {{
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  {start};
  {real} x = 0;
  auto use = [&]({real} z) {{ x = fma(x, ({real}).99, z); }};
  for (int k = 0; k < steps; k += {at_once}) {{ {draw}; }}
  out[i] = x;
}}"""
# For each style of drawing: the type, the samples at once, our statement and cuRAND's.
STYLES = {
    "four at once": (
        "float",
        4,
        "float z[4]; rng.normal(z); for (float v : z) use(v)",
        "float4 z = curand_normal4(&s); use(z.x); use(z.y); use(z.z); use(z.w)",
    ),
    "one at a time": ("float", 1, "use(rng.normal())", "use(curand_normal(&s))"),
    "float64": (
        "double",
        2,
        "double z[2]; rng.normal(z); for (double v : z) use(v)",
        "double2 z = curand_normal2_double(&s); use(z.x); use(z.y)",
    ),
}
_PHILOX, _FAST_PHILOX = "cuRAND Philox", "fast-math cuRAND Philox"


def walk_source(style: str, ours: bool) -> str:
    real, at_once, our_draw, their_draw = STYLES[style]
    fill = functools.partial(_WALK.format, real=real, at_once=at_once)
    if ours:
        start = "auto rng = streams[i]"
        text = fill(parameter="gpugauss::Streams streams", start=start, draw=our_draw)
        return gpugauss.device_source() + text
    start = "curandStatePhilox4_32_10_t s; curand_init(seed, i, 0, &s)"
    return "#include <curand_kernel.h>" + fill(
        parameter="long long seed", start=start, draw=their_draw
    )


def _walk(style: str, paths: int, steps: int, ours: bool, *options: str) -> Call:
    cupy = library("cupy")
    kernel = cupy.RawKernel(walk_source(style, ours), "walk", options)
    arguments = (
        rng("cuda").streams() if ours else 1,
        cupy.empty(paths, "float32"),
        np.int32(steps),
    )
    return functools.partial(kernel, (paths // 256,), (256,), arguments)


def _in_kernel(setup: Setup) -> Iterator[Race]:
    paths, theirs = setup.size(1 << 22), peers.factory(_walk)
    for style, steps, targets in (
        ("four at once", 1024, {_PHILOX: 1.5, _FAST_PHILOX: 1}),
        ("four at once", 16, {_PHILOX: 1.2}),
        ("one at a time", 1024, {_PHILOX: 2}),
        ("float64", 1024, {_PHILOX: 1.8}),
    ):
        steps = min(steps, 16) if setup.shrink else steps
        rivals = {
            _PHILOX: theirs(style, paths, steps, False),
            _FAST_PHILOX: theirs(style, paths, steps, False, "--use_fast_math"),
        }
        name = f"in a kernel, {style}, {steps} draws a thread"
        yield Race(name, "cuda", paths * steps, _walk(style, paths, steps, True), rivals, targets)


@peers.factory
def _torch_noise(device: str, count: int) -> Call:
    torch = library("torch")
    x = torch.zeros(count, device=device)
    return lambda: x.add_(torch.randn_like(x), alpha=0.1)


@peers.factory
def _torch_loop(device: str, seeds: int, count: int) -> Call:
    torch = library("torch")
    generators = [torch.Generator(device).manual_seed(seed) for seed in range(seeds)]
    return lambda: torch.stack([torch.randn(count, generator=g, device=device) for g in generators])


@peers.factory
def _torch_graph(count: int, draws: int) -> Call:
    torch = library("torch")
    x, graph = torch.empty(count, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(draws):
            x.normal_()
    return lambda: (x, graph.replay())


def _our_graph(count: int, draws: int) -> Call:
    queue = library("cupy").cuda.Stream(non_blocking=True)
    with queue:
        generator = gpugauss.default_rng(1, device="cuda", capturable=True)
        x = generator.standard_normal(count, "float32")
        queue.begin_capture()
        for _ in range(draws):
            generator.standard_normal(out=x)
        graph = queue.end_capture()
    return lambda: (x, graph.launch(queue))


def _tensor_races(device: str, counts: tuple[int, int]) -> Iterator[Race]:
    for count in counts:
        try:
            tensor: Any = library("torch").empty(count, device=device)
        except (ImportError, AssertionError):  # PyTorch is missing, or was built without CUDA.
            return
        ours = functools.partial(rng(device).standard_normal, out=tensor)
        rivals = {
            "PyTorch": peers.ready(tensor.normal_),
            fills.PLAIN: peers.ready(fills.plain(device, count)),
        }
        # As fast, within the noise between two runs of one kernel.
        targets = {fills.PLAIN: 0.98} if device == "cuda" and count == counts[-1] else {}
        yield Race("into a PyTorch tensor", device, count, ours, rivals, targets, [fills.PLAIN])


def cases(setup: Setup) -> Iterator[Race]:
    for device in setup.devices():
        count, on_gpu = fills.full_size(setup, device), device == "cuda"
        x = rng(device).standard_normal(count, "float32")
        call = functools.partial(rng(device).normal, x, 0.1, out=x)
        rivals = {"PyTorch": _torch_noise(device, count)}
        yield Race(
            "noise in place", device, count, call, rivals, {"PyTorch": 2.4} if on_gpu else {}
        )

        for columns in 1024, 1001, 3:
            table = x[: count // columns * columns].reshape(-1, columns)
            for axis, shape in ("row", (len(table), 1)), ("column", (columns,)):
                scale = rng(device).random(shape, "float32")
                call = functools.partial(rng(device).normal, 0, scale, out=table)
                name = f"a scale for each {axis}, {columns} columns"
                yield fills.beside_plain(name, device, table.size, call, 0.8)
        del x, table, scale, call
        devices.backend(device).wait()
        yield from _tensor_races(device, (1024, count))

        for seeds, size in (64, setup.size(65536)), (setup.size(10_000), 7):
            batch = gpugauss.BatchGenerator(range(seeds), device=device)
            call = functools.partial(batch.standard_normal, size, "float32")
            rivals = {"PyTorch loop": _torch_loop(device, seeds, size)}
            targets = {"PyTorch": 20.0} if on_gpu and seeds == 64 else {}
            yield Race(f"{seeds} seeds × {size}", device, seeds * size, call, rivals, targets)
    if setup.gpu:
        yield from _in_kernel(setup)
        for count in 4099, setup.size(1 << 24):
            rivals = {"PyTorch graph": _torch_graph(count, 20)}
            yield Race("a graph of 20 fills", "cuda", 20 * count, _our_graph(count, 20), rivals)
