"""The one path of a draw: check the arguments, reserve samples, have a back end fill them."""

from gpugauss._backends.cuda.backend import CudaBackend
from gpugauss._backends.cuda.cursor import DeviceCursor
from gpugauss._backends.protocol import Backend
from gpugauss._draw.draw import Drawer
from gpugauss._draw.quick import QuickDrawer
from gpugauss._sequence.cursor import Cursor, Position


def drawer(request: str, backend: Backend, position: Position, capturable: bool) -> Drawer:
    """Return what a generator at this position draws with."""
    if capturable and isinstance(backend, CudaBackend):
        return Drawer(request, backend, DeviceCursor(backend, position))
    return QuickDrawer(request, backend, Cursor(position))
