import warnings

import pytest

import gpugauss


@pytest.fixture
def streams():
    return gpugauss.default_rng(1, device="cpu").streams()


@pytest.fixture
def numba_cuda(cuda):
    pytest.importorskip("numba_cuda")
    import numba.cuda

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Grid size")
        yield numba.cuda
