"""Which releases have a name such as `tf.contrib.slim.conv2d` or `keras.engine.topology`."""

from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from provisioner.catalog.data import load
from provisioner.catalog.releases import cached_per_releases, releases
from provisioner.catalog.spans import within

TABLE = Path(__file__).parent / "data" / "api_names.txt"


class KerasSeries(NamedTuple):
    releases: list[str]  # those of TensorFlow that it works with
    version: str = ""  # the one that was read; empty where TensorFlow brings it


@cached_per_releases
def keras_series() -> dict[str, KerasSeries]:
    """The versions of the `keras` package that the table tells apart, oldest first."""
    found = {}
    for series, row in load("companions")["keras"].items():
        supported = list(SpecifierSet(row["releases"]).filter(releases()))
        found[series] = KerasSeries(supported, row.get("version", ""))
    return found


def has(name: str, minor: str) -> bool:
    """A name that the table doesn't list is judged by the module that it is in."""
    return minor in releases_with(name)


@cached_per_releases
def releases_with(name: str) -> frozenset[str]:
    """`keras.*` counts for a release if any Keras that works with the release has it."""
    if name.partition(".")[0] == "keras":
        return frozenset(m for each in keras_with(name) for m in keras_series()[each].releases)
    return _versions_with(name, tuple(releases()))


def keras_with(name: str) -> frozenset[str]:
    return _versions_with(name, tuple(keras_series()))


@cache
def known_names(module: str = "") -> frozenset[str]:
    """The undotted names that are listed in that module, or by default in any."""
    tables = [_table().get(module, [])] if module else _table().values()
    return frozenset(name for rows in tables for _, names in rows for name in names.split())


def _versions_with(name: str, versions: tuple[str, ...]) -> frozenset[str]:
    while name:
        name, _, last = name.rpartition(".")
        for spans, names in _table().get(name, ()):
            if f" {last} " in names:
                return frozenset(within(spans, versions))
    return frozenset(versions)


@cache
def _table() -> dict[str, list[tuple[str, str]]]:
    table = defaultdict(list)
    for line in TABLE.read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            module, spans, names = line.split(" ", 2)
            table[module].append((spans, f" {names} "))
    return table
