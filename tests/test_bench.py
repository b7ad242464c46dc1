"""The benchmark runs, at a small size and with no regard to its figures."""

import json
import sys

import pytest

from bench import __main__ as runner
from bench import harness, peers, report, verify
from bench.harness import Race, Setup
from gpugauss import reference, timing


@pytest.mark.parametrize(
    ("group", "rows"),
    [("fills", 18), ("calls", 3), ("simulations", 11), ("in_kernel", 4), ("family", 10), ("scale", 8), ("quality", 3)],
)
def test_the_gpu_rows_run(cuda, tmp_path, monkeypatch, group, rows):
    monkeypatch.setattr(timing, "burst", lambda call, wait, rest: (call(), wait(), 1.0)[-1])
    monkeypatch.setattr(Setup, "devices", lambda _: ("cuda",))
    skipped = ""
    if cuda.name == "standin":  # It reaches no other process, and holds no PyTorch or Dask array.
        monkeypatch.setattr(peers, "jax_call", None)
        monkeypatch.setitem(sys.modules, "torch", None)
        skipped = "(?!.*(host memory|Dask|cpu:))"
    results = runner.measure(Setup(True, tmp_path, shrink=18), [group], f"^{skipped}")
    assert len(results["races"]) + len(results["limits"]) >= rows
    assert report.race_table(results["races"]).row_count == len(results["races"])
    json.dumps(results)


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
    rivals["C"] = peers.generator("no_such_library", 1, "float32")
    race = Race("row", "cpu", 100, lambda: 2, rivals, {"A": 2, "B": 2, "C": 2})
    result = harness.run_race(race, Setup(False, tmp_path))
    assert (result["fastest_peer"], result["ratio"]) == ("A fast", 1.5)
    assert [target["met"] for target in result["targets"]] == [met, True, None]
    assert list(result["absent"]) == ["C"]
