"""The benchmark runs, at a small size and with no regard to its figures."""

import json

import pytest
import typer

from bench import __main__ as runner
from bench import fills, harness, in_kernel, installed, peers, publish, report, verify
from bench.harness import Race, Setup
from gpugauss import reference
from gpugauss._cli import timing


def is_for_gpu(case):
    return case.device == "cuda" and "host memory" not in case.name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("group", "rows"),
    [
        ("fills", 18),
        ("calls", 3),
        ("simulations", 11),
        ("in_kernel", 1),
        ("in_numba", 2),
        ("family", 10),
        ("paths", 12),
        ("motion", 7),
        ("scale", 8),
        ("quality", 3),
    ],
)
def test_the_gpu_rows_run(cuda, tmp_path, monkeypatch, group, rows):
    if group == "in_numba":
        pytest.importorskip("numba_cuda")
    monkeypatch.setattr(timing, "burst", lambda call, wait, rest: (call(), wait(), 1.0)[-1])
    if cuda.software:  # One style shows the kernels.
        monkeypatch.setattr(in_kernel, "ROWS", in_kernel.ROWS[:1])
    setup = Setup(True, tmp_path, shrink=18, cpu=False)
    results = list(runner.measure(setup, [group], is_for_gpu))
    races = [row for row in results if "peers" in row]
    assert len(results) >= rows
    assert [race["failed"] for race in races if race["failed"]] == []
    assert all(f"| {row['name']} |" in report.tables(results) for row in results)
    json.dumps(results)


def test_calls_can_take_turns(monkeypatch, tmp_path):
    clock, costs = [0.0], iter([9, 9, 9, 4, 2, 3])

    def spend(seconds):
        clock[0] += seconds

    monkeypatch.setattr(timing, "burst", lambda call, wait, rest: (call(), 1.0)[-1])
    monkeypatch.setattr(harness, "_cpu_seconds", lambda: clock[0])
    race = Race("row", "cpu", 12, lambda: spend(next(costs)), {"peer": lambda: lambda: spend(6)})
    found = harness.run_race(race, Setup(False, tmp_path, rounds=3))
    assert (found["ours"], found["ratio"]) == ({"burst": 6}, 3)


def test_turns_count_the_work_that_a_call_leaves_running(monkeypatch, tmp_path):
    clock = [0.0]

    def call():
        clock[0] += 1

    def lazy():
        call()

    lazy.wait = call
    monkeypatch.setattr(timing, "burst", lambda *_: 1.0)
    monkeypatch.setattr(harness, "_cpu_seconds", lambda: clock[0])
    race = Race("row", "cpu", 12, call, {"peer": lambda: lazy})
    assert harness.run_race(race, Setup(False, tmp_path, rounds=2))["ratio"] == 2


def test_wrong_output_is_not_timed(monkeypatch):
    right = reference.box_muller64
    monkeypatch.setattr(reference, "box_muller64", lambda words: right(words) + 1e-13)
    with pytest.raises(SystemExit, match="box-muller in float64 on cpu is off"):
        verify.verify("cpu", 4096)


@pytest.mark.parametrize(("memset", "met"), [(1, False), (1.95, True)])
def test_verdicts(monkeypatch, tmp_path, memset, met):
    monkeypatch.setattr(timing, "burst", lambda call, *_: call())
    seconds = {"A slow": 9, "A fast": 3, "B": 8, "memset": memset}
    rivals = {name: peers.ready(lambda s=s: s) for name, s in seconds.items()}
    rivals["C"] = lambda: installed.library("no_such_library")
    race = Race("row", "cpu", 100, lambda: 2, rivals, {"A": 2, "B": 2, "C": 2})
    result = harness.run_race(race, Setup(False, tmp_path))
    assert (result["fastest_peer"], result["ratio"]) == ("A fast", 1.5)
    assert [target["met"] for target in result["targets"]] == [met, True, None]
    assert list(result["absent"]) == ["C"]


def test_a_peer_that_is_installed_and_fails_is_an_error(monkeypatch, tmp_path, capsys):
    (tmp_path / "broken_peer.py").write_text("import no_such_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    race = Race("row", "cpu", 1, int, {"broken": lambda: installed.library("broken_peer")})
    monkeypatch.setattr(fills, "cases", lambda _: [race])
    with pytest.raises(typer.Exit) as caught:
        runner.main(["fills"], shrink=18)
    assert caught.value.exit_code == 1
    assert "broken failed in cpu: row" in capsys.readouterr().err


@pytest.mark.parametrize("group", ["cpu", "in_numba", "in_torch", "paths", "motion"])
@pytest.mark.slow
def test_the_cpus_own_rows_run(tmp_path, monkeypatch, group):
    if group == "in_torch":
        pytest.importorskip("torch")
    monkeypatch.setattr(timing, "burst", lambda call, wait, rest: (call(), 1.0)[-1])
    races = list(runner.measure(Setup(False, tmp_path, shrink=12), [group], lambda _: True))
    assert len(races) >= 3 and [race["failed"] for race in races if race.get("failed")] == []


def test_the_docs_show_the_saved_figures():
    for path, text in publish.pages():
        assert path.read_text("utf-8") == text, f"run python -m bench.publish for {path}"
