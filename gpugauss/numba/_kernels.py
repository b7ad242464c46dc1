"""Loading the support for kernels. If numba-cuda is unusable, only using a kernel raises."""

import importlib
import operator
import sys
from typing import Any

from numba.core.errors import TypingError
from numba.extending import overload, overload_method

from gpugauss.numba._cpu import STREAMS, StreamsType
from gpugauss.thread_streams import Streams


def _raise_in_kernels(cause: Exception) -> None:
    message = f"streams in a kernel need numba-cuda 0.27 or later; loading it gave {cause!r}"

    def raise_error(*_: object) -> None:
        raise TypingError(message)

    def index(streams: Any, index: Any) -> None:
        if streams == STREAMS:
            raise_error()

    # Older versions of numba-cuda use Numba's CPU types for a kernel's arguments, and newer ones
    # have their own.
    overload(operator.getitem, target="cuda")(index)
    overload_method(StreamsType, "generator", target="cuda")(index)
    if typeof := sys.modules.get("numba.cuda.typing.typeof"):
        typeof.typeof_impl.register(Streams)(raise_error)


try:
    importlib.import_module("numba_cuda")  # Without it, `numba.cuda` is Numba's own, older target.
    importlib.import_module("gpugauss.numba._cuda")
except Exception as error:
    _raise_in_kernels(error)
