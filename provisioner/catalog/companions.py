"""What code and packages need beside TensorFlow, and neither files nor metadata say."""

import datetime
from dataclasses import dataclass, field
from functools import cache

from packaging.specifiers import SpecifierSet

from provisioner.catalog.data import as_fields, load
from provisioner.catalog.releases import version_key

EARLIEST_DATES: dict[str, datetime.date] = load("companions")["earliest-dates"]
COMPILED_IN_CONDA: dict[str, str] = load("companions")["compiled"]
NEVER_BUILT = frozenset[str](load("companions")["never-built"].split())


@dataclass(frozen=True)
class Sign:
    """companions.toml explains the fields."""

    label: str
    names: str = ""
    code: str = ""
    text: str = ""
    until: datetime.date | None = None
    beside: str = "keras"
    needs: list[str] = field(default_factory=list, compare=False)
    with_releases: str = ""
    tensorflow: str = ""
    keras: str = ""


@cache
def signs() -> list[Sign]:
    return [Sign(**as_fields(row)) for row in load("companions")["signs"]]


@cache
def usages() -> dict[str, Sign]:
    """By label, the signs that rule releases out by how a name is used and not by the name."""
    return {sign.label: sign for sign in signs() if sign.code and (sign.tensorflow or sign.keras)}


def add_on_ceilings(minor: str) -> dict[str, str]:
    """The versions of each add-on that were made for the release or an older one."""
    return {
        name: ceiling
        for name, table in load("companions")["ceilings"].items()
        for below, ceiling in reversed(table.items())
        if version_key(minor) < version_key(below)
    }


def first_use_of(package: str) -> list[str]:
    return list(load("companions")["first-use"].get(package, ()))


def made_for(minor: str) -> dict[str, str]:
    """The versions of the add-ons, and of a Keras that TensorFlow doesn't bring, that work."""
    rows = load("companions")["keras"]
    own = [
        s for s, row in rows.items() if "version" in row and minor in SpecifierSet(row["releases"])
    ]
    keras = {"keras": f">={own[0]},<{[*rows][[*rows].index(own[-1]) + 1]}"} if own else {}
    return add_on_ceilings(minor) | keras


def partners_of(name: str, version: str) -> list[str]:
    """The bounds on its dependencies that this version of a package lacks."""
    table = load("companions")["partners"].get(name, {})
    return next(
        (bounds for v, bounds in table.items() if version_key(version) < version_key(v)), []
    )
