"""gpugauss.torch, beside PyTorch's own samplers."""

import functools
import timeit
from collections.abc import Iterator
from typing import Any

from bench import fills, peers
from bench.harness import MEMSET, Limit, Race, Setup
from bench.installed import Absent, library, torch_on

CORE = "the core fill"


def _pytorchs_loop(torch: Any, tensors: list[Any]) -> None:
    with torch.no_grad():
        for tensor in tensors:
            tensor.add_(torch.randn_like(tensor), alpha=0.1)


def _extra_microseconds(torch: Any, gt: Any) -> float:
    x = torch.ones(3)

    def best() -> float:
        return min(timeit.repeat(lambda: x + x, number=1000, repeat=20)) * 1e3

    with gt.override():
        within = best()
    return within - best()


def _races(setup: Setup, device: str, torch: Any, gt: Any) -> Iterator[Race]:
    count, on_gpu = fills.full_size(setup, device), device == "cuda"
    for size, least in (count, 2 if on_gpu else 4), (1024, 0.5):
        rivals, targets = (
            {"PyTorch": peers.torch_randn(device, size, "float32")},
            {"PyTorch": least},
        )
        if size > 1024:
            rivals[CORE] = peers.ready(fills.plain(device, size))
            rivals |= {MEMSET: peers.memset(4 * size)} if on_gpu else {}
            targets[CORE] = 0.95
        ours = functools.partial(gt.randn, size, device=device)
        yield Race("gt.randn", device, size, ours, rivals, targets, [CORE, MEMSET])

    layer = torch.nn.TransformerEncoderLayer(64, 4, 256, device=device)
    model = torch.nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)
    for name, tensors, least in (
        ("a small Transformer's 144 tensors", list(model.parameters()), 1.0),
        ("one tensor", [torch.zeros(count, device=device)], 2.4),
    ):
        ours = functools.partial(gt.add_noise_, tensors, 0.1)
        rivals = {"PyTorch": peers.ready(functools.partial(_pytorchs_loop, torch, tensors))}
        size = sum(tensor.numel() for tensor in tensors)
        yield Race(f"gt.add_noise_, {name}", device, size, ours, rivals, {"PyTorch": least})


def cases(setup: Setup) -> Iterator[Race | Limit]:
    for device in setup.devices():
        try:
            torch, gt = torch_on(device), library("gpugauss.torch")
        except Absent:
            continue
        yield from _races(setup, device, torch, gt)
        if device == "cpu":
            measure = functools.partial(_extra_microseconds, torch, gt)
            yield Limit("another operator under override(), extra", device, measure, 3, "µs")
