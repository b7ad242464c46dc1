"""What `check` and `plot` look at: a file, or samples from our own generator."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpugauss.cli import options, progress

if TYPE_CHECKING:
    from gpugauss.quality.survey import Survey

File = Annotated[
    Path | None,
    typer.Argument(metavar="FILE", help="A .npy file, or text; - is standard input."),
]
Samples = Annotated[
    str | None, typer.Option(metavar="N", help="Draw N samples instead, such as 1e9 or 2^30.")
]
Column = Annotated[
    str | None,
    typer.Option(metavar="NAME|N", help="Read one column of a text file; the first is 1."),
]

_GENERATOR_OPTIONS = ("seed", "dtype", "method", "terms", "start", "device")


def check_choice(context: typer.Context) -> None:
    """Refuse options that would be ignored."""
    given = context.params
    if (given["file"] is None) == (given["samples"] is None):
        raise ValueError("give either a FILE or --samples N")
    unused = ("column",) if given["file"] is None else _GENERATOR_OPTIONS
    for name in unused:
        source = context.get_parameter_source(name)
        if source is not None and source.name != "DEFAULT":
            raise ValueError(
                f"--{name} does not apply to {'a FILE' if given['file'] else '--samples'}"
            )


def of_file(path: Path, column: str | None, loc: float, scale: float) -> "Survey":
    from gpugauss.quality import stored, survey

    if not stored.is_npy(path):
        with progress.bar("Reading", None) as advance:
            return stored.of_text(path, column, loc, scale, advance)
    if column is not None:
        raise ValueError("--column applies only to text files")
    array = stored.mapped(path)
    with progress.bar("Reading", array.size) as advance:
        return survey.of_array(array, loc, scale, advance)


def of_draw(draw: options.Draw, announce: bool) -> "Survey":
    """With `announce`, print the seed once the first samples are in."""
    from gpugauss.quality import survey

    array = draw.array()
    with progress.bar("Sampling", array.size) as advance:

        def told(count: int) -> None:
            nonlocal announce
            if announce and array.size > 1:
                options.announce(draw.seed)
            announce = False
            advance(count)

        return survey.of_array(array, draw.loc, draw.scale, told)
