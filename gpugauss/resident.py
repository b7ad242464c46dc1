"""A constant that both back ends read again and again."""

from gpugauss.dtypes import Array, HostArray


class Resident:
    """A host array, with the device copy that a GPU back end last made of it."""

    __slots__ = ("copy", "host")

    def __init__(self, host: HostArray) -> None:
        self.host = host
        self.copy: tuple[object, Array] = (None, None)  # where it is valid, and the copy

    def __getitem__(self, rows: slice) -> "Resident":
        part = self.host[rows]
        return self if len(part) == len(self.host) else Resident(part)
