"""The `gpugauss` command. A subcommand imports NumPy only when it runs, so that help is quick."""

import os
import sys
import warnings
from typing import Annotated, NoReturn

import typer

import gpugauss
from gpugauss._cli import bench, bits, check, info, options, plot, sample

BAD_INPUT = 2

app = typer.Typer(
    help="Draw normal samples on an NVIDIA GPU, or the same ones on the CPU.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(sample.sample)
app.command()(check.check)
app.command()(plot.plot)
app.command(short_help="Write raw 64-bit words, for PractRand or dieharder.")(bits.bits)
app.command()(info.info)
app.command(short_help="Time the GPU, the CPU and NumPy side by side.")(bench.bench)


def _show_version(asked: bool) -> None:
    if asked:
        print("gpugauss", gpugauss.__version__)
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _say(message: object) -> None:
    print("gpugauss:", options.printable(" ".join(str(message).split())), file=sys.stderr)


def _described(error: Exception) -> str:
    if isinstance(error, FileExistsError):
        return f"{error.filename} exists; --force replaces it"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if hasattr(error, "format_message"):  # Typer's errors of usage
        return str(error.format_message())
    return str(error) or type(error).__name__


def run(arguments: list[str]) -> int:
    """Run a command line, and return its exit status."""
    command, status = typer.main.get_command(app), 0
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(message)
            try:
                with command.make_context("gpugauss", arguments or ["--help"]) as context:
                    command.invoke(context)
            except typer.Exit as done:
                status = done.exit_code
            sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    # The reader has closed the pipe. Stop Python from flushing to it on exit.
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        _say(_described(error))
        return BAD_INPUT
    return status


def main() -> NoReturn:
    sys.exit(run(sys.argv[1:]))
