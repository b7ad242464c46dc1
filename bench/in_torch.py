"""gpugauss.torch, beside PyTorch's own samplers."""

import contextlib
import functools
import multiprocessing
import timeit
from collections.abc import Callable, Iterator
from typing import Any

from bench import fills, peers
from bench.harness import MEMSET, Limit, Race, Setup
from bench.installed import Absent, library, torch_on

CORE = "the core fill"
AT_A_MILLION = {"rand": 1 / 2, "dropout": 1 / 2, "trunc_normal_": 1 / 16}  # of PyTorch's time


def _pytorchs_loop(torch: Any, tensors: list[Any], buffers: list[Any]) -> None:
    with torch.no_grad():
        for tensor, noise in zip(tensors, buffers, strict=True):
            tensor.add_(noise.normal_(), alpha=0.1)


def _pytorchs_copies(torch: Any, tensors: list[Any], outs: list[Any]) -> None:
    with torch.no_grad():
        for tensor, out in zip(tensors, outs, strict=True):
            torch.add(tensor, out.normal_(), alpha=0.1, out=out)


def _extra_microseconds(torch: Any, gt: Any) -> float:
    x = torch.ones(3)

    def best() -> float:
        return min(timeit.repeat(lambda: x + x, number=1000, repeat=20)) * 1e3

    with gt.override():
        within = best()
    return within - best()


def _samplers(torch: Any, size: int) -> dict[str, Callable[[], object]]:
    out, p = torch.zeros(size), torch.linspace(0.05, 0.95, size)
    integers = out.long()
    return {
        "randn": lambda: torch.randn(size),
        "rand": lambda: torch.rand(size),
        "uniform_": lambda: out.uniform_(-1, 1),
        "randint": lambda: torch.randint(1000, (size,)),
        "random_": lambda: integers.random_(),
        "bernoulli_": lambda: out.bernoulli_(0.3),
        "bernoulli of a tensor": lambda: torch.bernoulli(p),
        "dropout": lambda: torch.nn.functional.dropout(p, 0.1),
        "randperm": lambda: torch.randperm(size),
        "multinomial, 1 of n": lambda: torch.multinomial(p, 1),
        "multinomial, 100 of n": lambda: torch.multinomial(p, 100),
        "multinomial, n with replacement": lambda: torch.multinomial(p, size, True),
        "exponential_": lambda: out.exponential_(),
        "log_normal_": lambda: out.log_normal_(),
        "trunc_normal_": lambda: torch.nn.init.trunc_normal_(out, std=0.02, a=-0.04, b=0.04),
    }


def _serve(requests: Any) -> None:
    """Time PyTorch's own samplers, in a process in which no override has replaced a kernel."""
    torch = library("torch")
    for name, size in iter(requests.recv, None):
        requests.send(_best_seconds(_samplers(torch, size)[name], size))


def _best_seconds(call: Callable[[], object], size: int) -> float:
    calls = min(max(200_000 // size, 1), 5000)
    return min(timeit.repeat(call, number=calls, repeat=3)) / calls


def _share_of_pytorchs_time(
    peer: Any, torch: Any, context: Callable[[], Any], name: str, size: int, rounds: int
) -> float:
    call, ours, theirs = _samplers(torch, size)[name], [], []
    for _ in range(rounds):
        peer.send((name, size))
        theirs.append(peer.recv())
        with context():
            ours.append(_best_seconds(call, size))
    return float(min(ours) / min(theirs))


def _overridden(setup: Setup, torch: Any, gt: Any) -> Iterator[Limit]:
    context = multiprocessing.get_context("spawn")
    peer, its_end = context.Pipe()
    context.Process(target=_serve, args=(its_end,), daemon=True).start()
    its_end.close()
    share = functools.partial(_share_of_pytorchs_time, peer, torch)
    rounds = 1 if setup.shrink else 9
    for name in _samplers(torch, 1):
        for full in 10**4, 10**6:
            size = setup.size(full)
            most = AT_A_MILLION.get(name, 1) if full == 10**6 else 1
            measure = functools.partial(share, gt.override, name, size, rounds)
            yield Limit(f"override(): {name}, {size:,}", "cpu", measure, most, "× PyTorch's time")

    def afterwards() -> float:
        with gt.override():
            pass
        return share(contextlib.nullcontext, "rand", 1, rounds)

    yield Limit("after override(): rand, 1", "cpu", afterwards, 3, "× PyTorch's time")
    peer.send(None)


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
        outs = [torch.empty_like(tensor) for tensor in tensors]
        ours = functools.partial(gt.add_noise_, tensors, 0.1)
        rivals = {"PyTorch": peers.ready(functools.partial(_pytorchs_loop, torch, tensors, outs))}
        size = sum(tensor.numel() for tensor in tensors)
        yield Race(f"gt.add_noise_, {name}", device, size, ours, rivals, {"PyTorch": least})
        ours = functools.partial(gt.add_noise, tensors, 0.1, out=outs)
        rivals = {"PyTorch": peers.ready(functools.partial(_pytorchs_copies, torch, tensors, outs))}
        yield Race(f"gt.add_noise, {name}", device, size, ours, rivals, {"PyTorch": 1.0})


def cases(setup: Setup) -> Iterator[Race | Limit]:
    for device in setup.devices():
        try:
            torch, gt = torch_on(device), library("gpugauss.torch")
        except Absent:
            continue
        yield from _races(setup, device, torch, gt)
        if device == "cpu":
            measure = functools.partial(_extra_microseconds, torch, gt)
            yield Limit("another operator under override(), extra", device, measure, 0.1, "µs")
            yield from _overridden(setup, torch, gt)
