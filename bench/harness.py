"""What a benchmark module describes, and how it is measured.

Each module has `cases(setup)`, which yields a `Race` or a `Limit` for each row of the table.
"""

import os
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gpugauss
from bench.installed import Absent, library
from gpugauss._backends import devices
from gpugauss._cli import timing
from gpugauss._cli.timing import Call

MEMSET = "memset"


@dataclass(frozen=True)
class Setup:
    """The machine, and how much work to do."""

    gpu: bool
    folder: Path  # for scratch files
    shrink: int = 0  # Sizes are divided by 2^shrink, to try the benchmark itself out.
    cpu: bool = True
    rounds: int = 0  # If given, the calls of a CPU row take this many turns, and the best counts.

    def size(self, full: int) -> int:
        return max(full >> self.shrink, min(full, 4096))

    def devices(self) -> tuple[str, ...]:
        return ("cuda",) * self.gpu + ("cpu",) * self.cpu


def rng(device: str, seed: int = 1) -> gpugauss.Generator:
    return gpugauss.default_rng(seed, device=device)


@dataclass(frozen=True)
class Race:
    """One call of ours, beside its peers. Each peer is a factory of the call to time."""

    name: str
    device: str  # "cuda" or "cpu"
    samples: int  # a call
    ours: Call
    peers: Mapping[str, Callable[[], Call]]
    # The least speed over the fastest peer whose name starts with each key.
    targets: Mapping[str, float] = field(default_factory=dict)
    # Peers that are yardsticks and not rivals, such as our own plain fill.
    yardsticks: Sequence[str] = (MEMSET,)
    # Further targets, as (the start of a name, the least ratio, "burst" or "sustained").
    goals: Sequence[tuple[str, float, str]] = ()
    is_sustained: bool = False  # whether it is also timed at the card's power limit


@dataclass(frozen=True)
class Limit:
    """A measured quantity that must not pass `most`."""

    name: str
    device: str
    measure: Callable[[], float]
    most: float
    unit: str


def _rates(race: Race, call: Call, setup: Setup) -> dict[str, float]:
    """Return samples a second. A call with a `wait` of its own is waited for by that."""
    wait = getattr(call, "wait", devices.backend(race.device).wait)
    is_loaded = race.device == "cuda" and not setup.shrink
    try:
        seconds = timing.burst(call, wait, is_loaded * (0.5 if race.is_sustained else 0.1))
        rates = {"burst": race.samples / seconds}
        if is_loaded and race.is_sustained:
            rates["sustained"] = race.samples / timing.sustained(call, wait, seconds)
        return rates
    finally:
        del call, wait
        if race.device == "cuda":
            release_device_memory()


def _cpu_seconds() -> float:
    """Return the time of this process and of its finished children."""
    used = os.times()
    return time.process_time() + used.children_user + used.children_system


def _best_in_turns(race: Race, calls: Sequence[Call], rounds: int) -> list[dict[str, float]]:
    """Time by this process's CPU time, which other programs on the machine disturb the least."""

    def seconds(call: Call, repeats: int) -> float:
        start = _cpu_seconds()
        for _ in range(repeats):
            call()
        if wait := getattr(call, "wait", None):  # JAX returns before its work is done.
            wait()
        return (_cpu_seconds() - start) / repeats

    for call in calls:
        seconds(call, 1)
    counts = [int(0.003 / max(seconds(call, 1), 1e-6)) + 1 for call in calls]
    turns = [list(map(seconds, calls, counts)) for _ in range(rounds)]
    return [{"burst": race.samples / min(each)} for each in zip(*turns, strict=True)]


def _fastest(peers: Mapping[str, Mapping[str, float]], names: Sequence[str]) -> str | None:
    return max(names, key=lambda name: peers[name]["burst"], default=None)


def run_race(race: Race, setup: Setup) -> dict[str, Any]:
    takes_turns, calls = setup.rounds and race.device == "cpu", {}
    ours, peers, absent, failed = _rates(race, race.ours, setup), {}, {}, {}
    for name, factory in race.peers.items():
        try:
            peers[name] = _rates(race, factory(), setup)
            if takes_turns:
                calls[name] = factory()
        except Absent as reason:
            absent[name] = str(reason)
        except Exception:  # The run ends as a failure, but keeps its other figures.
            failed[name] = traceback.format_exc()
    if takes_turns:
        ours, *others = _best_in_turns(race, [race.ours, *calls.values()], setup.rounds)
        peers = dict(zip(calls, others, strict=True))
    ratios = {name: ours["burst"] / rates["burst"] for name, rates in peers.items()}
    targets = []
    for prefix, least, rate in [*((*item, "burst") for item in race.targets.items()), *race.goals]:
        peer = _fastest(peers, [name for name in peers if name.startswith(prefix)])
        ratio = ours[rate] / peers[peer][rate] if peer and rate in ours else None
        # Where memory caps the rate first, 95% of memset meets a target too.
        is_capped = MEMSET in peers and rate in ours and ours[rate] >= 0.95 * peers[MEMSET][rate]
        met = None if ratio is None else ratio >= least or (is_capped and peer != MEMSET)
        label = f"{peer or prefix}{' sustained' * (rate == 'sustained')}"
        targets.append({"peer": label, "least": least, "ratio": ratio, "met": met})
    rival = _fastest(peers, [name for name in peers if name not in race.yardsticks])
    rival = rival or _fastest(peers, list(peers))
    return {
        "name": race.name,
        "device": race.device,
        "samples": race.samples,
        "ours": ours,
        "peers": peers,
        "absent": absent,
        "failed": failed,
        "fastest_peer": rival,
        "ratio": ratios[rival] if rival else None,
        "targets": targets,
    }


def run_limit(limit: Limit) -> dict[str, Any]:
    value = limit.measure()
    if limit.device == "cuda":
        release_device_memory()
    facts = {"name": limit.name, "device": limit.device, "value": value, "unit": limit.unit}
    return facts | {"most": limit.most, "met": value <= limit.most}


def release_device_memory() -> None:
    """Empty the libraries' pools, which would each hold a call's gigabytes for the whole run."""
    library("cupy").get_default_memory_pool().free_all_blocks()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
