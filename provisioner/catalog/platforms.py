"""The platforms that environments are made for."""

from functools import cache
from typing import NamedTuple

from provisioner.catalog.data import load

# WSL2 gives the second inside the first, with the same GPUs.
WINDOWS, LINUX = "win-64", "linux-64"


class Platform(NamedTuple):
    """platforms.toml explains the fields."""

    name: str
    label: str
    architecture: str
    triple: str
    selector: str
    markers: dict[str, str]
    virtual: dict[str, str]
    base: list[str]
    library: str
    program: str
    toolkits: tuple[str, ...] = ()

    @property
    def has_glibc(self) -> bool:
        return "__glibc" in self.virtual

    def marker_values(self, python: str) -> dict[str, str]:
        """A minor version of Python stands for its last patch."""
        parts = python.split(".")
        return self.markers | {
            "python_version": ".".join(parts[:2]),
            "python_full_version": ".".join([*parts, "99"][:3]),
        }


@cache
def platforms() -> dict[str, Platform]:
    """The first is the one to assume where nothing tells."""
    return {name: Platform(name, **row) for name, row in load("platforms").items()}


def platform_of_library(file_name: str) -> str:
    """By its ending. A name that ends in a version belongs to the first platform."""
    ending = file_name.lower().rpartition(".")[2]
    rows = (row.name for row in platforms().values() if row.library.endswith(f".{ending}"))
    return next(rows, next(iter(platforms())))


def supported_platforms() -> str:
    """`x86-64 Linux and Windows`, for messages."""
    rows = platforms().values()
    return ", and ".join(
        f"{kind} {' and '.join(row.label for row in rows if row.architecture == kind)}"
        for kind in dict.fromkeys(row.architecture for row in rows)
    )
