"""The stream that a key names."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import define_prng_impl

import gpugauss
import gpugauss.jax as gj
from gpugauss._sequence.pcg import PcgState
from gpugauss.jax import _functions, _keys
from tests.helpers import assert_same
from tests.jax.helpers import assert_right, normals, start_of, threefry

# The key's data, then the state, the increment, and the first normal in float32.
KNOWN = [
    ([0, 0], 0x40D1E96BA2B33EB1C161392F9611828B, 0x7B0D7A0C4768569B658CE9D3BF925EE1, 0.718211),
    ([0, 1], 0xCC90977CAE4876A09C07687362CA9EE7, 0xEFE48D6BC90A75A67ADF1D5B292ABDAF, 0.270487),
    (
        [4294967295, 305419896],
        0x32194D17961B5195E5FCF58CC0CCCDF5,
        0x31EC5125B4EBF23D8FEF003C52192C95,
        0.715300,
    ),
    (
        [0, 0, 0, 0],
        0x00065593E68EB397BDA505F99E251D54,
        0x784C0357DB0DB798B38DA60A3BECB70D,
        0.965728,
    ),
    (
        [1, 2, 3, 4],
        0xD9A9E83264A49C1FF718E54B9946E1D4,
        0x3E46D891708DEE8A2F5027873D3F6C29,
        0.555268,
    ),
]


def unpacked(seed):
    return PcgState.unpack(np.asarray(seed).tobytes())


def test_the_cipher_gives_the_answers_of_random123():
    assert threefry([0] * 4, [0] * 4).tolist() == [0x9C6CA96A, 0xE17EAE66, 0xFC10ECD4, 0x5256A7D8]
    counter = 0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344
    key = 0xA4093822, 0x299F31D0, 0x082EFA98, 0xEC4E6C89
    assert threefry(counter, key).tolist() == [0x59CD1DBB, 0xB8879579, 0x86B5D00C, 0xAC8B6D84]


@pytest.mark.parametrize(("data", "state", "increment", "first"), KNOWN)
def test_known_answers(data, state, increment, first):
    key = jax.random.wrap_key_data(np.uint32(data), impl={2: "threefry2x32", 4: "rbg"}[len(data)])
    seed = unpacked(jax.jit(_keys.seed_of)(key))
    assert start_of(key) == {"state": state, "inc": increment}
    assert (seed.state, seed.increment) == (state, increment)
    assert_right(gj.normal(key), first)


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg", "unsafe_rbg"])
def test_legacy_keys_equal_typed_ones(impl):
    with jax.default_prng_impl(impl):
        typed, legacy = jax.random.key(5), jax.random.PRNGKey(5)
        assert_right(found := gj.normal(typed, 9), normals(typed, (9,)))
        assert_same(gj.normal(legacy, 9), found)
        assert_same(gj.normal(np.asarray(legacy), 9), found)


@pytest.mark.parametrize("impl", ["philox2x32", "philox4x32", "threefry4x32"])
def test_newer_kinds_of_key(impl):
    try:
        key = jax.random.key(5, impl=impl)
    except ValueError:
        pytest.skip(f"this JAX has no {impl}")
    assert_right(gj.normal(key, 9), normals(key, (9,)))


def test_a_custom_key_with_several_axes():
    def key(*shape):
        unused = dict.fromkeys(["seed", "split", "fold_in", "random_bits"])
        impl = define_prng_impl(key_shape=shape[-2:], **unused)
        data = np.arange(1, 1 + np.prod(shape), dtype=np.uint32).reshape(shape)
        return jax.random.wrap_key_data(data, impl=impl)

    assert_right(gj.normal(key(2, 2)), KNOWN[-1][-1])
    with pytest.raises(ValueError, match="single key"):
        gj.normal(key(3, 1, 1))
    with pytest.raises(TypeError, match="6 words of data, and the limit is 4"):
        gj.normal(key(2, 3))


def test_no_setting_of_jax_changes_a_value():
    key = jax.random.key(5)
    with jax.threefry_partitionable(False), jax.enable_x64(True):
        other = gj.normal(key, 9, "float32")
    assert_same(other, gj.normal(key, 9))


def first_values(keys):
    return np.asarray(jax.jit(jax.vmap(gj.normal))(keys))


@pytest.mark.parametrize("impl", ["threefry2x32", "rbg"])
def test_neighbouring_keys_are_unrelated(impl):
    keys = jax.vmap(lambda n: jax.random.key(n, impl=impl))(jnp.arange(10**6 + 1))
    assert gpugauss.check(first_values(keys)).passed


def test_unmixed_keys_would_fail(monkeypatch):
    monkeypatch.setattr(_functions, "seed_of", lambda key: jnp.tile(key, 4) | 1)
    jax.clear_caches()
    values = first_values(jax.vmap(jax.random.PRNGKey)(jnp.arange(10**6 + 1) * 2))
    jax.clear_caches()
    assert not gpugauss.check(values).passed


def test_split_and_folded_keys_have_streams_of_their_own():
    data, seeds = [], []
    for impl in "threefry2x32", "rbg":
        key = jax.random.key(0, impl=impl)
        folded = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(10**5))
        keys = jnp.concatenate([key[None], jax.random.split(key, 10**5), folded])
        data.append(len(np.unique(jax.random.key_data(keys), axis=0)))
        seeds.append(np.asarray(jax.jit(jax.vmap(_keys.seed_of))(keys)).view(np.uint64))
    for word in np.concatenate(seeds).T:
        assert len(np.unique(word)) == sum(data)


def test_jumps():
    seeds = np.random.default_rng(1).integers(2**32, size=(20, 8), dtype=np.uint32)
    seeds[0] = 2**32 - 1
    found = jax.jit(_keys.jumped)(seeds, _keys.jumps(3**35, 5))
    for seed, row in zip(seeds, np.asarray(found), strict=True):
        expected = [unpacked(seed).advanced(3**35 * n).packed for n in range(5)]
        assert [each.tobytes() for each in row] == expected
