"""Which releases have a name such as `tf.contrib.slim.conv2d` or `keras.engine.topology`."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from provisioner.catalog.data import load
from provisioner.catalog.releases import cached_per_releases, releases
from provisioner.catalog.spans import within

TABLE = Path(__file__).parent / "data" / "api_names.txt"


class KerasSeries(NamedTuple):
    """A series of the `keras` package, such as 2.3."""

    releases: list[str]  # the releases of TensorFlow that it works with
    version: str = ""  # the one that the table was read from; empty where TensorFlow brings it


@cached_per_releases
def keras_series() -> dict[str, KerasSeries]:
    """Return the series of the `keras` package that the table tells apart, oldest first."""
    found = {}
    for series, row in load("companions")["keras"].items():
        supported = list(SpecifierSet(row["releases"]).filter(releases()))
        found[series] = KerasSeries(supported, row.get("version", ""))
    return found


def standalone_keras(minor: str, having: Collection[str] = ()) -> list[str]:
    """Return the series of the `keras` package that can be added to a release, oldest first.

    Only those count that have every dotted name in `having`. There are none for a release that
    brings its own Keras.
    """
    found = []
    for series, row in keras_series().items():
        has_the_names = all(series in keras_with(name) for name in having)
        if row.version and minor in row.releases and has_the_names:
            found.append(series)
    return found


def release_has(name: str, minor: str) -> bool:
    """Whether the release `minor` has a dotted name such as `tf.contrib.slim`.

    A name that the table doesn't list is judged by the module that it is in, so a misspelt one
    counts as there. `keras.*` counts if any Keras that works with the release has it.
    """
    return minor in releases_with(name)


@cached_per_releases
def releases_with(name: str) -> frozenset[str]:
    """Return the minor versions of TensorFlow that have a dotted name.

    `keras.*` counts for a release if any Keras that works with the release has it. A name that the
    table doesn't list is judged by the module that it is in.
    """
    if name.partition(".")[0] == "keras":
        return releases_for_keras(keras_with(name))
    return _versions_with(name, tuple(releases()))


def releases_for_keras(series: Iterable[str]) -> frozenset[str]:
    """Return the releases of TensorFlow that work with any of these series of Keras."""
    return frozenset(minor for each in series for minor in keras_series()[each].releases)


def keras_with(name: str) -> frozenset[str]:
    """Return the series of the `keras` package that have a dotted name such as `keras.engine`.

    The series that come with TensorFlow count too. A name that the table doesn't list, such as a
    misspelt one, is taken to be wherever its module is.
    """
    return _versions_with(name, tuple(keras_series()))


@cache
def known_names(module: str = "") -> frozenset[str]:
    """Return the undotted names that the table lists in `module`, or by default in any module.

    `module` is spelled like `tf.nn`. The table lacks the names that are in every version of their
    module, so these aren't all that exist.
    """
    rows_of_modules = [_table().get(module, [])] if module else _table().values()
    known: set[str] = set()
    for rows in rows_of_modules:
        for _spans, names in rows:
            known.update(names.split())
    return frozenset(known)


def _versions_with(name: str, versions: tuple[str, ...]) -> frozenset[str]:
    """Return those of `versions` that have a dotted name.

    If the table doesn't list the name, its module decides, and so on upwards. If it lists none of
    them, every version has the name.
    """
    while name:
        module, _, member = name.rpartition(".")
        for spans, names in _table().get(module, ()):
            if f" {member} " in names:
                return frozenset(within(spans, versions))
        name = module
    return frozenset(versions)


@cache
def _table() -> dict[str, list[tuple[str, str]]]:
    """Return the rows of api_names.txt by module, each as (spans of versions, names).

    The names stay one string with a space on either side of each, so that a search needn't split
    it.
    """
    table = defaultdict(list)
    for line in TABLE.read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            module, spans, names = line.split(" ", 2)
            table[module].append((spans, f" {names} "))
    return table
