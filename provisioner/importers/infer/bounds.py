"""What is known, before any solve, of the versions that work beside the chosen TensorFlow."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from provisioner.catalog.caps import caps_for
from provisioner.catalog.companions import add_on_ceilings
from provisioner.catalog.names import canonical
from provisioner.importers.infer.tensorflow_choice import TensorFlowChoice
from provisioner.importers.listing import Entry, ImportReport
from provisioner.importers.rules import rules
from provisioner.importers.versions import overlap
from provisioner.problems import Edit, Fix
from provisioner.project.request import Request


class _Bound(NamedTuple):
    """A pin outside `allowed` becomes `instead`, or else `allowed` itself."""

    allowed: str
    reason: str
    instead: str = ""
    warns: bool = True
    fixes: tuple[Fix, ...] = ()


def within_bounds(
    entry: Entry, tensorflow: TensorFlowChoice, typed: Request, report: ImportReport
) -> Entry:
    for bound in _bounds(entry, tensorflow, typed):
        if not overlap(entry.versions, bound.allowed):
            versions = SpecifierSet(bound.instead or bound.allowed)
            report.change(entry.written, f"changed to {versions}", bound.reason)
            if bound.warns:
                message = f"{entry} became {entry.name}{versions}: {bound.reason}."
                report.warn("pin-changed", message, *bound.fixes)
            entry = replace(entry, versions=versions)
    # An add-on's ceiling is only advice: it narrows a range, and moves no pin.
    minor = tensorflow.candidates[-1].minor if tensorflow.candidates else ""
    ceiling = minor and add_on_ceilings(minor).get(entry.name)
    if not ceiling or entry.pinned or not overlap(entry.versions, ceiling):
        return entry
    reason = f"later ones need more than TensorFlow {minor}"
    report.change(entry.written, f"held to {ceiling}", reason)
    return replace(entry, versions=entry.versions & ceiling)


def _bounds(entry: Entry, tensorflow: TensorFlowChoice, typed: Request) -> Iterator[_Bound]:
    """The strongest comes last."""
    name, version = entry.name, tensorflow.version
    if version:
        for row in rules()["allowed"].get(name, ()):
            if version in SpecifierSet(row["tensorflow"]) and (entry.exported or "reason" in row):
                reason = row.get("reason", f"TensorFlow {version} allows no other")
                yield _Bound(row["versions"], reason)
    if row := rules()["uninstallable"].get(name):
        yield _Bound(row["use"].partition(",")[0], row["reason"], row["use"])
    elif entry.exported and (use := rules()["first-wheels"].get(name)):
        yield _Bound(use.partition(",")[0], "older ones lack wheels", use, warns=False)
    if tensorflow.candidates and name not in map(canonical, typed.ignore_caps):
        keep = Fix("To keep it", Edit(add={"ignore_caps": (name,)}))
        caps = (c for p in typed.platforms for c in caps_for(tensorflow.candidates[-1], p))
        yield from (_Bound(c.allowed, c.reason, fixes=(keep,)) for c in caps if c.package == name)
