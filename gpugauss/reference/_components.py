"""Principal components that are the same on every machine.

LAPACK is free to choose the sign of each eigenvector, and any basis for a repeated eigenvalue, and
its choice changes with the build and with rounding. The rules here remove that freedom.
"""

import math

import numpy as np

from gpugauss._util.dtypes import HostArray

# Standard deviations closer than this fraction count as equal. It is far above rounding error.
TIE = 2.0**-24
# A pivot is the first row that is at least this fraction of the longest. With 1 or another round
# number, symmetric matrices would have exact ties, which rounding would break.
_PIVOT = math.pi / 4


def _canonical(basis: HostArray) -> HostArray:
    """Return the rotations that turn a stack of orthonormal bases into their canonical ones.

    Each canonical vector is the projection of a coordinate axis onto what is left of the subspace.
    """
    count, _, size = basis.shape
    every, found = np.arange(count), np.zeros((count, size, size))
    squared_lengths = np.square(basis).sum(axis=-1)
    for j in range(size):
        is_long = squared_lengths >= _PIVOT**2 * squared_lengths.max(axis=-1, keepdims=True)
        vector, earlier = basis[every, is_long.argmax(axis=-1), :, None], found[:, :j]
        for _ in range(2 if j else 0):  # The second round removes the first one's rounding error.
            vector -= earlier.mT @ (earlier @ vector)
        vector /= np.sqrt(vector.mT @ vector)
        found[:, j] = vector[..., 0]
        squared_lengths -= np.square(basis @ vector)[..., 0]
    return found.mT


def rotation(roots: HostArray) -> HostArray:
    """Return the orthogonal W for which `root @ W` has principal components for its columns.

    `roots` is a stack of square factors of covariances. Rotating a factor keeps its covariance
    accurate in each entry, where an eigendecomposition would lose variables of small scale.
    """
    left, deviations, right = np.linalg.svd(roots)
    size = deviations.shape[-1]
    starts_group = np.ones((len(roots), size + 1), bool)
    starts_group[:, 1:-1] = -np.diff(deviations) > TIE * deviations[:, :1]
    result = np.empty_like(right)
    for start in np.flatnonzero(starts_group[:, :-1].any(axis=0)):
        (matrices,) = np.nonzero(starts_group[:, start])
        stops = start + 1 + starts_group[matrices, start + 1 :].argmax(axis=-1)
        for stop in np.unique(stops):
            some, group = matrices[stops == stop], slice(start, stop)
            result[some, :, group] = right[some, group].mT @ _canonical(left[some, :, group])
    return result


def descending(deviations: HostArray) -> HostArray:
    """Return the indices that sort from largest to smallest. Ties keep their order."""
    order = np.argsort(-deviations, kind="stable")
    ranked = deviations[order]
    groups = np.empty_like(order)
    groups[order] = np.cumsum(np.append(False, ranked[1:] < ranked[:-1] * (1 - TIE)))
    return np.argsort(groups, kind="stable")
