"""Devices, streams, events and graphs. Work runs only when something waits for it."""

import collections
import itertools
import threading

DEVICES = 2
lock = threading.RLock()
_local = threading.local()
_queues = {}  # (device, handle) -> Queue; handle 0 is the null stream
_handles = itertools.count(0x1000, 0x10)


class CUDARuntimeError(RuntimeError):
    def __init__(self, status, message=""):
        super().__init__(f"CUDA error {status}: {message}")
        self.status = status


def current_device():
    return getattr(_local, "device", 0)


class Device:
    def __init__(self, index=None):
        self.id = current_device() if index is None else index

    def __enter__(self):
        self._outer, _local.device = current_device(), self.id
        return self

    def __exit__(self, *_):
        _local.device = self._outer

    def synchronize(self):
        synchronize(self.id)


class Queue:
    def __init__(self, device, blocking):
        self.device = device
        self.blocking = blocking
        self.pending = collections.deque()
        self.capture = None

    def push(self, work):
        if self.capture:
            self.capture.nodes.append(lambda: work)
        else:
            self.pending.append(work)

    def mark(self):
        """Return a call that runs this queue up to here."""
        reached = []
        self.pending.append(lambda: reached.append(True))

        def run():
            with lock:
                while not reached:
                    self.pending.popleft()()

        return run

    def drain(self):
        if self.capture:
            raise CUDARuntimeError(900, "a capturing stream cannot be waited for")
        self.mark()()


def queue_of(handle):
    if handle in (0, 1):
        return _queues.setdefault((current_device(), 0), Queue(current_device(), False))
    if (current_device(), handle) not in _queues:
        raise CUDARuntimeError(400, "the stream is not one of the current device")
    return _queues[current_device(), handle]


def captures():
    return [queue.capture for queue in list(_queues.values()) if queue.capture]


def synchronize(device=None):
    for queue in list(_queues.values()):
        if queue.device == (current_device() if device is None else device):
            queue.drain()


def is_capturing(handle):
    if handle in (0, 1) and any(q.capture and q.blocking for q in list(_queues.values())):
        raise CUDARuntimeError(906, "the null stream would wait for a capturing stream")
    return queue_of(handle).capture is not None


class Event:
    _all = {}  # noqa: RUF012

    def __init__(self, block=False, disable_timing=False):
        self.ptr = next(_handles)
        self.complete = lambda: None
        self.capture = None
        Event._all[self.ptr] = self

    def record(self, stream=None):
        queue = queue_of((stream or get_current_stream()).ptr)
        self.capture = queue.capture
        if not queue.capture:
            self.complete = queue.mark()


def wait_event(handle, event_handle, flags=0):
    queue, event = queue_of(handle), Event._all[event_handle]
    if event.capture:
        queue.capture = event.capture  # The stream joins the capture.
    elif queue.capture and flags == 1:
        queue.capture.nodes.append(lambda: event.complete)
    elif queue.capture or flags:
        raise CUDARuntimeError(905, "a capture cannot wait for work outside it")
    else:
        queue.push(event.complete)


class Graph:
    def __init__(self, may_allocate):
        self.nodes = []  # Each returns the work of one replay.
        self.may_allocate = may_allocate

    def launch(self, stream=None):
        for node in self.nodes:
            queue_of((stream or get_current_stream()).ptr).push(node())


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else next(_handles)
        if not null:
            _queues[current_device(), self.ptr] = Queue(current_device(), not non_blocking)

    @classmethod
    def from_external(cls, obj):
        stream = cls(null=True)
        version, stream.ptr = obj.__cuda_stream__()
        assert version == 0
        return stream

    def __enter__(self):
        queue_of(self.ptr)
        _entered(current_device()).append(self)
        return self

    def __exit__(self, *_):
        _entered(current_device()).pop()

    def synchronize(self):
        queue_of(self.ptr).drain()

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        wait_event(self.ptr, event.ptr)

    def begin_capture(self, mode=None):
        assert self.ptr > 1
        queue_of(self.ptr).capture = Graph(may_allocate=mode != 0)  # 0 is the global mode.

    def end_capture(self):
        graph = queue_of(self.ptr).capture
        for queue in list(_queues.values()):
            if queue.capture is graph:
                queue.capture = None
        return graph


Stream.null = Stream(null=True)


def _entered(device):
    return _local.__dict__.setdefault("streams", {}).setdefault(device, [Stream.null])


def get_current_stream(device_id=-1):
    return _entered(current_device() if device_id == -1 else device_id)[-1]


def current_queue():
    return queue_of(get_current_stream().ptr)
