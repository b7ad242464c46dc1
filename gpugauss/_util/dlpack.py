"""Finding out whether an array that supports DLPack may be written."""

import ctypes
from typing import Any

READ_ONLY = "is read-only"
_UNMARKED = (
    "uses DLPack from before version 1.0, which cannot say whether an array is writable, so it"
    " counts as read-only; if it is writable, pass a NumPy or CuPy view of it"
)

_capsule_is = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(owner: Any, **options: object) -> object:
    """Return an array's capsule, of version 1.0 if the array supports that."""
    try:
        return owner.__dlpack__(**options, max_version=(1, 0))
    except TypeError:
        return owner.__dlpack__(**options)


def why_not_writable(capsule: object) -> str:
    """Read a capsule's flags, which CuPy ignores. Return "" if the array is writable."""
    if not _capsule_is(capsule, b"dltensor_versioned"):
        return _UNMARKED
    flags = ctypes.c_uint64.from_address(_capsule_pointer(capsule, b"dltensor_versioned") + 24)
    return READ_ONLY if flags.value & 0b11 else ""  # The second flag marks a copy.
