"""Drawing random numbers inside functions that Numba compiles.

Import this module, and pass `Generator.streams()` as an argument to a `numba.njit` function or a
`numba.cuda.jit` kernel. The module has no names of its own, and raises `ImportError` without Numba.

In compiled code, `rng = streams[i]` is stream `i` at its start. Give each thread or iteration its
own `i`. `rng` has these methods, whose arguments are all optional and mean what they do on a
`Generator`:

- `rng.standard_normal(size, dtype, out)`
- `rng.normal(loc, scale, size, dtype, out)`
- `rng.random(size, dtype, out)`
- `rng.random_raw(size)`

`dtype` must be a constant, float64 or float32. `loc` and `scale` must be numbers, and a negative or
NaN `scale` gives NaN. A CUDA kernel cannot allocate an array, so give it `out` instead of `size`.

Examples
--------
>>> import numba, gpugauss.numba
>>> @numba.njit
... def first(streams, i):
...     return streams[i].standard_normal()
>>> streams = gpugauss.default_rng(42).streams()
>>> round(first(streams, 7), 4)
0.0267
>>> round(streams.generator(7).standard_normal(), 4)  # the same stream, outside Numba
0.0267
"""

import importlib

from gpugauss._util import extras

extras.require("numba", "numba")
importlib.import_module("gpugauss.numba._cpu")
importlib.import_module("gpugauss.numba._parallel")
importlib.import_module("gpugauss.numba._kernels")
