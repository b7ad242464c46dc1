"""python -m tests.softgpu ARGUMENTS: run `python ARGUMENTS` on the software GPU."""

import os
import sys

from tests import softgpu

os.execve(sys.executable, [sys.executable, *sys.argv[1:]], os.environ | softgpu.environment())
