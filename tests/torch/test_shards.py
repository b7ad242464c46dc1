"""A DTensor's shards hold their part of the one global draw."""

import os
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_two_processes(tmp_path):
    command = [sys.executable, "-m", "tests.torch.two_ranks"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    options["env"] = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([*command, rank, tmp_path / "store"], **options) for rank in "01"]
    try:
        results = [rank.communicate(timeout=120) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    for printed, errors in results:
        assert "a Partial placement has no values to fill" in printed, errors
