"""Options shared by several subcommands, and the parsing of counts."""

import re
import secrets
import sys
from fractions import Fraction
from typing import Annotated, Any, NamedTuple

import typer

import gpugauss

Seed = Annotated[
    int | None, typer.Option(help="A non-negative integer.  [default: random, and printed]")
]
Loc = Annotated[float, typer.Option(help="The mean of the distribution.")]
Scale = Annotated[float, typer.Option(help="The standard deviation of the distribution.")]
Dtype = Annotated[
    str, typer.Option(help="float64, float32, float16, bfloat16, complex128 or complex64.")
]
Method = Annotated[str, typer.Option(help="The sampling method: box-muller, inverse-cdf or clt.")]
Terms = Annotated[
    int | None, typer.Option(help="Uniforms summed in each clt sample.  [default: 12]")
]
Device = Annotated[str, typer.Option(help="The device: auto, cpu, cuda or cuda:N.")]
Start = Annotated[str, typer.Option(metavar="K", help="Begin at sample K of the seed's sequence.")]
Force = Annotated[bool, typer.Option("--force", "-f", help="Replace the file if it exists.")]

# The number of digits is limited, so that no input can produce a huge integer.
_POWER = re.compile(r"([0-9]{1,20})(?:\^|\*\*)([0-9]{1,3})")
_DECIMAL = re.compile(
    r"[0-9]{1,30}(?:_[0-9]{1,9}){0,9}|[0-9]{1,30}(?:\.[0-9]{0,30})?e\+?[0-9]{1,3}"
)


def count(text: str, name: str) -> int:
    """Read a count such as 1000000, 1e9, 1_000_000 or 2^30."""
    written = text.strip().lower()
    if power := _POWER.fullmatch(written):
        value = Fraction(int(power[1]) ** int(power[2]))
    elif _DECIMAL.fullmatch(written):
        value = Fraction(written.replace("_", ""))
    else:
        raise ValueError(f"{name} must be a count such as 1000000, 1e9 or 2^30, not {text!r}")
    if value.denominator != 1:
        raise ValueError(f"{name} must be a whole number, not {text!r}")
    if value > 2**62:
        raise ValueError(f"{name} {text!r} is past the limit of 2^62")
    return int(value)


def shape(text: str) -> tuple[int, ...]:
    """Read a count, or several joined by x."""
    return tuple(count(extent, "SIZE") for extent in re.split("[xX×]", text))


class Draw(NamedTuple):
    """The draw that the command's options describe."""

    shape: tuple[int, ...]
    seed: int
    loc: float
    scale: float
    dtype: str
    method: str
    terms: int | None
    start: str
    device: str

    def array(self) -> "gpugauss.LazyArray":
        rng = gpugauss.default_rng(self.seed, device=self.device)
        # `lazy_normal` validates these.
        choices: dict[str, Any] = {"dtype": self.dtype, "method": self.method}
        for size in count(self.start, "--start"), self.shape:  # The first draw only skips samples.
            array = rng.lazy_normal(self.loc, self.scale, size, terms=self.terms, **choices)
        return array


def printable(text: str) -> str:
    """Replace unprintable characters, so that a file name cannot send terminal escape codes."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def chosen_seed(seed: int | None) -> int:
    return secrets.randbits(128) if seed is None else seed


def announce(seed: int) -> None:
    """Print a seed that was chosen at random. Call this once the other input has been checked."""
    print(f"gpugauss: using --seed {seed}", file=sys.stderr)
