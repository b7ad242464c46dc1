"""Truncated normals. One loop handles any bounds, and a faster one handles common scalar ones."""

from typing import Any

import numpy as np

from gpugauss._backends.cpu.compiled import chunked, native
from gpugauss._backends.job import Job
from gpugauss._distributions.base import Distribution
from gpugauss._util.dtypes import FLOAT64, HostArray


def numbers(distribution: Distribution, *parameters: float) -> list[float] | None:
    """Return the faster loop's parameters, or None for a tail or a narrow interval."""
    found = np.resize(np.array(parameters, np.float64), 9)
    native.function("intervals.of_numbers", distribution.dtype.name).call(found)
    return None if found[-1] else found[:-1].tolist()


def fill(job: Job, out: HostArray) -> None:
    chunked.elementwise("truncated_by_bounds", job.distribution, job, job.parameters, FLOAT64, out)


def values(distribution: Distribution, words: HostArray, *parameters: Any) -> HostArray:
    result = np.empty(words.shape, distribution.dtype)
    chunked.elementwise("truncated_by_bounds", distribution, words, parameters, FLOAT64, result)
    return result
