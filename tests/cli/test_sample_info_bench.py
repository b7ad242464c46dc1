"""The commands sample, info and bench."""

import io
import os
import pty
import re
import subprocess
import sys

import numpy as np
import pytest

import gpugauss
from gpugauss import _cli as cli
from gpugauss._backends.cuda import detect
from gpugauss._cli import options
from tests.helpers import assert_same


@pytest.fixture
def run(capsys):
    return lambda line: (cli.run(line.split()), *capsys.readouterr())


def test_sample_writes_what_the_library_draws(machine, run, tmp_path):
    line = "--seed 7 --loc -2 --scale 3 --dtype float32 --method clt --terms 7"
    assert run(f"sample 100x3 {line} --device {machine.device} -o {tmp_path}/z.npy") == (0, "", "")
    expected = machine.rng(7).normal(-2, 3, (100, 3), dtype="float32", method="clt", terms=7)
    assert_same(np.load(tmp_path / "z.npy"), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_machines_share_a_sequence_by_start(run, dtype):
    line = f"--seed 1 --dtype {dtype}"
    parts = [
        run(f"sample {size} --start {start} {line}")[1] for start, size in ((0, 7), (7, 4), (11, 9))
    ]
    assert "".join(parts) == run(f"sample 20 {line} -o -")[1]
    assert run(f"sample 2 --start 2^62 {line}")[1].count("\n") == 2


def test_a_chosen_seed_is_printed_and_repeats_the_run(run):
    status, text, note = run("sample 4x2")
    assert status == 0 and np.loadtxt(io.StringIO(text)).shape == (4, 2)
    assert run(f"sample 4x2 {re.search('--seed [0-9]+', note)[0]}") == (0, text, "")


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        *[
            (text, (10**6,))
            for text in ("1000000", "1_000_000", "1e6", "1E+6", "10^6", "10**6", "0.1e7")
        ],
        ("1000x3", (1000, 3)),
        ("2^30 X 1e1×0", (2**30, 10, 0)),
        ("9.007199254740993e15", (2**53 + 1,)),
    ],
)
def test_sizes(text, shape):
    assert options.shape(text) == shape


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("sample", "Missing argument"),
        ("sample ten", "SIZE must be a count such as"),
        ("sample 1,000", "SIZE must be a count such as"),
        ("sample 1.000", "SIZE must be a count such as"),
        ("sample 5x", "SIZE must be a count such as"),
        ("sample 1.25e1", "whole number"),
        ("sample 1e999", "past the limit"),
        ("sample 9^99999999999", "SIZE must be a count such as"),
        ("sample 2^40x2^40", "past the limit"),
        ("sample 5 --start -1", "--start must be a count"),
        ("sample 5 --seed -1", "seed must be"),
        ("sample 5 --seed x", "--seed"),
        ("sample 5 --scale -1", "scale must not be negative"),
        ("sample 5 --scale nan", "scale must not be negative or NaN"),
        ("sample 5 --dtype int8", "dtype must be one of"),
        ("sample 5 --dtype complex64", "text file cannot hold"),
        ("sample 5 --method [bold]x", "not '[bold]x'"),
        ("sample 5 --terms 3", "terms applies only"),
        ("sample 5 --device tpu", "device must be"),
        ("sample 5 --device cuda:99", "cannot be used"),
        ("sample 5 -o z.png", "suffix must be"),
        ("sample 5 -o no/such/z.npy", "no such folder"),
        ("sample 1e18 -o z.npy", "the disk has"),
        ("sample 5 --bogus", "--bogus"),
        ("smaple 5", "smaple"),
        ("bench --size 0", "at least 1"),
    ],
)
def test_bad_input_is_one_line_and_status_2(run, line, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, text, message = run(line)
    assert (status, text, message.count("\n")) == (2, "", 1)
    assert message.startswith("gpugauss: ") and cause in message
    assert not list(tmp_path.iterdir())


def test_version(run):
    assert run("--version") == (0, f"gpugauss {gpugauss.__version__}\n", "")


def test_force(run, tmp_path):
    path = tmp_path / "z.txt"
    path.write_text("old")
    assert run(f"sample 1 -o {path}") == (2, "", f"gpugauss: {path} exists; --force replaces it\n")
    assert run(f"sample 1 --seed 42 -o {path} --force")[0] == 0
    assert path.read_text().startswith("0.89680684460961")


def command(line):
    return [sys.executable, "-m", "gpugauss", *line.split()]


def test_a_closed_pipe_ends_it_quietly():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command("sample 1e15 --seed 42"), **pipes) as process:
        assert process.stdout.readline().startswith(b"0.89680684460961")
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_a_long_run_shows_progress_on_a_terminal():
    screen, terminal = pty.openpty()
    options = {
        "stdout": subprocess.DEVNULL,
        "stderr": terminal,
        "env": os.environ | {"TERM": "xterm"},
    }
    with subprocess.Popen(command("sample 1e9 --seed 1"), **options) as process:
        os.close(terminal)
        shown = b""
        while b"Sampling" not in shown:
            shown += os.read(screen, 1000)
        process.terminate()
    os.close(screen)
    assert b"Sampling" in shown


def test_info_on_a_gpu(cuda, run):
    status, text, _ = run("info")
    assert status == 0
    assert re.search(r"device +cuda:0", text) and "NVRTC" in text and "stream version 1" in text


def test_info_says_why_there_is_no_gpu(run, monkeypatch):
    monkeypatch.setattr(detect, "driver_version", lambda: None)
    assert re.search("no GPU because +no NVIDIA driver is installed", run("info")[1])


def test_bench(machine, run):
    status, text, _ = run(f"bench --size 4096 --gpu-size 4096 --device {machine.device}")
    assert status == 0
    assert len(re.findall(r"NumPy +float", text)) == 2
    assert text.count("gpugauss cpu, numpy") == text.count("gpugauss cpu, numba") == 2
    assert text.count("gpugauss cuda:0") == (0 if machine.device == "cpu" else 2)


def test_info_names_the_cpu_path(machine, run):
    assert re.search(f"CPU path +{os.environ.get('GPUGAUSS_CPU', 'numba')}", run("info")[1])
