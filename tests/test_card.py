"""The command that measures a card keeps to its time, saves as it goes, and resumes."""

import json
import sys
from pathlib import Path

import pytest
import typer

from bench import __main__ as runner
from bench import card, card_tests, fills
from bench.card import Step
from bench.harness import Limit


def python(name, code):
    return Step(name, [sys.executable, "-c", code])


def test_a_second_run_goes_on_where_the_first_stopped(tmp_path):
    count, go = tmp_path / "count", tmp_path / "go"
    waits = f"import os, time\nwhile not os.path.exists({str(go)!r}): time.sleep(0.01)"
    steps = [
        python("first", f"open({str(count)!r}, 'a').write('x')"),
        python("bad", "print('the cause'); raise SystemExit(1)"),
        python("slow", waits),
        python("last", ""),
    ]
    assert card.run_steps(steps[:2], tmp_path, 60) == {"first": "passed", "bad": "failed"}
    assert "slow" not in card.run_steps([python("quick", ""), *steps], tmp_path, 2)
    go.touch()
    verdicts = card.run_steps(steps, tmp_path, 60)
    assert (verdicts["slow"], verdicts["last"], count.read_text()) == ("passed", "passed", "x")
    assert "## bad\nthe cause" in (tmp_path / "log.txt").read_text()


def test_a_step_that_never_saves_anything_does_not_block_the_rest(tmp_path):
    steps = [python("hangs", "import time; time.sleep(600)"), python("last", "")]
    assert card.run_steps(steps, tmp_path, 0.2) == {"hangs": "too slow"}
    assert card.run_steps(steps, tmp_path, 60)["last"] == "passed"


def test_the_sanitizers_report_fails_a_step_whatever_its_status(tmp_path):
    step = python("sanitizer", "print('========= Invalid __global__ write of size 4')")
    assert card.run_steps([step], tmp_path, 60) == {"sanitizer": "failed"}


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", "2"])
def test_recorded_tests_are_not_run_again_and_their_failures_count(tmp_path, workers):
    file, record = tmp_path / "test_two.py", tmp_path / "tests.txt"
    file.write_text("def test_a(): assert 0\ndef test_b(): pass")
    options = ["-p", "bench.card_tests", "-n", workers, f"--record={record}", str(file)]
    step = Step("tests", [sys.executable, "-m", "pytest", *options], record)
    assert card.run_steps([step], tmp_path, 120) == {"tests": "failed"}
    assert sorted(card_tests.outcomes(record).values()) == ["failed", "passed"]

    (tmp_path / "verdicts.json").unlink()  # as if the time had run out
    file.write_text("def test_a(): pass\ndef test_b(): assert 0\ndef test_c(): pass")
    assert card.run_steps([step], tmp_path, 120) == {"tests": "failed"}
    lines = sorted(record.read_text().splitlines(), key=lambda line: line[-1])
    assert [line.split()[0] for line in lines] == ["failed", "passed", "passed"]


def test_a_missing_package_is_reported_before_anything_runs(cuda, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(card, "PACKAGES", ["no_such_peer"])
    with pytest.raises(typer.BadParameter, match="--allow-missing"):
        card.main(tmp_path / "results")
    assert "no_such_peer is not installed" in capsys.readouterr().out
    assert not (tmp_path / "results").exists()


def test_rows_are_saved_as_they_come_and_skipped_on_resuming(tmp_path, monkeypatch):
    path, measured = Path(tmp_path, "machine.json"), []

    def limit(name):
        return Limit(name, "cpu", lambda: measured.append(name) or 1 / (len(measured) - 2), 9, "s")

    monkeypatch.setattr(fills, "cases", lambda _: map(limit, "ab"))
    with pytest.raises(ZeroDivisionError):
        runner.main(["fills"], json_path=path, shrink=18)
    assert [row["name"] for row in json.loads(path.read_text())["rows"]] == ["a"]
    runner.main(["fills"], json_path=path, shrink=18, resume=True)
    assert [row["name"] for row in json.loads(path.read_text())["rows"]] == ["a", "b"]
    assert measured == ["a", "b", "b"]

    path.write_text('{"machine": {"name": "another card"}, "rows": []}')
    with pytest.raises(typer.BadParameter, match="holds the figures of another card"):
        runner.main(["fills"], json_path=path, shrink=18)
