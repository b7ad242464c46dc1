"""The multivariate normal's `method` and `precision`."""

import numpy as np
import pytest
from scipy import linalg

import gpugauss
from gpugauss._distributions import factors
from gpugauss.reference import _components
from tests.distributions.test_multivariate import smooth_kernel, some_law
from tests.helpers import BOUND, assert_same, assert_within, reference_normals, refused

METHODS = [None, "cholesky", "eigh", "svd"]
TIED = {
    "identity": np.eye(6),
    "equicorrelated": 0.5 + 0.5 * np.eye(5),
    "a pair": np.array([[1, -0.3], [-0.3, 1]]),
    "circulant": linalg.circulant([3, 1, 0, 0, 0, 0, 0, 1]),
    "toeplitz": linalg.toeplitz(0.7 ** np.arange(9)),
    "two sectors": np.kron(np.eye(2), 0.4 + 0.6 * np.eye(10)) + 0.1,
    "singular": linalg.block_diag(np.ones((2, 2)), np.ones((2, 2)), 2),
}


def factor_of(matrix, method, kind="cov"):
    return factors.of(np.asarray(matrix)[None], kind, method, np.dtype(float)).factors[0]


@pytest.mark.parametrize("dimension", [1, 3, 8, 9, 40])
@pytest.mark.parametrize("dtype", BOUND)
def test_cholesky_is_numpys(machine, dimension, dtype):
    mean, cov = some_law(dimension)
    z = reference_normals(1, 50 * dimension, dtype).reshape(50, -1)
    samples = machine.rng(1).multivariate_normal(mean, cov, 50, method="cholesky", dtype=dtype)
    assert_within(samples, mean + z @ np.linalg.cholesky(cov).T, 10 * BOUND[dtype])


@pytest.mark.parametrize("method", ["eigh", "svd"])
def test_principal_components_by_hand(machine, method):
    z = reference_normals(1, 150).reshape(50, 3)
    for cov, factor in (
        (np.eye(3), np.eye(3)),
        (np.diag([1, 9, 1]), [[0, 1, 0], [3, 0, 0], [0, 0, 1]]),
        (1 + np.eye(3), [[2, 2, 0], [2, -1, 1], [2, -1, -1]] / np.sqrt([3, 6, 2])),
    ):
        samples = machine.rng(1).multivariate_normal(np.zeros(3), cov, 50, method=method)
        assert_within(samples, z @ np.transpose(factor), 1e-13)


@pytest.mark.parametrize("cov", [*TIED.values(), some_law(30)[1]], ids=[*TIED, "random"])
def test_principal_components_are_orthogonal_and_largest_first(cov):
    factor = factor_of(cov, "eigh")
    assert_within(factor.T @ factor, np.diag(np.linalg.eigvalsh(cov)[::-1]), 1e-13)
    assert_same(factor_of(cov, "svd"), factor)


@pytest.mark.parametrize("cov", TIED.values(), ids=TIED)
def test_any_choice_by_lapack_gives_the_same_components(cov):
    """Another root of the same matrix stands for another machine's signs, bases and rounding."""
    source, expected = np.random.default_rng(1), factor_of(cov, "eigh")
    for _ in range(20):
        root = expected @ np.linalg.qr(source.normal(size=cov.shape)).Q
        assert_within(root @ _components.rotation(root[None])[0], expected, 1e-13)


def test_lapacks_own_components_change_with_rounding():
    cov, noise = TIED["equicorrelated"], 1e-15 * np.random.default_rng(1).normal(size=(9, 5, 5))
    assert np.ptp(abs(np.linalg.eigh(cov + noise).eigenvectors), axis=0).max() > 0.5


@pytest.mark.parametrize("cov", TIED.values(), ids=TIED)
@pytest.mark.parametrize("method", METHODS)
def test_rounding_changes_no_factor(cov, method):
    source, expected = np.random.default_rng(1), factor_of(cov, method)
    for _ in range(20):
        noise = 1 + 2e-16 * source.normal(size=cov.shape)
        bound = 1e-7 if np.linalg.cond(cov) > 1e10 else 1e-13
        assert_within(factor_of(cov * (noise + noise.T) / 2, method), expected, bound)


@pytest.mark.parametrize(
    "cov",
    [
        np.ones((3, 3)),
        np.ones((50, 50), int),
        np.zeros((2, 2)),
        np.cov(np.random.default_rng(0).normal(size=(12, 3))),
        smooth_kernel(200),
        np.array([[1e-40, 0.5, 0], [0.5, 1e40, 0], [0, 0, 0]]),
    ],
)
@pytest.mark.parametrize("method", METHODS[1:3])
def test_hard_covariances_are_reproduced(cov, method):
    factor, units = factor_of(cov, method), np.sqrt(np.outer(np.diag(cov), np.diag(cov)))
    assert_within(factor @ factor.T, cov, 1e-11 * units)
    if method == "cholesky":
        assert not np.triu(factor, 1).any() and (np.diag(factor) >= 0).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dimension", [1, 4, 20])
def test_a_precision_gives_the_samples_of_its_inverse(machine, method, dimension):
    mean, cov = some_law(dimension)
    expected = machine.rng(1).multivariate_normal(mean, cov, 9, method=method)
    precision = machine.xp.asarray(np.linalg.inv(cov))
    samples = machine.rng(1).multivariate_normal(mean, size=9, precision=precision, method=method)
    assert_within(samples, expected, 1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_a_precision_in_mixed_units(method):
    units, cov = np.outer(*[[1e-30, 1, 1e30, 1e5]] * 2), some_law(4)[1]
    factor = factor_of(np.linalg.inv(cov) / units, method, "precision")
    assert_within(factor @ factor.T / units, cov, 1e-13)


def test_a_float32_inverse_is_a_precision():
    cov = (smooth_kernel(30) + 0.01 * np.eye(30)).astype("f4")
    precision = linalg.lu_solve(linalg.lu_factor(cov), np.eye(30, dtype="f4"))
    assert (precision != precision.T).any()
    samples = gpugauss.default_rng(1).multivariate_normal(np.zeros(30), precision=precision)
    assert_within(samples, gpugauss.default_rng(1).multivariate_normal(np.zeros(30), cov), 1e-3)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("size", [2, 5, 60])
def test_a_singular_precision_is_refused_however_it_rounds(dtype, size):
    source, rng = np.random.default_rng(1), gpugauss.default_rng(1, device="cpu")
    for _ in range(30):
        weights = source.random((size, size))
        laplacian = np.diag((weights + weights.T).sum(axis=0)) - weights - weights.T
        with refused(rng, ValueError, "precision is not positive definite, or is singular"):
            rng.multivariate_normal(np.zeros(size), precision=laplacian.astype(dtype))


@pytest.mark.parametrize(
    ("options", "error", "match"),
    [
        ({"cov": np.eye(2), "method": "pca"}, ValueError, "'cholesky', 'eigh' or 'svd', not 'pca'"),
        ({"cov": np.eye(2), "method": "box-muller"}, ValueError, "method must be"),
        ({"factor": np.eye(2), "method": "eigh"}, TypeError, "but factor is given"),
        ({"cov": np.eye(2), "precision": np.eye(2)}, TypeError, "exactly one of"),
        ({"cov": [[1, 0], [0.5, 1]], "method": "cholesky"}, ValueError, "cov is asymmetric"),
        ({"cov": [[1, 0.5], [0, 1]], "method": "cholesky"}, ValueError, "cov is asymmetric"),
        ({"cov": [[1, 2], [2, 1]], "method": "cholesky"}, ValueError, "cov is indefinite"),
        ({"cov": [[1, 2], [2, 1]], "method": "eigh"}, ValueError, "cov is indefinite"),
        ({"cov": [[1, np.nan], [0, 1]], "method": "cholesky"}, ValueError, "cov is not finite"),
        ({"precision": [1, 4]}, ValueError, r"precision must have shape \(2, 2\)"),
        ({"precision": [[1, 0], [0.5, 1]]}, ValueError, "precision is asymmetric"),
        ({"precision": -np.eye(2)}, ValueError, "precision is not positive definite"),
        ({"precision": [[1, 2], [2, 1]], "check_valid": "ignore"}, ValueError, "not positive"),
        ({"precision": np.diag([1, np.inf])}, ValueError, "precision is not finite"),
        ({"precision": 1e-10 * np.eye(2), "dtype": "f2"}, ValueError, "too small for float16"),
    ],
)
def test_refusals(machine, options, error, match):
    with refused(rng := machine.rng(1), error, match):
        rng.multivariate_normal([0, 0], **options)


def test_cholesky_sees_an_asymmetry_anywhere_in_a_large_matrix():
    rng = gpugauss.default_rng(1, device="cpu")
    for place in (0, 1), (63, 64), (149, 3), (3, 149), (148, 149):
        cov = np.eye(150)
        cov[place] = 0.1
        with refused(rng, ValueError, "asymmetric"):
            rng.multivariate_normal(np.zeros(150), cov, method="cholesky")


@pytest.mark.parametrize("method", METHODS[1:3])
def test_each_method_can_sample_the_nearest_matrix(method):
    def draw(cov, *options):
        return gpugauss.default_rng(1).multivariate_normal([0, 0], cov, 5, *options, method=method)

    assert_within(draw([[1, 2], [2, 1]], "ignore"), draw(np.full((2, 2), 1.5)), 1e-7)
