"""Every back end against the definition in higher precision, at the words most likely to break."""

import numpy as np
import pytest

from gpugauss import reference
from gpugauss._backends.cuda.tables import box_muller_table
from tests import exact
from tests.exact import EDGE_WORDS
from tests.helpers import BOUND, host, state_before, words_of

ORDINARY_WORDS = words_of(0, 40).tolist()
TAIL_WORDS = [word >> shift for shift, word in enumerate(words_of(1, 64).tolist())]
ALL_WORDS = [*EDGE_WORDS, *ORDINARY_WORDS, *TAIL_WORDS, *(2**64 - 1 - w for w in TAIL_WORDS)]


def draw_at(rng, words, count, dtype, **options):
    rng.state = state_before(*words)
    return host(rng.standard_normal(count, dtype, **options))


def worst(samples, expected):
    return max(map(exact.error, samples, expected))


def test_a_state_can_be_made_for_any_words(machine):
    rng = machine.rng()
    for pair in zip(EDGE_WORDS, EDGE_WORDS[::-1], strict=True):
        rng.state = state_before(*pair)
        assert tuple(host(rng.random_raw(2)).tolist()) == pair


def test_box_muller_float32(machine):
    rng = machine.rng()
    angles = [k * 2**21 + step & 2**23 - 1 for k in range(4) for step in (-1, 0)]
    for word in ALL_WORDS:
        for with_angle in word, *(word >> 23 << 23 | angle for angle in angles):
            pair = draw_at(rng, [with_angle], 2, "float32")
            assert worst(pair, exact.box_muller32(with_angle)) <= BOUND["float32"], hex(with_angle)
            assert pair.all()


def test_box_muller_float64(machine):
    rng = machine.rng()
    pairs = [(radius, angle) for radius in (0, 5, 2**64 - 1) for angle in ALL_WORDS]
    pairs += [(radius, angle) for radius in ALL_WORDS for angle in (0, 2**62, ORDINARY_WORDS[0])]
    pairs += [
        (radius, (k << 62) + 2**bits - 9 & 2**64 - 1)
        for radius in ORDINARY_WORDS[:3]
        for k in range(4)
        for bits in range(14)
    ]
    for words in pairs:
        pair = draw_at(rng, words, 2, "float64")
        assert worst(pair, exact.box_muller64(*words)) <= BOUND["float64"], words
        assert pair.all(), words


@pytest.mark.parametrize("dtype", BOUND)
def test_inverse_cdf(machine, dtype):
    rng = machine.rng()
    for word in ALL_WORDS:
        sample = draw_at(rng, [word], 1, dtype, method="inverse-cdf")
        assert worst(sample, [exact.inverse_cdf(word)]) <= BOUND[dtype], hex(word)


@pytest.mark.parametrize("dtype", BOUND)
@pytest.mark.parametrize("terms", [1, 3])
def test_clt(machine, dtype, terms):
    rng = machine.rng()
    for word in EDGE_WORDS:
        sample = draw_at(rng, [word, word], 1, dtype, method="clt", terms=terms)
        halves = [word % 2**32, word >> 32, word % 2**32][:terms]
        assert worst(sample, [exact.clt(halves)]) <= BOUND[dtype]


@pytest.mark.parametrize("half", [0, 2**32 - 1, 2**31, 0x12345678])
def test_long_sums_at_their_ends(half):
    for terms in *range(1, 1001), 4097, 65535, 65536:
        words = np.full((terms + 1) // 2, half << 32 | half, np.uint64)
        bound = BOUND["float64"] * (10 if terms > 1000 else 1)
        assert worst(reference.clt(words, terms), [exact.clt([half] * terms)]) <= bound, terms


@pytest.mark.parametrize(
    ("dtype", "method", "reach"),
    [
        ("float32", "box-muller", 7.63),
        ("float64", "box-muller", 9.49),
        ("float32", "inverse-cdf", 9.16),
        ("bfloat16", "box-muller", 7.62),
        ("float16", "box-muller", 7.63),
    ],
)
def test_reach(machine, dtype, method, reach):
    sample = draw_at(machine.rng(), [0, 0], 1, dtype, method=method)
    assert round(abs(float(sample[0])), 2) == reach


def test_the_float64_table_is_correctly_rounded():
    mp, table = exact.mp, box_muller_table()
    assert table[:128, 1].tolist() == [float(2 * mp.log(2 * c)) for c in table[:128, 0]]
    turns = [(i + 0.5) / 128 for i in range(256)]
    assert table[128:].tolist() == [[float(mp.cospi(t)), float(mp.sinpi(t))] for t in turns]
