"""gpugauss bits"""

import sys
from typing import Annotated

import typer

import gpugauss
from gpugauss._cli import options

MAX_STREAMS = 1 << 16
_ROUND_WORDS = 1 << 22


def bits(
    words: Annotated[
        str | None, typer.Option(metavar="N", help="Stop after N words.  [default: never]")
    ] = None,
    streams: Annotated[
        str | None,
        typer.Option(metavar="K", help="Interleave the words of K per-thread streams."),
    ] = None,
    seed: options.Seed = None,
    device: options.Device = "auto",
) -> None:
    """Write raw 64-bit words, little-endian, for PractRand or dieharder to read from a pipe."""
    left = None if words is None else options.count(words, "--words")
    width = 1 if streams is None else options.count(streams, "--streams")
    if not 1 <= width <= MAX_STREAMS:
        raise ValueError(f"--streams must be from 1 to {MAX_STREAMS:,}, not {width:,}")
    if sys.stdout.isatty():
        raise ValueError("the output is binary; send it to a pipe or a file")
    import numpy as np

    from gpugauss._backends import devices

    used_seed = options.chosen_seed(seed)
    rng = gpugauss.default_rng(used_seed, device=device)
    generators = [rng] if streams is None else list(map(rng.streams().generator, range(width)))
    to_host = devices.backend(rng.device).to_host
    if seed is None:
        options.announce(used_seed)
    while left != 0:
        count = _ROUND_WORDS // width * width
        if left is not None:
            count = min(count, left)
            left -= count
        turns = [to_host(each.random_raw(-(-count // width))) for each in generators]
        interleaved = np.stack(turns, axis=1).reshape(-1) if width > 1 else turns[0]
        sys.stdout.buffer.write(interleaved[:count].astype("<u8", copy=False).data)
