"""gpugauss check"""

import contextlib
import dataclasses
import json
from typing import Annotated

import typer

import gpugauss
from gpugauss._cli import options, subject

FAILED = 1


def _of_draw(draw: options.Draw, announce: bool) -> "gpugauss.Report":
    from gpugauss._check import verdict
    from gpugauss._cli import parity
    from gpugauss._sequence import methods

    terms = methods.checked_terms(draw.method, draw.terms) if draw.method == "clt" else None
    report = verdict.judge(subject.of_draw(draw, announce), terms)
    made, results = draw.array(), report.results
    if made.device != "cpu":
        results += (parity.against_reference(made, parity.by_numpy(made), draw.scale, terms or 1),)
    origin = f"Drawn on {made.device} by {draw.method}, with --seed {draw.seed}."
    return dataclasses.replace(report, results=results, notes=(origin, *report.notes))


def check(
    context: typer.Context,
    file: subject.File = None,
    samples: subject.Samples = None,
    column: subject.Column = None,
    skip: subject.Skip = 0,
    encoding: subject.Encoding = "utf-8-sig",
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    seed: options.Seed = None,
    loc: options.Loc = 0.0,
    scale: options.Scale = 1.0,
    dtype: options.Dtype = "float64",
    method: options.Method = "box-muller",
    terms: options.Terms = None,
    start: options.Start = "0",
    device: options.Device = "auto",
) -> None:
    """Test whether samples are normal. Exits 0 for a pass, 1 for a fail and 2 for bad input."""
    subject.check_choice(context)
    from gpugauss._check import verdict

    if file is not None:
        report = verdict.judge(subject.of_file(context))
    else:
        shape, used = (options.count(str(samples), "--samples"),), options.chosen_seed(seed)
        draw = options.Draw(shape, used, loc, scale, dtype, method, terms, start, device)
        report = _of_draw(draw, announce=seed is None)
    with contextlib.suppress(BrokenPipeError):  # The exit status still gives the verdict.
        print(json.dumps(report.to_dict(), indent=2) if as_json else report)
    if not report.passed:
        raise typer.Exit(FAILED)
