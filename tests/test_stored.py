"""What users stored opens in every later release. The files in stored/ are never made anew."""

import json
import pickle
from pathlib import Path

import numpy as np

import gpugauss
from tests.helpers import assert_same, assert_within, reference_normals, words_of

STORED = Path(__file__).with_name("stored")
SEED = [42, 2**70]  # Its generator had spawned two children and drawn three float32 normals.


def unpickled(name):
    return pickle.loads((STORED / f"v1-{name}.pickle").read_bytes())


def test_a_state_and_a_generator(machine):
    state, from_state = json.loads((STORED / "v1-state.json").read_text()), machine.rng()
    from_state.state = state
    for rng in from_state, unpickled("generator"):
        assert rng.state == state
        assert_within(rng.standard_normal(5, "f4"), reference_normals(SEED, 5, "f4", first=3), 1e-5)
        assert_same(rng.random_raw(2), words_of(SEED, 2, 4))
        third_child = np.random.SeedSequence(SEED).spawn(3)[2]
        assert_same(rng.spawn(1)[0].random_raw(2), words_of(third_child, 2))


def test_a_batch():
    expected = np.stack([reference_normals(seed, 4, first=3) for seed in (1, 2)])
    assert_within(unpickled("batch").standard_normal(4), expected, 1e-14)


def test_a_lazy_array():
    z = reference_normals(SEED, 8, "float32", first=3).reshape(4, 2)
    assert_within(unpickled("lazy")[...], np.array([1, 2]) + 3 * z, 3e-5)


def test_streams():
    expected = gpugauss.default_rng(42).streams().generator(7).random_raw(3)
    assert_same(unpickled("streams").generator(7).random_raw(3), expected)


def test_a_report():
    report = unpickled("report")
    assert type(report) is gpugauss.Report and type(report["mean"]) is gpugauss.Result
    assert (report.samples, report.failures) == (3, ["non-finite"])
