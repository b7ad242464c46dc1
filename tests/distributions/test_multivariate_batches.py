"""Batches of means and matrices in a multivariate draw."""

import numpy as np
import pytest

import gpugauss
from gpugauss._backends import second_pass
from gpugauss._backends.cuda import transfer
from gpugauss._distributions import moments
from tests.helpers import BOUND, REAL_DTYPES, assert_same, assert_within, capture, host, refused


def some_laws(means, covs, d):
    source = np.random.default_rng(d)
    roots = source.normal(size=(*covs, d, 2 * d)) / np.sqrt(2 * d)
    return source.normal(size=(*means, d)), roots @ roots.mT


def one_by_one(rng, shape, mean, kind, matrix, **options):
    means = np.broadcast_to(mean, shape + mean.shape[-1:])
    matrices = np.broadcast_to(matrix, shape + matrix.shape[-2:])
    drawn = [
        host(rng.multivariate_normal(means[index], **{kind: matrices[index]}, **options))
        for index in np.ndindex(shape)
    ]
    return np.reshape(drawn, means.shape)


def assert_equal_draws(actual, expected):
    """Only products of over 16 terms may round differently."""
    if expected.shape[-1] <= 16:
        assert_same(actual, expected)
    else:
        assert_within(actual, expected, 10 * BOUND[expected.dtype.name])


SHAPES = [  # the batch axes of the means and the matrices, the size, and the result's
    ((5,), (), None, (5,)),
    ((), (5,), None, (5,)),
    ((5,), (5,), 5, (5,)),
    ((1,), (1,), None, (1,)),
    ((3, 1), (4,), None, (3, 4)),
    ((4,), (3, 1), (2, 3, 4), (2, 3, 4)),
    ((), (1,), 6, (6,)),
]


@pytest.mark.parametrize(("means", "covs", "size", "shape"), SHAPES)
@pytest.mark.parametrize("d", [1, 3, 17])
def test_a_batch_is_its_draws_one_by_one(machine, means, covs, size, shape, d):
    (mean, cov), rng, twin = some_laws(means, covs, d), machine.rng(1), machine.rng(1)
    samples = rng.multivariate_normal(mean, cov, size)
    assert_equal_draws(samples, one_by_one(twin, shape, mean, "cov", cov))
    assert rng.state == twin.state


@pytest.mark.slow
def test_the_shapes_are_jaxs():
    jax = pytest.importorskip("jax")
    for means, covs, size, shape in SHAPES:
        mean, cov = some_laws(means, covs, 2)
        given = None if size is None else tuple(np.atleast_1d(size))
        assert (
            jax.random.multivariate_normal(jax.random.key(1), mean, cov, given).shape[:-1] == shape
        )


@pytest.mark.parametrize("kind", ["cov", "precision"])
@pytest.mark.parametrize("method", [None, "cholesky", "eigh"])
@pytest.mark.parametrize("d", [4, 12])
def test_a_matrix_has_the_same_factor_in_any_batch(machine, kind, method, d):
    mean, matrix = some_laws((7,), (7,), d)
    matrix[1], matrix[2] = np.eye(d), 1 + np.eye(d)
    if kind == "cov":  # singular, and invalid by rounding
        matrix[4], matrix[5] = 1, np.diag([-1e-17, *range(1, d)])
    samples = machine.rng(1).multivariate_normal(mean, **{kind: matrix}, method=method)
    assert_same(samples, one_by_one(machine.rng(1), (7,), mean, kind, matrix, method=method))


@pytest.mark.parametrize("shape", [(3, 2), (2, 5), (20, 3)])
@pytest.mark.parametrize("dtype", BOUND)
def test_a_batch_of_factors(machine, shape, dtype):
    factor, xp = np.random.default_rng(1).normal(size=(9, *shape)), machine.xp
    z = host(machine.rng(1).standard_normal((4, 9, shape[1]), dtype))
    samples = machine.rng(1).multivariate_normal(
        xp.ones(shape[0]), size=(4, 9), factor=xp.asarray(factor), dtype=dtype
    )
    assert_within(samples, 1 + np.einsum("bij,nbj->nbi", factor, z), BOUND[dtype])


@pytest.mark.parametrize(("d", "dtype"), [*((3, dtype) for dtype in REAL_DTYPES), (17, "float32")])
@pytest.mark.parametrize("covs", [(), (41,), (5, 1)])
@pytest.mark.parametrize("is_stored", [True, False])
def test_blocks_cuts_and_layouts_change_nothing(machine, monkeypatch, d, dtype, covs, is_stored):
    (mean, cov), xp = some_laws((5, 41), covs, d), machine.xp
    options = {"method": "cholesky", "dtype": dtype}
    expected = host(machine.rng(2).multivariate_normal(mean, cov, **options))
    monkeypatch.setattr(second_pass, "BLOCK_BYTES", 300 * d)
    monkeypatch.setattr(transfer, "BUFFER_BYTES", 400 * d)
    monkeypatch.setattr(moments, "BLOCK_VALUES", 10 * d * d)
    monkeypatch.setattr(moments, "MAX_STORED_BYTES", is_stored << 20)
    for out in xp.empty((5, 41, d), dtype), xp.empty((d, 41, 5), dtype).T, np.empty_like(expected):
        assert machine.rng(2).multivariate_normal(mean, cov, out=out, **options) is out
        assert_equal_draws(out, expected)
    rng, whole = machine.rng(2, capturable=True), np.broadcast_to(cov, (5, 41, d, d))
    parts = [rng.multivariate_normal(mean[i], whole[i], **options) for i in np.s_[:1, 1:]]
    assert_equal_draws(np.concatenate(list(map(host, parts))), expected)


@pytest.mark.parametrize("view", [np.s_[...], np.s_[::-1]])
@pytest.mark.parametrize("on_host", [False, True])
def test_the_means_may_be_the_output(machine, view, on_host):
    mean, cov = some_laws((70_001,), (), 2)
    expected = machine.rng(1).multivariate_normal(mean[view], cov)
    x = (np if on_host else machine.xp).array(mean)
    assert_same(machine.rng(1).multivariate_normal(x[view], cov, out=x), expected)


def test_an_empty_batch(machine):
    rng = machine.rng(1)
    assert rng.multivariate_normal(np.zeros((0, 2)), np.eye(2)).shape == (0, 2)
    assert rng.multivariate_normal([0, 0], np.zeros((3, 0, 2, 2))).shape == (3, 0, 2)
    assert rng.state == machine.rng(1).state


@pytest.mark.parametrize("method", [None, "cholesky"])
@pytest.mark.parametrize(
    ("bad", "match"), [(2, r"cov\[3, 17\] is indefinite"), (np.nan, r"cov\[3, 17\] is not finite")]
)
def test_a_bad_matrix_is_named_before_anything_is_drawn(machine, monkeypatch, method, bad, match):
    monkeypatch.setattr(moments, "BLOCK_VALUES", 40)
    cov, out = np.tile(np.eye(2), (4, 25, 1, 1)), np.zeros((4, 25, 2))
    cov[3, 17, 0, 1] = cov[3, 17, 1, 0] = bad
    with refused(rng := machine.rng(1), ValueError, match):
        rng.multivariate_normal([0, 0], cov, method=method, out=out)
    assert not out.any()


def test_a_batch_warns_once():
    with pytest.warns(RuntimeWarning, match=r"cov\[1\] is indefinite") as caught:
        gpugauss.default_rng(1).multivariate_normal([0], [[[1]], [[-1]], [[-2]]], None, "warn")
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("means", "covs", "size", "match"),
    [
        ((3,), (4,), None, r"mean \(3,\) and cov \(4,\) do not broadcast"),
        ((3,), (), 100, r"shape \(3,\) do not broadcast to size \(100,\).*as \(100, 3\) does"),
        ((), (3,), (3, 100), r"do not broadcast to size \(3, 100\)"),
        ((), (3,), (), r"do not broadcast to size \(\)"),
    ],
)
def test_shapes_that_do_not_broadcast(machine, means, covs, size, match):
    with refused(rng := machine.rng(1), ValueError, match):
        rng.multivariate_normal(*some_laws(means, covs, 2), size)


def test_a_bad_mean_anywhere_is_refused(machine, monkeypatch):
    monkeypatch.setattr(moments, "BLOCK_VALUES", 10)
    for bad, match in (np.nan, "mean is not finite"), (1e6, "mean is too large for float16"):
        with refused(rng := machine.rng(1), ValueError, match):
            rng.multivariate_normal([[0]] * 99 + [[bad]], [[1]], dtype="f2")


def test_a_capture_is_refused(cuda):
    rng = cuda.rng(1, capturable=True)
    before = rng.state
    with capture(cuda) as graph, pytest.raises(RuntimeError, match="a batch of means or matrices"):
        rng.multivariate_normal(np.zeros((3, 2)), np.eye(2))
    graph.replay()
    assert rng.state == before
