"""One line of the request for each package, however many files named it."""

from dataclasses import replace
from pathlib import Path

from packaging.markers import Marker

from provisioner.catalog.platforms import platforms
from provisioner.importers.listing import Entry, ImportReport, Listing
from provisioner.importers.rules import matches, rules
from provisioner.importers.versions import applies, disagreement, intersect, known_pythons, overlap
from provisioner.problems import Edit, Fix
from provisioner.project.requirements import Requirement
from provisioner.system.paths import dotted_path
from provisioner.system.urls import without_credentials


def merge(entries: list[Entry], constraints: list[Entry], listing: Listing) -> list[Entry]:
    """Return one entry for each package and marker, with pip's and conda's kept apart.

    `constraints` narrow the versions of pip's entries, and add no package. One that has a marker
    of its own may become a further entry for its package.

    Raises if a package's entries can't be reconciled.
    """
    groups: dict[tuple[str | Path, str, bool], list[Entry]] = {}
    for entry in entries:
        package = entry.name or entry.path or entry.url
        groups.setdefault((package, entry.marker, bool(entry.conda)), []).append(entry)

    constraints_by_name: dict[str | Path, list[Entry]] = {}
    for entry in constraints:
        constraints_by_name.setdefault(entry.name, []).append(entry)

    merged = []
    for (package, marker, is_conda), group in groups.items():
        bounds = [] if is_conda else constraints_by_name.get(package, [])
        with_same_marker = [bound for bound in bounds if bound.marker == marker]
        with_other_marker = [bound for bound in bounds if bound.marker != marker]
        entry = _merge_group(group, with_same_marker, listing.report)
        merged += _constrained(entry, with_other_marker, listing.report)
    return merged


def _constrained(entry: Entry, constraints: list[Entry], report: ImportReport) -> list[Entry]:
    """Return the entries that hold a package to `constraints` whose markers differ from its own.

    The first is `entry`, narrowed by the constraints that have no marker. Each of the others
    follows as an entry for the cases in which both markers hold. A constraint that contradicts
    `entry` is only reported, since those cases may never arise.
    """
    if entry.url or entry.path:
        return [entry]

    for_some_cases = []
    for constraint in constraints:
        where_both_hold = replace(constraint, marker=_both(entry.marker, constraint.marker))
        if not constraint.versions or not applies(where_both_hold, platforms(), known_pythons()):
            continue
        if not overlap(entry.versions, constraint.versions):
            report.drop(str(constraint), f"it contradicts {entry}", "not applied")
        elif not constraint.marker:
            entry = _merge_group([entry], [where_both_hold], report)
        elif not _is_exact(entry):
            for_some_cases.append(where_both_hold)
    return [entry, *for_some_cases]


def _both(first: str, second: str) -> str:
    """Return the marker that holds where both of these markers do. An empty one always holds."""
    if not (first and second):
        return first or second
    return str(Marker(f"({first}) and ({second})"))


def _is_exact(entry: Entry) -> bool:
    """Whether an entry pins one version, as `==1.2` does and `==1.*` doesn't."""
    return bool(entry.pinned) and "*" not in str(entry.versions)


def _merge_group(group: list[Entry], constraints: list[Entry], report: ImportReport) -> Entry:
    """Return one entry for a group that all name the same package, with every entry's extras.

    An address or a folder wins over versions. Otherwise it has the versions that the group and
    `constraints` all allow. If the group disagrees, one file or pip's entries are followed. Raises
    if no version is left even so, or if there are several addresses.
    """
    extras = frozenset(extra for entry in group for extra in entry.extras)
    located = [entry for entry in group if entry.url or entry.path]
    if located:
        if len({(entry.url, entry.path) for entry in located}) > 1:
            raise disagreement(group[0].name, located, "Remove one.")
        return replace(located[0], extras=extras)

    if not overlap(intersect(group)):
        group = _entries_to_follow(group, report)
    group = group + constraints
    versions = intersect(group)
    if not overlap(versions):
        take_first = Edit(add={"overrides": (f"{group[0].name}{group[0].versions}",)})
        raise disagreement(group[0].name, group, Fix("Choose one", take_first))

    exact = [entry for entry in group if _is_exact(entry)]
    # The longest of conda's versions says the most.
    narrowest = max(exact or group, key=lambda entry: len(entry.conda_version))
    return replace(
        narrowest,
        versions=narrowest.versions if exact else versions,
        extras=extras,
        guessed=all(entry.guessed for entry in group),
    )


def _entries_to_follow(group: list[Entry], report: ImportReport) -> list[Entry]:
    """Of entries that disagree on a package's version, return those to follow; report the rest.

    Within one file they are pip's, if it has any. Of several files, pip's or else the first counts.
    A conda entry without a version counts as pip's.
    """
    from_pip = [entry for entry in group if not entry.conda_version]
    files = list(dict.fromkeys(entry.file for entry in from_pip + group))
    if len(files) > 1:
        # Each file is some people's way to install the project, so either will do.
        followed = files[0]
        reason = f"{followed.name} differs, and pip's file or else the first is followed"
        for entry in group:
            if entry.file != followed:
                report.drop(str(entry), reason)
        return [entry for entry in group if entry.file == followed]

    if not from_pip:
        return group
    # conda runs pip last, so within one file pip's version is the one that was installed.
    for entry in group:
        if entry not in from_pip:
            report.drop(entry.written, f"pip replaced it with {from_pip[0]}")
    return from_pip


def as_requirement(entry: Entry, project_root: Path, report: ImportReport) -> Requirement:
    """Return an entry as a line of the request. A folder becomes relative to `project_root`.

    A request has no way to spell the marker of a folder, or of an address without a name. So that
    is lost, which is reported.
    """
    extras = f"[{','.join(sorted(entry.extras))}]" if entry.extras else ""
    if entry.path:
        if entry.marker:
            report.change(entry.written, "used everywhere", "a folder can't have a marker")
        editable = "-e " if entry.editable and entry.path.is_dir() else ""
        return Requirement(f"{editable}{dotted_path(entry.path, project_root)}{extras}")
    if entry.url and not entry.name:
        if entry.marker:
            reason = "an address without a name can't have a marker"
            report.change(entry.written, "used everywhere", reason)
        return Requirement(entry.url + extras)

    wanted = f" @ {entry.url}" if entry.url else str(entry.versions)
    separator = " ; " if entry.url else "; "  # without the space it would be part of the URL
    marker = f"{separator}{entry.marker}" if entry.marker else ""
    return Requirement(f"{entry.name}{extras}{wanted}{marker}")


def keep_channels(channels: list[str], report: ImportReport, *, needed: bool) -> tuple[str, ...]:
    """Return those of a project's conda channels that go into the request, without any login.

    conda-forge goes without saying, and Anaconda's are dropped. `needed` says whether any conda
    package is left; if none is, all are dropped.
    """
    kept = []
    for written in dict.fromkeys(channels):
        channel = without_credentials(written).rstrip("/")
        subject = f"channel {channel}"
        if matches(channel.lower(), rules()["channels"]["implied"]):
            continue
        if matches(channel.lower(), rules()["channels"]["anaconda"]):
            reason = "Anaconda's terms apply to it, so conda-forge is used; --channel adds it"
            report.drop(subject, reason)
        elif not needed:
            report.drop(subject, "no conda package is left that could need it")
        else:
            if channel != written.rstrip("/"):
                reason = "it would be committed; a .netrc file can supply it"
                report.change(subject, "removed the login from its address", reason)
            kept.append(channel)
    return tuple(dict.fromkeys(kept))
