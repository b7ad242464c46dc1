"""What users stored opens in every later release. The files in stored/ are never made anew."""

import json
import pickle
from pathlib import Path

import numpy as np
from scipy import integrate

import gpugauss
from tests.helpers import assert_same, assert_within, host, reference_normals, words_of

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


def test_a_sobol_state_and_pickle(machine):
    state = json.loads((STORED / "v1-sobol-state.json").read_text())
    from_state = gpugauss.Sobol(1, device=machine.device)
    from_state.state = state
    from_seed = gpugauss.Sobol(3, SEED, device=machine.device).advance(2**40 + 5)
    from_seed.spawn(2)
    for sobol in from_state, from_seed, unpickled("sobol"):
        assert sobol.state == state
        assert host(sobol.random(2)).tolist() == [
            [0.46535877022236716, 0.6627805150976211, 0.8416245098958429],
            [0.19320376294408537, 0.44288685468218203, 0.17630392292365238],
        ]
        normals = [0.4690943966074281, 1.9006510418803275, 0.2997539264555982]
        assert_within(sobol.standard_normal()[0], np.array(normals), 1e-14)
        path = [-1.180391574371992, -1.208166742920057, 0.9109759479970164]
        assert_within(sobol.brownian_paths([0.5, 0.75, 2]), np.array(path), 1e-13)
        third_child = [0.8148985055247062, 0.3643027779503888, 0.5210290594565367]
        assert host(sobol.spawn(1)[0].random())[0].tolist() == third_child


def test_seeds_for_the_last_sobol_point_and_a_path(machine):
    last = gpugauss.Sobol(21201, 42, device=machine.device).advance(2**46 - 1).random()
    assert float(last[0, -1]) == 0.7350998794194419
    path = [-0.1218995881011784, 0.2836524523564631, 0.7246341840679216, 1.642362470033487]
    drawn = machine.rng(42).brownian_paths([0.1, 0.5, 0.75, 2, 3])
    assert_within(drawn, np.array([*path, 1.553315019439388]), 1e-13)


def test_brownian_motions(machine):
    for motion in (
        unpickled("motion"),
        machine.rng(SEED).brownian_motion(-1, 2, 2, resolution=3 / 2**15),
    ):
        assert_within(motion(0.3), np.array([-0.6662922793028129, 0.2800081118608381]), 1e-13)
        assert_within(motion(0.3, 1.9), np.array([0.7695992745635913, 1.3709090292379928]), 1e-13)
    batch = gpugauss.BatchGenerator([1, 2], device=machine.device)
    from_seeds = batch.brownian_motion(0, 1, 1, dtype="float32", resolution=2**-15)
    for motion in unpickled("batch-motion"), from_seeds:
        assert_within(motion(0.3), np.array([[0.3221888], [-2.0112224]]), 3e-5)


def test_a_float32_motion_of_release_0_2(machine):
    """That release wrote the file, and gave these values on the compiled CPU path."""
    stored = unpickled("float32-motion")
    options = {"dtype": "float32", "resolution": (500 - 0.3) / 2**15}
    for motion in stored, machine.rng(SEED).brownian_motion(0.3, 500, 2, **options):
        assert motion.resolution == options["resolution"]
        assert_within(motion(123.4), np.array([16.70006752, -0.69575554]), 1e-4)
        assert_within(motion(123.4, 123.401), np.array([0.00131226, 0.03107852]), 1e-5)
        assert_same(motion(123.4, 123.401), host(motion(123.401)) - host(motion(123.4)))


def test_a_motion_with_40_levels(machine):
    assert unpickled("motion").resolution == 3 / 2**15
    restored = pickle.loads((STORED / "v2-motion.pickle").read_bytes())
    for motion in restored, machine.rng(SEED).brownian_motion(-1, 2, 2):
        assert_within(motion(0.3), np.array([-0.6661617834420144, 0.27996010601251525]), 1e-13)
        short = [-2.7823164157614322e-05, 1.4590197123243165e-06]
        assert_within(motion(0.3, 0.3 + 1e-9), np.array(short), 1e-13)


def test_a_scipy_engine_of_release_0_3():
    """It had given four points of Sobol(2, seed=42)."""
    engine = unpickled("scipy-engine")
    assert engine.random().tolist() == [[0.9175055399956213, 0.3374368655024478]]
    result = integrate.qmc_quad(lambda x: x[0] * x[1], [0, 0], [1, 1], qrng=engine.reset())
    assert abs(result.integral - 0.25) < 1e-4
