"""The steps of every draw: check the arguments, reserve samples, and have a back end fill them."""

from gpugauss._backends.cuda.backend import CudaBackend
from gpugauss._backends.cuda.cursor import DeviceCursor
from gpugauss._backends.protocol import Backend
from gpugauss._draw.draw import Drawer
from gpugauss._draw.quick import QuickDrawer
from gpugauss._sequence.cursor import Cursor, Position


def drawer(request: str, backend: Backend, position: Position, capturable: bool) -> Drawer:
    """Return the Drawer for a generator at this position."""
    if capturable and isinstance(backend, CudaBackend):
        return Drawer(request, backend, DeviceCursor(backend, position))
    return QuickDrawer(request, backend, Cursor(position))
