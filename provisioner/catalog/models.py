"""Which releases write and load what a saved model holds. models.toml explains the facts."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

from packaging.specifiers import SpecifierSet

from provisioner.catalog.compat import own_keras2
from provisioner.catalog.data import load
from provisioner.catalog.releases import cached_per_releases, releases, version_key
from provisioner.catalog.spans import within

TABLE = Path(__file__).parent / "data" / "model_facts.txt"

Kind = Literal["op", "contrib-op", "layer", "producer"]


def model_rules() -> dict[str, Any]:
    return load("models")


def minors_in(specifier: str) -> list[str]:
    return list(SpecifierSet(specifier).filter(releases()))


@cached_per_releases
def names_of(kind: Kind) -> dict[str, list[str]]:
    """The releases that have each name, oldest first. `Conv1D.groups` is a part of `Conv1D`."""
    table: dict[str, list[str]] = {}
    for line in TABLE.read_text(encoding="utf-8").splitlines():
        if line.startswith(f"{kind} "):
            _, spans, *names = line.split()
            having = list(within(spans, tuple(releases())))
            table |= dict.fromkeys(names, having)
    return table


def releases_with_op(name: str) -> set[str]:
    """Some ops began in tf.contrib and moved to the core."""
    return {*names_of("op").get(name, ()), *names_of("contrib-op").get(name, ())}


# What a model requires of a release is written `KIND:VALUE`, so that it can go among the names
# that a project's code uses.


def is_requirement(name: str) -> bool:
    return name.startswith(("since:", "own-keras:", "python:", "add-on:", "op:"))


def meets(requirement: str, minor: str, compat: str = "", pythons: Collection[str] = ()) -> bool:
    kind, _, value = requirement.partition(":")
    if kind == "since":
        return version_key(minor) >= version_key(value)
    if kind == "own-keras":
        has_keras_2 = own_keras2(minor) or bool(compat)
        return {"1": minor.startswith("1."), "2": has_keras_2, "3": not has_keras_2}[value]
    if kind == "python":
        return not set(value.split()).isdisjoint(pythons or releases()[minor].pythons)
    if kind == "add-on":
        return minor in minors_in(model_rules()["add-ons"][value].get("releases", ""))
    return minor in releases_with_op(value)


def described(requirement: str) -> str:
    """To follow "lacks"."""
    kind, _, value = requirement.partition(":")
    return {
        "since": f"the format of {value}",
        "own-keras": f"Keras {value}",
        "python": f"Python {value.replace(' ', ' or ')} (for a Lambda layer)",
        "add-on": value,
    }.get(kind, f"the op {value}")
