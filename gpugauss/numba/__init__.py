"""Import this, and functions that Numba compiles can draw from `Generator.streams()`.

>>> import numba, gpugauss.numba
>>> @numba.njit
... def first(streams, i):
...     return streams[i].standard_normal()
>>> streams = gpugauss.default_rng(42).streams()
>>> abs(first(streams, 7) - streams.generator(7).standard_normal()) < 1e-14
True
"""

import importlib

from gpugauss._util import extras

extras.require("numba", "numba")
importlib.import_module("gpugauss.numba._cpu")
importlib.import_module("gpugauss.numba._parallel")
importlib.import_module("gpugauss.numba._kernels")
