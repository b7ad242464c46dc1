"""A statistical test of Brownian values. distributions/test_paths.py shows what it rejects."""

import numpy as np
from scipy import stats

from tests.helpers import host

UNEVEN = np.array([0.001, 0.3, 0.31, 1 / 3, 1.7, 2.0, 2.9])


def is_brownian(w, times):
    """Test each covariance against min(s, t), and the increments for law and independence."""
    w, count, expected = host(w).astype(float), len(w), np.minimum.outer(times, times)
    errors = (w.T @ w / count - expected) / np.sqrt((np.outer(times, times) + expected**2) / count)
    z = np.diff(w, axis=1, prepend=0) / np.sqrt(np.diff(times, prepend=0))
    is_normal = min(stats.kstest(column, "norm").pvalue for column in z.T) > 1e-4
    apart = max(abs(np.corrcoef(x.T) - np.eye(len(times))).max() for x in (z, z * z)) * count**0.5
    return {"covariance": abs(errors).max() < 4.2, "law": is_normal, "independence": apart < 4.2}
