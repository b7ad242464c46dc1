"""How many of PyTorch's samplers an override replaces."""

OFF, NORMAL, ALL = range(3)  # Each level overrides more samplers than the one before.
LEVELS = {"normal": NORMAL, "all": ALL}


class Overrides:
    """A set of active overrides. The highest level applies."""

    def __init__(self, minimum: int = OFF) -> None:
        self._minimum = minimum
        # An item for each override. `append` and `pop` need no lock, and Ctrl-C cannot split them.
        self.active: dict[int, list[None]] = {NORMAL: [], ALL: []}

    def level(self) -> int:
        if self.active[ALL]:
            return ALL
        return max(NORMAL, self._minimum) if self.active[NORMAL] else self._minimum


IN_FORCE = Overrides()  # for all threads
