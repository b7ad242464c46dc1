"""gpugauss plot"""

import contextlib
import shutil
import warnings
from pathlib import Path
from typing import Annotated

import typer

from gpugauss._cli import options, subject

MAX_CURVES = 10  # Matplotlib's default colour cycle has this many.

TermList = Annotated[
    str | None,
    typer.Option(metavar="N,...", help="Uniforms in each clt sample; a list plots one curve each."),
]
Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="A .png, .svg or .pdf file.  [default: the terminal]"),
]


def _draws(first: options.Draw, terms: str | None) -> dict[str, options.Draw]:
    if terms is None:
        return {first.method: first}
    counts = [options.count(each, "--terms") for each in terms.split(",")]
    if len(counts) > MAX_CURVES:
        raise ValueError(f"--terms lists {len(counts)} counts, and the limit is {MAX_CURVES}")
    draws = {f"{count:,} term{'s' * (count != 1)}": first._replace(terms=count) for count in counts}
    for draw in draws.values():
        draw.array()  # Raise for a bad count before any long computation.
    return draws


def plot(
    context: typer.Context,
    file: subject.File = None,
    output: Output = None,
    force: options.Force = False,
    samples: subject.Samples = None,
    column: subject.Column = None,
    skip: subject.Skip = 0,
    encoding: subject.Encoding = "utf-8-sig",
    loc: options.Loc = 0.0,
    scale: options.Scale = 1.0,
    method: options.Method = "box-muller",
    terms: TermList = None,
    dtype: options.Dtype = "float64",
    seed: options.Seed = None,
    start: options.Start = "0",
    device: options.Device = "auto",
) -> None:
    """Draw the histogram, a Q-Q plot and the tails. With no -o, print the histogram."""
    subject.check_choice(context)
    from gpugauss._cli.charts import picture, terminal
    from gpugauss._cli.charts.curves import Curves
    from gpugauss._files import atomic

    form = picture.checked_format(output) if output else ""
    with atomic.replacing(output, force) if output else contextlib.nullcontext() as target:
        if file is not None:
            title = "standard input" if str(file) == "-" else options.printable(file.name)
            surveys = {"samples": subject.of_file(context)}
        else:
            used, title = options.chosen_seed(seed), f"{method} in {dtype}"
            shape = (options.count(str(samples), "--samples"),)
            first = options.Draw(shape, used, loc, scale, dtype, method, None, start, device)
            surveys = {
                label: subject.of_draw(draw, announce=seed is None and not place)
                for place, (label, draw) in enumerate(_draws(first, terms).items())
            }
        if left_out := sum(survey.tally.non_finite for survey in surveys.values()):
            warnings.warn(f"values that are not finite are left out: {left_out:,}", stacklevel=1)
        series = {label: Curves.of(survey) for label, survey in surveys.items()}
        for remark in surveys["samples"].notes if file else ():
            warnings.warn(remark, stacklevel=1)
        for remark in filter(None, (curves.remark for curves in series.values())):
            warnings.warn(remark, stacklevel=1)
        if target:
            picture.write(series, title, target, form)
            return
    columns = shutil.get_terminal_size().columns
    titles = (f"{title}, {label}" if terms else title for label in series)
    print(*map(terminal.histogram, series.values(), titles, [columns] * len(series)), sep="\n\n")
