"""Device memory: host memory that is poisoned when new, and freed in order with its stream."""

import bisect
import ctypes
import mmap
import weakref

import numpy as np

from tests.standin import streams

POISON = 0xFF  # NaN in every floating-point type
_HUGE = 1 << 29  # From here on, pages exist only where a kernel writes.
_MAP_NORESERVE = 0x4000

_libc = ctypes.CDLL(None)
_starts = []
_live = {}  # start -> (size, device)
_pinned = weakref.WeakValueDictionary()


class Usage:
    capacity = 80 << 30
    now = 0
    peak = 0


class OutOfMemoryError(MemoryError):
    pass


class Memory:
    def __init__(self, size):
        if not all(graph.may_allocate for graph in streams.captures()):
            raise streams.CUDARuntimeError(900, "cudaMalloc during a global capture")
        if Usage.now + size > Usage.capacity:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        self.device_id = streams.current_device()
        mapping = None
        if size >= _HUGE:
            mapping = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE)
            self.ptr = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
        else:
            pointer = ctypes.c_void_p()
            _libc.posix_memalign(ctypes.byref(pointer), 512, ctypes.c_size_t(max(size, 1)))
            self.ptr = pointer.value
            ctypes.memset(self.ptr, POISON, size)
        with streams.lock:
            bisect.insort(_starts, self.ptr)
            _live[self.ptr] = (size, self.device_id)
            Usage.now += size
            Usage.peak = max(Usage.peak, Usage.now)
        weakref.finalize(
            self, _release, streams.current_queue(), self.ptr, size, mapping
        ).atexit = False


def _release(queue, start, size, mapping):
    """CuPy's pool hands memory out again at once, for later work on the stream that took it."""

    def free():
        _starts.pop(bisect.bisect_left(_starts, start))
        del _live[start]
        if mapping is None:
            ctypes.memset(start, POISON, size)
            _libc.free(ctypes.c_void_p(start))

    Usage.now -= size
    queue.pending.append(free)


def device_of(address):
    """Return the device that a live allocation at this address is on, or None."""
    with streams.lock:
        place = bisect.bisect_right(_starts, address) - 1
        if place < 0:
            return None
        size, device = _live[_starts[place]]
        return device if address <= _starts[place] + size else None


def check_pointers(argument, device):
    """Fail if any word of a kernel's argument points at memory that the device cannot use."""
    for word in np.frombuffer(argument, np.uint64, len(argument) // 8).tolist():
        if 1 << 40 < word < 1 << 48 and device_of(word) != device:
            page = ctypes.c_void_p(word - word % mmap.PAGESIZE)
            if _libc.msync(page, ctypes.c_size_t(1), 1) == 0:  # It is an address, not a number.
                raise streams.CUDARuntimeError(700, f"{word:#x} is not live on device {device}")


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id=-1):
        self.ptr, self._owner = ptr, owner
        self.device_id = device_of(ptr) if device_id < 0 else device_id


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id


def alloc_pinned_memory(size):
    block = np.full(size, POISON, np.uint8)
    _pinned[block.ctypes.data] = block
    return block.data


def is_pinned(address):
    return any(start <= address < start + block.size for start, block in list(_pinned.items()))
