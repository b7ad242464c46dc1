"""Finding a library that the program has imported, without importing it."""

import sys
from typing import Any


def loaded(name: str) -> Any:
    """Return a module, or None if it is not imported or another thread is still importing it."""
    module = sys.modules.get(name)
    if module is None or getattr(module.__spec__, "_initializing", False):
        return None
    return module
