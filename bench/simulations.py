"""Feeding simulations: tensors, array parameters, batches and graphs."""

import functools
from collections.abc import Iterator
from typing import Any

import gpugauss
from bench import fills, peers
from bench.harness import Race, Setup, rng
from bench.installed import Absent, library, torch_on
from gpugauss._backends import devices
from gpugauss._cli.timing import Call


@peers.factory
def _torch_noise(device: str, count: int, dtype: str = "float32") -> Call:
    torch = torch_on(device)
    x = torch.zeros(count, dtype=getattr(torch, dtype), device=device)
    noise = torch.empty_like(x)
    return lambda: x.add_(noise.normal_(), alpha=0.1)


@peers.factory
def _torch_loop(device: str, seeds: int, count: int) -> Call:
    torch = torch_on(device)
    generators = [torch.Generator(device).manual_seed(seed) for seed in range(seeds)]
    return lambda: torch.stack([torch.randn(count, generator=g, device=device) for g in generators])


@peers.factory
def _torch_graph(count: int, draws: int) -> Call:
    torch = torch_on("cuda")
    x, graph = torch.empty(count, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(draws):
            x.normal_()
    return lambda: (x, graph.replay())


def _our_graph(count: int, draws: int) -> Call:
    stream = library("cupy").cuda.Stream(non_blocking=True)
    with stream:
        generator = gpugauss.default_rng(1, device="cuda", capturable=True)
        x = generator.standard_normal(count, "float32")
        stream.begin_capture()
        for _ in range(draws):
            generator.standard_normal(out=x)
        graph = stream.end_capture()
    return lambda: (x, graph.launch(stream))


def _tensor_races(device: str, counts: tuple[int, int]) -> Iterator[Race]:
    for count in counts:
        try:
            tensor: Any = torch_on(device).empty(count, device=device)
        except Absent:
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
        yield Race("noise in place", device, count, call, rivals, {"PyTorch": 2.4 if on_gpu else 4})
        halves = rng(device).standard_normal(count, "bfloat16")
        call = functools.partial(rng(device).normal, halves, 0.1, out=halves)
        rivals = {"PyTorch": _torch_noise(device, count, "bfloat16")}
        yield Race("noise in place, bfloat16", device, count, call, rivals)

        for columns in 1024, 1001, 3:
            table = x[: count // columns * columns].reshape(-1, columns)
            for axis, shape in ("row", (len(table), 1)), ("column", (columns,)):
                scale = rng(device).random(shape, "float32")
                call = functools.partial(rng(device).normal, 0, scale, out=table)
                name = f"a scale for each {axis}, {columns} columns"
                yield fills.beside_plain(name, device, table.size, call, 0.8, 0.7)
        del x, halves, table, scale, call
        devices.backend(device).wait()
        yield from _tensor_races(device, (1024, count))

        for seeds, size in (64, setup.size(65536)), (setup.size(10_000), 7):
            batch = gpugauss.BatchGenerator(range(seeds), device=device)
            call = functools.partial(batch.standard_normal, size, "float32")
            rivals = {"PyTorch loop": _torch_loop(device, seeds, size)}
            targets = {"PyTorch": 20.0} if on_gpu and seeds == 64 else {}
            yield Race(f"{seeds} seeds × {size}", device, seeds * size, call, rivals, targets)
    if setup.gpu:
        for count in 4099, setup.size(1 << 24):
            rivals = {"PyTorch graph": _torch_graph(count, 20)}
            yield Race("a graph of 20 fills", "cuda", 20 * count, _our_graph(count, 20), rivals)
        count = fills.full_size(setup, "cuda")
        yield fills.beside_plain("a large captured fill", "cuda", count, _our_graph(count, 1), 0.95)
