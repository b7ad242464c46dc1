"""The one path of a draw: check the arguments, reserve samples, have a back end fill them."""

from gpugauss._backends.cuda.backend import CudaBackend
from gpugauss._backends.cuda.cursor import DeviceCursor
from gpugauss._backends.protocol import Backend
from gpugauss._draw.draw import Drawer
from gpugauss._draw.quick_cpu import QuickCpuDrawer
from gpugauss._draw.quick_cuda import QuickCudaDrawer
from gpugauss._sequence.cursor import Cursor, Position


def cursor(backend: Backend, position: Position, capturable: bool) -> Cursor:
    if capturable and isinstance(backend, CudaBackend):
        return DeviceCursor(backend, position)
    return Cursor(position)


def drawer(request: str, backend: Backend, cursor: Cursor) -> Drawer:
    """Return the quickest drawer for this pair."""
    if not cursor.is_plain:
        return Drawer(request, backend, cursor)
    quick = QuickCudaDrawer if isinstance(backend, CudaBackend) else QuickCpuDrawer
    return quick(request, backend, cursor)
