"""gpugauss sample"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gpugauss._cli import options, progress


def sample(
    size: Annotated[
        str,
        typer.Argument(
            metavar="SIZE", help="A count or shape: 1000000, 1e9, 1_000_000, 2^30 or 1000x3."
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write to a .npy, .bin, .txt, .dat or .csv file."),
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
    from gpugauss import _files

    shape, used_seed = options.shape(size), options.chosen_seed(seed)
    array = options.Draw(shape, used_seed, loc, scale, dtype, method, terms, start, device).array()
    path = None if str(output) == "-" else output
    with (
        _files.destination(array, path or sys.stdout.buffer, force) as write,
        progress.bar("Sampling", array.size, bool(path) or not sys.stdout.isatty()) as advance,
    ):
        if seed is None:
            options.announce(used_seed)
        write(advance)
