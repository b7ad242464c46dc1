"""A constant that both back ends read again and again."""

from gpugauss._util.dtypes import Array, HostArray


class Resident:
    """A host array, with the device copies that GPU back ends have made of it."""

    __slots__ = ("copies", "host")

    def __init__(self, host: HostArray) -> None:
        self.host = host
        self.copies: dict[object, Array] = {}  # by the device and queue that each is valid on

    def __getitem__(self, rows: slice) -> "Resident":
        part = self.host[rows]
        return self if len(part) == len(self.host) else Resident(part)
