"""Other tools' locks, which say which versions a project ran with: Pipenv, Poetry, uv, PDM, pylock.

packaging.pylock isn't used: it refuses a whole file for a fault in parts that aren't read here.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from provisioner.catalog.names import canonical
from provisioner.catalog.releases import Release
from provisioner.dependencies import with_dependencies
from provisioner.importers.formats.pip_lines import parse_versions, python_entry
from provisioner.importers.formats.toml_tables import parse_dependency, read_toml
from provisioner.importers.listing import Entry, Listing, ProjectLock, refuse_excess, unreadable
from provisioner.importers.rules import is_tensorflow
from provisioner.importers.versions import intersect, overlap
from provisioner.system.files import read_text


def recognises(name: str) -> bool:
    return bool(re.fullmatch(r"(pipfile|poetry|uv|pdm)\.lock|pylock(\.[^.]+)?\.toml", name.lower()))


def read(path: Path, listing: Listing) -> None:
    try:
        lock = (_pipenv if path.name.lower() == "pipfile.lock" else _toml)(path, listing)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        fix = "Restore it from version control, or give --from the file that it was made from."
        raise unreadable(path, "it is not a whole lock file", fix) from error
    listing.recorded += [entry for entry in reversed(lock.entries) if is_tensorflow(entry.name)]
    listing.lock = listing.lock or lock


def _pipenv(path: Path, listing: Listing) -> ProjectLock:
    document = json.loads(read_text(path))
    refuse_excess(path, len(packages := document["default"]))
    found = (parse_dependency(n, v, path, listing, parse_versions) for n, v in packages.items())
    entries = list(filter(None, found))
    if python := document.get("_meta", {}).get("requires", {}).get("python_version"):
        listing.recorded.append(python_entry(f"{python}.*", path))
    return ProjectLock(entries, {}, {entry.name for entry in entries})


def _toml(path: Path, listing: Listing) -> ProjectLock:
    document = read_toml(path)
    refuse_excess(path, len(packages := document.get("package", document.get("packages", []))))
    lock = ProjectLock([], {}, set())
    count = Counter(package["name"] for package in packages)
    for package in packages:
        name, source = canonical(package["name"]), package.get("source", {})
        lock.needs.setdefault(name, set()).update(_always_needed(package.get("dependencies", [])))
        forks = package.get("resolution-markers", []) if count[package["name"]] > 1 else []
        marker = package.get("marker") or package.get("markers") or " or ".join(forks)
        marker = marker.get("main", "") if isinstance(marker, dict) else marker
        groups = package.get("groups", [package.get("category", "main")])
        is_main = not ({"main", "default"}.isdisjoint(groups) or package.get("optional"))
        is_located = package.keys() & {"vcs", "directory", "archive", "git", "path"}
        if "." in (source.get("editable"), source.get("virtual")):
            lock.roots.update(lock.needs[name])
        elif "version" in package and source.keys() <= {"registry"} and not is_located:
            if re.search(r"\b(extras?|dependency_groups)\b", marker):
                continue
            table = {"version": package["version"]} | ({"markers": marker} if marker else {})
            if entry := parse_dependency(name, table, path, listing, parse_versions):
                lock.entries.append(entry)
            # pylock lists just what is installed. Poetry's roots are in its pyproject.toml.
            if "packages" in document or (is_main and not source and not listing.entries):
                lock.roots.add(name)
    if python := document.get("requires-python"):
        listing.recorded.append(python_entry(python, path))
    return lock._replace(entries=_as_ranges(lock.entries))


def _as_ranges(entries: list[Entry]) -> list[Entry]:
    """Older Poetry locks a package once for each Python, and doesn't say which is for which."""
    alike: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        alike.setdefault((entry.name, entry.marker), []).append(entry)
    merged = []
    for first, *others in alike.values():
        pins = sorted({Version(each.pinned) for each in (first, *others)}) if others else []
        if len(pins) > 1:
            versions = SpecifierSet(f">={pins[0].public},<={pins[-1].public}")
            first = replace(first, versions=versions, written=f"{first.name}{versions}")
        merged.append(first)
    return merged


def _always_needed(dependencies: Any) -> Iterator[str]:
    """Those under a condition are left to the solver, which knows the platform."""
    if isinstance(dependencies, dict):
        dependencies = [
            {"name": name} | (value if isinstance(value, dict) else {})
            for name, value in dependencies.items()
            if not isinstance(value, list)
        ]
    for each in dependencies:
        if isinstance(each, str):
            each = {"name": Requirement(each).name, "marker": ";" in each}
        if not any(map(each.get, ("marker", "markers", "python", "platform", "optional"))):
            yield canonical(each["name"])


def apply_lock(listing: Listing, release: Release | None) -> None:
    """Puts the locked versions in place of the loose ones, with all that they need."""
    if not (lock := listing.lock) or not lock.entries:
        return
    file = lock.entries[0].file.name
    theirs = [entry for entry in lock.entries if is_tensorflow(entry.name)]
    if release and theirs and not any(overlap(e.versions, f"=={release.minor}.*") for e in theirs):
        listing.report.drop(file, "it was made for another TensorFlow", "not followed")
        if listing.source.is_file():
            listing.entries += [Entry(n, n, lock.entries[0].file) for n in sorted(lock.roots)]
        return
    loose: dict[str, list[Entry]] = {}
    for entry in listing.entries:
        loose.setdefault(entry.name, []).append(entry)
    wanted = {entry.name for entry in [*listing.entries, *theirs] if not entry.marker}
    reached = with_dependencies(wanted | lock.roots, lock.needs)
    taken = []
    for entry in lock.entries:
        asked = loose.get(entry.name, [])
        is_settled = any(each.url or each.path or each.conda for each in asked)
        if entry.name not in reached or is_settled or is_tensorflow(entry.name):
            continue
        if overlap(intersect(asked), entry.versions):
            extras = entry.extras.union(*(each.extras for each in asked))
            taken.append(replace(entry, extras=extras, locked=True))
        elif not entry.marker:
            listing.report.change(str(entry), "ignored", "the project's other files have moved on")
    names = {entry.name for entry in taken}
    listing.entries[:] = [entry for entry in listing.entries if entry.name not in names] + taken
    listing.report.because("Packages", f"{file} gives the versions of {len(names)}")
