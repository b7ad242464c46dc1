"""python -m bench.tune: time a card's fills with each unrolling, occupancy and number of rounds.

The winners belong in `variants.tuning` and `geometry`.
"""

import itertools
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated
from unittest import mock

import typer

from bench import family, fills, scale, simulations
from bench.harness import Race, Setup, release_device_memory
from gpugauss._backends.cuda import detect, geometry, variants
from gpugauss._cli import timing

UNROLLS, OCCUPANCIES = (1, 2, 4, 8), (2, 4, 6, 8)
ROUNDS = (1, 2, 4, 8, 16, 32, 64, 128, 256)


def _races(only: str, shrink: int) -> Iterator[Race]:
    for group in fills, simulations, family, scale:
        for case in group.cases(Setup(True, Path(), shrink, cpu=False)):
            if isinstance(case, Race) and re.search(only, f"{case.name}, {case.samples}"):
                yield case


def _sweep(race: Race) -> None:
    backend = detect.open_backend(None)

    def rate() -> float:
        backend.launcher.forget()
        return race.samples / timing.burst(race.ours, backend.wait, 0.03) / 1e9

    with mock.patch.object(variants, "fill_kernel", wraps=variants.fill_kernel) as spy:
        present = rate()
    variant, rates = spy.call_args.args, {}
    tunings = list(itertools.product(UNROLLS, OCCUPANCIES))
    texts = []
    for tuning in tunings:
        with mock.patch.object(variants, "tuning", return_value=tuning):
            texts.append(variants.fill_kernel(*variant)[0])
    with ThreadPoolExecutor() as pool:  # CuPy keeps what has been compiled.
        list(pool.map(lambda text: backend.gpu.compile(text, "gpugauss_fill"), texts))
    for tuning in tunings:
        with mock.patch.object(variants, "tuning", return_value=tuning):
            rates[tuning] = rate()
    print(f"{race.name}, {race.samples:,}: {present:.0f} G/s with {variants.tuning(*variant)}")
    print("  (unroll, blocks)", *(f"{tuning}: {found:.0f}" for tuning, found in rates.items()))
    by_rounds = []
    with mock.patch.object(variants, "tuning", return_value=max(rates, key=rates.__getitem__)):
        for rounds in ROUNDS:
            with mock.patch.multiple(geometry, ROUNDS=(rounds,) * 64, most_rounds=lambda *_: 256):
                by_rounds.append(f"{rounds}: {rate():.0f}")
    print("  rounds, with the best of those", *by_rounds, flush=True)


def main(
    only: Annotated[str, typer.Argument(help="Sweep rows whose 'name, samples' matches this.")],
    shrink: Annotated[int, typer.Option(help="Divide sizes by 2^SHRINK.")] = 0,
) -> None:
    """Print 10^9 samples a second for each setting."""
    for race in _races(only, shrink):
        _sweep(race)
        release_device_memory()


if __name__ == "__main__":
    typer.run(main)
