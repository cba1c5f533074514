"""The counted sets and their methods, as sets.toml lists them."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_FILE = Path(__file__).with_name("sets.toml")


@dataclass(frozen=True)
class Method:
    """A way to run and count cases, and a section of the page. sets.toml explains the fields."""

    heading: str
    text: str
    headline: str
    successes: list[str] = field(default_factory=lambda: ["passes"])
    always_shown: list[str] = field(default_factory=list)
    shows_cost: bool = False


@dataclass(frozen=True)
class CountedSet:
    """The cases behind one row of the page. sets.toml explains the fields."""

    name: str
    method: Method
    description: str
    tuned: bool
    runner: str
    minutes: int
    inputs: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)


def counted_sets() -> dict[str, CountedSet]:
    """Return every set by its name, in the page's order."""
    listed = tomllib.loads(_FILE.read_text("utf-8"))
    methods = {name: Method(**_as_fields(row)) for name, row in listed["methods"].items()}
    return {
        name: CountedSet(name, **_as_fields(row | {"method": methods[row["method"]]}))
        for name, row in listed["sets"].items()
    }


def _as_fields(row: dict[str, Any]) -> dict[str, Any]:
    """Return a TOML table with underscores for the hyphens in its keys."""
    return {key.replace("-", "_"): value for key, value in row.items()}
