"""The one path of a draw: check the arguments, reserve samples, have a back end fill them."""

from gpugauss._backends.cuda.backend import CudaBackend
from gpugauss._backends.cuda.cursor import DeviceCursor
from gpugauss._backends.protocol import Backend
from gpugauss._draw.draw import Drawer
from gpugauss._draw.quick_cpu import QuickCpuDrawer
from gpugauss._draw.quick_cuda import QuickCudaDrawer
from gpugauss._sequence.cursor import Cursor, Position


def drawer(request: str, backend: Backend, position: Position, capturable: bool) -> Drawer:
    """Return the drawer of a generator with one seed."""
    if not isinstance(backend, CudaBackend):
        return QuickCpuDrawer(request, backend, Cursor(position))
    if capturable:
        return Drawer(request, backend, DeviceCursor(backend, position))
    return QuickCudaDrawer(request, backend, Cursor(position))
