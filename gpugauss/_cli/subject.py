"""The input of `check` and `plot`: a file, or samples from our own generator."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpugauss._cli import options, progress

if TYPE_CHECKING:
    from gpugauss._check.survey import Survey

File = Annotated[
    Path | None,
    typer.Argument(
        metavar="FILE",
        help="A .npy, .npz, .bin or text file (which may be .gz), or - for standard input.",
    ),
]
Samples = Annotated[
    str | None,
    typer.Option(
        metavar="N", help="Draw N samples, such as 1e9 or 2^30, instead of reading a FILE."
    ),
]
Column = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|N", help="Read one column of a text file, by name or number (from 1)."
    ),
]
Skip = Annotated[
    int, typer.Option(metavar="N", min=0, help="Skip the first N lines of a text file.")
]
Encoding = Annotated[
    str, typer.Option(help="A text file's encoding, such as utf-16.", show_default="UTF-8")
]

_TEXT_OPTIONS = ("column", "skip", "encoding")
_GENERATOR_OPTIONS = ("seed", "method", "terms", "start", "device")


def _is_given(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"


def _raise_if_given(context: typer.Context, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if _is_given(context, name):
            raise ValueError(f"--{name} {reason}")


def check_choice(context: typer.Context) -> None:
    """Raise ValueError unless there is exactly one input, and every given option applies to it."""
    file = context.params["file"]
    if (file is None) == (context.params["samples"] is None):
        raise ValueError("give either a FILE or --samples N")
    if file is None:
        _raise_if_given(context, _TEXT_OPTIONS, "does not apply to --samples")
        return
    _raise_if_given(context, _GENERATOR_OPTIONS, "does not apply to a FILE")
    if Path(file).suffix.lower() != ".bin":
        _raise_if_given(context, ("dtype",), "does not apply to a FILE other than .bin")


def of_file(context: typer.Context) -> "Survey":
    from gpugauss._check import survey
    from gpugauss._cli.reading import stored

    given = context.params
    path, loc_scale = Path(given["file"]), (given["loc"], given["scale"])
    if path.suffix.lower() not in stored.ARRAY_SUFFIXES:
        chosen = stored.TextOptions(*(given[name] for name in _TEXT_OPTIONS))
        with progress.bar("Reading", None) as advance:
            return stored.of_text(path, chosen, *loc_scale, advance)
    _raise_if_given(context, _TEXT_OPTIONS, "applies only to text files")
    with (
        stored.opened_array(path, given["dtype"] if _is_given(context, "dtype") else None) as array,
        progress.bar("Reading", math.prod(array.shape)) as advance,
    ):
        return survey.of_stream(array, *loc_scale, advance)


def of_draw(draw: options.Draw, announce: bool) -> "Survey":
    """Survey a draw. If `announce` is true, print the seed once the first samples are drawn."""
    from gpugauss._check import survey

    array = draw.array()
    with progress.bar("Sampling", array.size) as advance:

        def on_progress(count: int) -> None:
            nonlocal announce
            if announce and array.size > 1:
                options.announce(draw.seed)
            announce = False
            advance(count)

        return survey.of_array(array, draw.loc, draw.scale, on_progress)
