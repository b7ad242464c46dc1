"""`check --samples`, `plot` and `bits`."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import gpugauss
from gpugauss import _cli as cli
from gpugauss._check import survey
from gpugauss._cli import parity
from gpugauss._cli.charts import picture
from gpugauss._cli.charts.curves import Curves
from tests.check.samplers import right
from tests.helpers import words_of


def curves_of(samples):
    return Curves.of(survey.of_array(samples, 0, 1, lambda _: None))


def test_check_takes_the_options_of_sample(run):
    options = "--seed 7 --loc 3 --scale 2 --dtype float16 --method inverse-cdf --start 11"
    run(f"sample 5000 {options} --device cpu -o z.npy")
    drawn = json.loads(run(f"check --samples 5e3 {options} --device cpu --json")[1])
    stored = json.loads(run("check z.npy --loc 3 --scale 2 --json")[1])
    assert drawn["passed"] and drawn["tests"][:-2] == stored["tests"][:-2]


def test_a_chosen_seed_is_told(run):
    _, output, errors = run("check --samples 100")
    assert run(f"check --samples 100 --seed {errors.split()[-1]}")[1:] == (output, "")


def test_clt_is_judged_by_its_own_law(run):
    status, output, _ = run("check --samples 2e6 --seed 1 --method clt")
    assert status == 0 and "Irwin-Hall of 12" in output and "0.0023 from normal" in output
    assert re.match("PASS.*Irwin-Hall of 12.*not the normal law", output.splitlines()[-1])


@pytest.mark.parametrize("options", ["--dtype float32", "--dtype float16 --loc 5", "--scale 9"])
def test_a_gpu_is_compared_with_the_reference(run, cuda, options):
    status, output, _ = run(f"check --samples 30001 --seed 1 --device cuda --json {options}")
    report = json.loads(output)
    assert status == 0 and report["tests"][-1]["name"] == "distance from NumPy reference"


def test_a_stray_from_the_reference_fails():
    def lazy(loc):
        return gpugauss.default_rng(1, device="cpu").lazy_normal(loc, size=99, dtype="float32")

    assert parity.against_reference(lazy(1e-5), lazy(0), 1, 1).passed
    assert not parity.against_reference(lazy(3e-5), lazy(0), 1, 1).passed


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check", "either a FILE or --samples"),
        ("check z.npy --samples 9", "either a FILE or --samples"),
        ("check z.npy --dtype float64", "--dtype does not apply to a FILE"),
        ("check --samples 9 --column 1", "--column does not apply"),
        ("check --samples 0", "at least 2 samples"),
        ("check --samples 1", "at least 2 samples"),
        ("check --samples 1e30", "past the limit"),
        ("check --samples 9 --scale 0", "scale positive"),
        ("check --samples 9 --terms 3", "only to the method 'clt'"),
        ("plot --samples 1e15 -o z.jpg", "suffix must be"),
        ("plot --samples 1e15 -o no/z.png", "no such folder"),
        ("plot --samples 1e15 --method clt --terms 1,0", "terms must be from 1"),
        ("plot --samples 9 --method clt --terms 1,,2", "--terms must be a count"),
        ("plot --samples 9 --method clt --terms " + ",".join("1" * 11), "the limit is 10"),
        ("bits --streams 0", "--streams must be from 1"),
        ("bits --streams 1e9", "--streams must be from 1"),
    ],
)
def test_bad_options(refused, line, message):
    assert message in refused(line)


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_curves_follow_the_normal_law(dtype):
    curves = curves_of(right(10**6).astype(dtype))
    edges, density = curves.histogram(4, 1 / 16)
    normal = np.diff(stats.norm.cdf(edges)) / np.diff(edges)
    assert len(density) == 128 and abs(density - normal).max() < 0.01
    theirs, ours = curves.quantiles()
    assert abs(theirs - ours)[abs(ours) < 3].max() < 0.03
    inner = abs(curves.edges) < 3
    assert curves.tails()[inner] == pytest.approx(stats.norm.sf(abs(curves.edges[inner])), rel=0.1)


def test_picture_shows_a_wrong_scale():
    figure = picture.draw({"wide": curves_of(2 * right(10**5))}, "title")
    normal, ours = figure.axes[1].lines[0].get_data()
    assert np.polyfit(normal, ours, 1)[0] == pytest.approx(2, rel=0.03)
    assert figure.axes[2].get_yscale() == "log"


def test_plot_writes_a_file_and_keeps_an_old_one(run, refused):
    line = "plot --samples 1e4 --seed 1 --method clt --terms 1,2,1000 -o z.svg"
    Path("z.svg").write_text("old")
    assert "--force" in refused(line) and Path("z.svg").read_text() == "old"
    assert run(line, "--force") == (0, "", "")
    assert all(label in Path("z.svg").read_text() for label in ("1 term", "1,000 terms"))


def test_a_file_name_is_not_mathtext(run):
    np.save("$a_{$.npy", np.r_[right(100), np.nan])
    status, _, errors = run("plot $a_{$.npy -o z.png")
    assert status == 0 and "left out: 1" in errors
    assert Path("z.png").read_bytes().startswith(b"\x89PNG")


def test_plot_says_when_loc_is_far_off(refused):
    np.save("z.npy", right(100) + 50)
    assert "set --loc" in refused("plot z.npy -o z.png")
    assert list(Path().iterdir()) == [Path("z.npy")]


def test_only_pictures_need_matplotlib(run, refused, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "extra 'plot'" in refused("plot --samples 1e15 -o z.png")
    status, output, _ = run("plot --samples 1e5 --seed 1 --method clt --terms 1")
    bars = {line[:5]: line.count("#") for line in output.splitlines()[1:-1]}
    assert status == 0 and len(bars) == 32
    assert bars["-2.00"] == 0 and bars["-1.00"] == pytest.approx(bars[" 0.00"], abs=3)


def test_bits_are_the_streams_words(machine, capsysbinary, monkeypatch):
    monkeypatch.setattr(cli.bits, "_ROUND_WORDS", 10)

    def words(*options):
        assert cli.run(["bits", "--seed", "42", "--device", machine.device, *options]) == 0
        return np.frombuffer(capsysbinary.readouterr().out, "<u8").tolist()

    assert words("--words", "25") == words_of(42, 25).tolist()
    streams = gpugauss.default_rng(42, device="cpu").streams()
    turns = np.column_stack([streams.generator(i).random_raw(9) for i in range(3)])
    assert words("--words", "25", "--streams", "3") == turns.ravel()[:25].tolist()


def test_bits_are_kept_from_a_terminal(refused, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "binary" in refused("bits")


def test_bits_end_quietly_when_the_reader_does():
    command = [sys.executable, "-m", "gpugauss", "bits", "--seed", "42"]
    root = Path(gpugauss.__file__).parents[1]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, cwd=root
    ) as child:
        assert child.stdout.read(8) == words_of(42, 1).tobytes()
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 0)


@pytest.mark.parametrize(("scale", "status"), [(1, 0), (2, 1)])
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_the_status_outlasts_a_closed_pipe(tmp_path, scale, status, unbuffered):
    np.save(tmp_path / "z.npy", scale * right(1000))
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "gpugauss", "check", tmp_path / "z.npy"]
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, env=environment)
    os.close(writer)
    assert (result.returncode, result.stderr) == (status, b"")


def test_far_values_are_noted_and_not_drawn_at_the_edge(run):
    values = np.r_[right(5000), 30, -100]
    np.save("z.npy", values)
    assert "past 8 sigma are off the curves: 2, reaching 100 sigma" in run("plot z.npy")[2]
    figure = picture.draw({"far": curves_of(values)}, "title")
    assert abs(figure.axes[1].lines[0].get_ydata()).max() < 4.5
    assert "reaching 100 sigma" in figure.get_suptitle()


def test_a_few_samples_are_drawn_as_points():
    values = np.r_[right(29), 30]
    line = picture.draw({"few": curves_of(values)}, "title").axes[1].lines[0]
    assert line.get_linestyle() == "None" and line.get_ydata().tolist() == sorted(values)


def test_help_cuts_no_summary_short(run):
    assert "..." not in run("--help")[1].partition("Commands:")[2]
