"""A constant array that is cached on both the host and the GPU."""

from gpugauss._util.dtypes import AnyArray, HostArray


class MirroredArray:
    """A host array, with the device copies that GPU back ends have made of it."""

    __slots__ = ("copies", "host")

    def __init__(self, host: HostArray) -> None:
        self.host = host
        # Keyed by the device and the CUDA stream on which each copy is valid.
        self.copies: dict[object, AnyArray] = {}

    def __getitem__(self, rows: slice) -> "MirroredArray":
        part = self.host[rows]
        return self if len(part) == len(self.host) else MirroredArray(part)
