import pytest

pytest.importorskip("torch", reason="the tests of gpugauss.torch need PyTorch")
