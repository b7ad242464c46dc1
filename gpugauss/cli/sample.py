"""gpugauss sample"""

import sys
from pathlib import Path
from typing import Annotated

import typer

import gpugauss
from gpugauss.cli import options, progress


def sample(
    size: Annotated[
        str, typer.Argument(metavar="SIZE", help="Such as 1000000, 1e9, 1_000_000, 2^30 or 1000x3.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="A .npy, .bin, .txt, .dat or .csv file."),
    ] = None,
    seed: options.Seed = None,
    loc: options.Loc = 0.0,
    scale: options.Scale = 1.0,
    dtype: options.Dtype = "float64",
    method: options.Method = "box-muller",
    terms: options.Terms = None,
    start: options.Start = "0",
    device: options.Device = "auto",
    force: options.Force = False,
) -> None:
    """Write normal samples to a file, or as text to standard output."""
    from gpugauss import files

    shape, skipped = options.shape(size), options.count(start, "--start")
    used_seed = options.chosen_seed(seed)
    rng = gpugauss.default_rng(used_seed, device=device)
    _, array = (
        rng.lazy_normal(loc, scale, extents, dtype=dtype, method=method, terms=terms)
        for extents in (skipped, shape)
    )
    path = None if str(output) == "-" else output
    with (
        files.destination(array, path or sys.stdout.buffer, force) as write,
        progress.bar("Sampling", array.size, bool(path) or not sys.stdout.isatty()) as advance,
    ):
        if seed is None:
            options.announce(used_seed)
        write(advance)
