"""Saved states, pickles, copies, children and threads."""

import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpugauss
from tests.helpers import assert_same, host, refused


def through_json(rng, machine):
    other = machine.rng(0)
    other.state = json.loads(json.dumps(rng.state))
    return other


TWINS = {
    "json": through_json,
    "pickle": lambda rng, _: pickle.loads(pickle.dumps(rng)),
    "copy": lambda rng, _: copy.copy(rng),
    "deepcopy": lambda rng, _: copy.deepcopy(rng),
}


@pytest.mark.parametrize("twin", TWINS.values(), ids=TWINS)
@pytest.mark.parametrize(
    ("draw", "dtype"), [("standard_normal", "f4"), ("standard_normal", "f8"), ("random", "f4")]
)
@pytest.mark.parametrize("capturable", [False, True])
def test_a_twin_continues_alike(machine, twin, draw, dtype, capturable):
    rng = machine.rng([3, 2**100], capturable=capturable)
    getattr(rng, draw)(3, dtype)
    rng.spawn(2)
    other = twin(rng, machine)
    assert other.device == rng.device
    assert_same(getattr(other, draw)(6, dtype), getattr(rng, draw)(6, dtype))
    assert other.spawn(1)[0].random_raw() == rng.spawn(1)[0].random_raw()


@pytest.mark.parametrize(
    "seed", [None, np.arange(3, dtype="u4"), ["0x10", "7"], range(3), True], ids=repr
)
def test_any_seed_survives_json(machine, seed):
    rng = machine.rng(seed)
    assert through_json(rng, machine).spawn(1)[0].random_raw() == rng.spawn(1)[0].random_raw()


def test_children_and_copies_keep_the_request(machine):
    rng = machine.rng(1, capturable=True)
    for other in rng.spawn(1)[0], copy.copy(rng), pickle.loads(pickle.dumps(rng)):
        saved = other.__getstate__()
        assert (saved["device"], saved["capturable"]) == (machine.device, True)


def test_spawn_is_numpys(machine):
    def children(make):
        sequence = np.random.SeedSequence(5, pool_size=8)
        rng = make(sequence)
        rng.standard_normal(7)
        return [*rng.spawn(2), *make(sequence).spawn(1), make(*sequence.spawn(1)), *rng.spawn(1)]

    numpys = children(lambda seed: np.random.Generator(np.random.PCG64DXSM(seed)))
    firsts = [child.random() for child in children(machine.rng)]
    assert firsts == [child.random() for child in numpys] and len(set(firsts)) == 5


def test_to_numpy_is_the_next_child(machine):
    rng, expected = machine.rng(5), np.random.SeedSequence(5).spawn(3)
    ours = rng.to_numpy(), rng.spawn(1)[0], rng.to_numpy()
    assert [child.random() for child in ours] == [machine.rng(seed).random() for seed in expected]
    assert isinstance(ours[0], np.random.Generator) and rng.random() == machine.rng(5).random()


def test_a_generator_for_a_seed_is_returned(machine):
    rng = machine.rng(1)
    assert gpugauss.default_rng(rng) is machine.rng(rng) is rng
    for options in {"device": "cuda:9"}, {"capturable": True}:
        with pytest.raises(ValueError, match="assign its state to a new generator"):
            gpugauss.default_rng(rng, **options)


def test_a_large_pool_survives_a_pickle():
    rng = gpugauss.default_rng(np.random.SeedSequence(1, pool_size=8192), device="cpu")
    assert pickle.loads(pickle.dumps(rng)).state == rng.state


def test_a_seed_list_can_change_afterwards(machine):
    seed = [1, 2]
    rng = machine.rng(seed)
    seed[0] = 9
    assert rng.spawn(1)[0].random_raw() == machine.rng([1, 2]).spawn(1)[0].random_raw()


@pytest.mark.parametrize(
    ("change", "match"),
    [
        ({"version": 2}, "stream version 2.*upgrade gpugauss"),
        ({"version": "1"}, "corrupt: its version is '1'"),
        ({"state": 12}, "corrupt: 12 is not a hexadecimal string"),
        ({"state": "-0x1"}, "corrupt: '-0x1' is not"),
        ({"state": hex(2**128)}, "must fit in 128 bits"),
        ({"increment": "0x2"}, "increment must be odd"),
        ({"spare": 0.25}, "spare 0.25 is not a known kind"),
        ({"spare": []}, "not a known kind"),
        ({"seed": 7}, "corrupt"),
        ({"seed": {"entropy": "0x1"}}, "it has no 'pool_size'"),
        ({"seed": {"entropy": None, "spawn_key": [], "pool_size": 4, "spawned": 0}}, "None is not"),
        ({"seed": {"entropy": "0x1", "spawn_key": [], "pool_size": 2**40, "spawned": 0}}, "pool"),
        ({"seed": {"entropy": "0x1", "spawn_key": [], "pool_size": 4, "spawned": -1}}, "spawned"),
    ],
    ids=str,
)
def test_a_corrupt_state_is_refused(machine, change, match):
    rng = machine.rng(1)
    with refused(rng, ValueError, match):
        rng.state = machine.rng(2).state | change


def test_a_foreign_state_is_refused(machine):
    rng = machine.rng(1)
    with refused(rng, TypeError, "state must be a dict"):
        rng.state = "saved"
    with refused(rng, ValueError, "its version is None"):
        rng.state = np.random.PCG64DXSM(1).state


@pytest.mark.parametrize("capturable", [False, True])
def test_threads_share_out_each_sample_and_child_once(machine, capturable):
    rng, sizes = machine.rng(1, capturable=capturable), [1, 7, 64, 1001] * 25

    def work(size):
        return host(rng.standard_normal(size)), rng.spawn(1)[0].random_raw()

    with ThreadPoolExecutor(4) as pool:
        parts, children = zip(*pool.map(work, sizes), strict=True)
    twin = machine.rng(1)
    assert_same(np.sort(np.concatenate(parts)), np.sort(host(twin.standard_normal(sum(sizes)))))
    assert sorted(children) == sorted(child.random_raw() for child in twin.spawn(len(sizes)))
