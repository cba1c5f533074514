"""A change to the request that may cure a failure."""

from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from provisioner.catalog.conda_names import pypi_name
from provisioner.problems import Edit, Problem, adding
from provisioner.project.edits import joined
from provisioner.project.request import FIELDS, Request

# What holds only for the release that it was chosen for.
_OF_A_RELEASE = ("python", "compat")


class Change(NamedTuple):
    edit: Edit = Edit()
    is_explained: bool = False  # a probe or a table shows that it supplies what is missing
    question: str = ""  # must be answered with yes before it is even tried
    reinstalls: tuple[str, ...] = ()  # packages whose files are damaged
    obstacle: Problem | None = None  # why it can be tried, but not kept

    def __str__(self) -> str:
        edit, parts = self.edit, [f"{name} installed again" for name in self.reinstalls]
        for name, value in edit.set.items():
            if value:
                parts.append(
                    FIELDS[name].label if value is True else f"{FIELDS[name].label} {value}"
                )
        parts += edit.add.get("requirements", ())
        parts += [f"{spec} from conda" for spec in edit.add.get("conda_requirements", ())]
        parts += [f"{name}'s build" for name in edit.add.get("builds", {}).values() if name]
        parts += [f"source {source}" for source in edit.add.get("sources", {}).values() if source]
        for name in ("overrides", "channels", "ignore_caps", "platforms", "importable"):
            parts += [f"{FIELDS[name].label} {item}" for item in edit.add.get(name, ())]
        asked = Request("").updated(Edit(add=edit.add)).package_names
        return ", ".join([*parts, *(f"no {name}" for name in edit.drop if name not in asked)])

    @property
    def moves_something(self) -> bool:
        """False for one that only adds packages."""
        added = (text for texts in self.edit.add.values() for text in texts)
        return bool(self.edit.set) or any(mark in text for text in added for mark in "<>=")

    def then(self, later: "Change") -> "Change":
        """Both, as one change."""
        edit = self.edit
        if "tensorflow" in later.edit.set:
            edit = edit._replace(set={k: v for k, v in edit.set.items() if k not in _OF_A_RELEASE})
        return Change(
            joined(edit, later.edit),
            self.is_explained and later.is_explained,
            reinstalls=self.reinstalls + later.reinstalls,
            obstacle=self.obstacle or later.obstacle,
        )


class Kept(NamedTuple):
    """A change that was saved, as it is reported."""

    change: str
    because: str


def combined(changes: Iterable[Change]) -> Change:
    return reduce(Change.then, changes, Change())


def explained(edit: Edit, question: str = "") -> Change:
    return Change(edit, is_explained=True, question=question)


def bounded(request: Request, package: str, bound: str, version: Version) -> Edit:
    """What was asked of the package stays, as far as `version` meets it."""
    for spec in request.conda_requirements:
        if pypi_name(spec.name) == package:
            return Edit(add={"conda_requirements": (f"{spec.name} {bound}",)})
    asked = next((r.parsed for r in request.requirements if r.name == package), None)
    if not asked:
        return adding(package + bound)
    new = SpecifierSet(bound)
    sides = {each.operator[0] for each in new}
    kept = [s for s in asked.specifier if s.contains(version) and s.operator[0] not in sides]
    clauses = sorted(map(str, [*kept, *new]), reverse=True)
    extras = f"[{','.join(sorted(asked.extras))}]" if asked.extras else ""
    marker = f"; {asked.marker}" if asked.marker else ""
    return adding(f"{package}{extras}{','.join(clauses)}{marker}")
