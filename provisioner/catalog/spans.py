"""Runs of versions in the generated tables, such as `1.5-1.15,2.4-`."""

from collections.abc import Container, Sequence
from functools import cache
from itertools import groupby

from provisioner.catalog.releases import version_key


def spans_of(having: Container[str], versions: Sequence[str]) -> str:
    """One that reaches the newest version has no end."""
    runs = (list(run) for has, run in groupby(versions, having.__contains__) if has)
    return ",".join(f"{run[0]}-{'' if run[-1] == versions[-1] else run[-1]}" for run in runs)


@cache
def within(spans: str, versions: tuple[str, ...]) -> tuple[str, ...]:
    """A span with no end also holds for the releases that are newer than the table."""
    bounds = [(low, high or versions[-1]) for low, high in (s.split("-") for s in spans.split(","))]
    return tuple(
        version
        for version in versions
        for low, high in bounds
        if version_key(low) <= version_key(version) <= version_key(high)
    )
