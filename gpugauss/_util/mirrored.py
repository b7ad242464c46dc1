"""A constant that both back ends read again and again."""

from gpugauss._util.dtypes import AnyArray, HostArray


class MirroredArray:
    """A host array, with the device copies that GPU back ends have made of it."""

    __slots__ = ("copies", "host")

    def __init__(self, host: HostArray) -> None:
        self.host = host
        self.copies: dict[
            object, AnyArray
        ] = {}  # by the device and CUDA stream that each is valid on

    def __getitem__(self, rows: slice) -> "MirroredArray":
        part = self.host[rows]
        return self if len(part) == len(self.host) else MirroredArray(part)
