"""The packages that a project's code needs and its lists don't name."""

from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from provisioner.catalog.api_names import keras_series
from provisioner.catalog.conda_names import is_something_else, pypi_name
from provisioner.catalog.modules import comes_with_python, distributions_of, module_is
from provisioner.catalog.names import canonical
from provisioner.importers.code.reading import ProjectCode, is_aside
from provisioner.importers.code.releases import keras_evidence
from provisioner.importers.formats.pickles import recorded_in
from provisioner.importers.formats.readme import as_line, offered_for
from provisioner.importers.listing import Entry, Listing
from provisioner.importers.rules import is_listed, is_tensorflow, rules
from provisioner.importers.versions import intersect, overlap
from provisioner.problems import Fix, adding
from provisioner.project.requirements import conda_name_of
from provisioner.reporting import some_of

_COLAB = "google.colab"
_UNPICKLERS = ("pickle", "joblib", "dill", "cloudpickle", "sklearn")
_MOST_PICKLES = 10


def add_mentioned(code: ProjectCode, listing: Listing) -> None:
    """Those that a Dockerfile or a notebook installs. The first word on each counts."""
    named = pypi_names(listing.entries)
    for entry in listing.mentioned:
        module = entry.name.replace("-", "_")
        is_own = module in code.tree.modules and code.is_own(module, entry.file)
        is_tool = is_listed(entry.name, "tools") and entry.file != listing.source
        names = pypi_names([entry]) if entry.name else entry.aliases
        if is_own or entry.name in listing.own_names:
            listing.report.drop(
                entry.written, f"{entry.file.name} installs it, but it is this project"
            )
        elif named.isdisjoint(names) and not is_tool:
            named |= names
            _add(listing, entry, f"{entry.file.name} installs it")


def add_imported(code: ProjectCode, listing: Listing, typed: set[str]) -> None:
    """`typed` are the packages that the user has decided on."""
    lists = [e for e in listing.entries if not (e.guessed or e.name == "python")]
    has_list = any(not is_tensorflow(entry.name) for entry in lists)
    named = typed.union(*map(pypi_names, [listing.entries, *listing.extras.values()]))
    named |= listing.own_names | {canonical(folder.name) for folder in listing.importable}
    unknown: dict[str, Path] = {}
    for path, facts in code.main.items():
        for module in sorted(facts.imports):
            top, providers = module.partition(".")[0], distributions_of(module)
            if comes_with_python(module) or code.is_own(module, path) or top == "keras":
                continue
            if not named.isdisjoint([*providers, canonical(top)]):
                continue
            is_large = module_is(top, "frameworks")
            if not is_large and (offered := offered_for(module, listing.offered)):
                named |= {offered.name, canonical(top), *providers}
                _add_offered(listing, offered, f"{code.shown(path)} imports {top}")
            elif not providers:
                if not (module.startswith(_COLAB) or _resembles_any(top, named)):
                    unknown.setdefault(".".join(module.split(".")[: 1 + (top == "google")]), path)
            elif is_large and (has_list or not facts.uses_tensorflow):
                reason = f"it is large, and no list names it, though {code.shown(path)} imports it"
                listing.report.change(providers[0], "left out", reason, "missing")
                fix = Fix("If you need it", adding(providers[0]))
                listing.report.warn(
                    "import-left-out", f"{providers[0]} is left out: {reason}.", fix
                )
                named.add(providers[0])
            else:
                named.add(providers[0])
                entry = Entry(providers[0], providers[0], path, guessed=True)
                _add(listing, entry, f"{code.shown(path)} imports {top}")
    _report_optional(code, listing, named)
    for top, path in unknown.items():
        reason = f"{code.shown(path)} imports it, and its package isn't known"
        listing.report.change(top, "not installed", reason, "missing")
    if unknown:
        listing.report.warn(
            "import-unknown",
            f"The code imports {some_of(unknown)}, which provision can't trace to a package.",
            Fix("If it is needed, name its package with --with."),
        )


def _add_offered(listing: Listing, entry: Entry, reason: str) -> None:
    """Installing from an address runs its build script, so the user must ask for that."""
    reason += f", and {entry.file.name} installs it"
    if not entry.url:
        _add(listing, entry, reason)
        return
    listing.report.change(entry.written, "not installed", reason, "missing")
    fix = Fix("If you trust it, install it", adding(as_line(entry)), "that runs its build script")
    listing.report.warn("address-not-followed", f"{entry.written} wasn't installed. {reason}.", fix)


def _report_optional(code: ProjectCode, listing: Listing, named: set[str]) -> None:
    """What only a function or a branch imports may never be needed."""
    seen = {"keras", *named}
    for path, facts in code.main.items():
        for module in sorted(facts.late_imports):
            is_foreign = not (comes_with_python(module) or code.is_own(module, path))
            if (
                is_foreign
                and (providers := distributions_of(module))
                and seen.isdisjoint(providers)
            ):
                seen.add(providers[0])
                reason = f"only a function or a branch imports it, as in {code.shown(path)}"
                listing.report.change(providers[0], "left out", reason, "optional")


def warn_of_colab(code: ProjectCode, listing: Listing) -> None:
    files = [
        code.shown(path)
        for path, facts in code.main.items()
        if any(name.startswith(_COLAB) for name in facts.imports | facts.late_imports)
    ]
    if files:
        listing.report.warn(
            "colab-only",
            f"google.colab, which {some_of(files, 3)} imports, works only on Colab.",
            Fix("Delete those lines. In place of drive.mount and files.upload, use local paths."),
        )


def add_programs(listing: Listing, entries: list[Entry], decided: set[str]) -> list[Entry]:
    """`decided` are the conda packages that the user has asked for or left out."""
    held, programs = decided | {entry.name for entry in entries if entry.conda}, []
    for spec, reason in listing.programs.items():
        if (name := conda_name_of(spec)) not in held:
            listing.report.change(spec, "added from conda-forge", reason, "added")
            version = spec.removeprefix(name)
            programs.append(
                Entry(name, spec, listing.source, conda=name, conda_version=version, guessed=True)
            )
    return programs


def _resembles_any(module: str, distributions: set[str]) -> bool:
    """As `retinaface` does `retina-face`, which most likely provides it."""
    return any(module.lower().replace("_", "") in name.replace("-", "") for name in distributions)


def add_companions(code: ProjectCode, listing: Listing, minor: str) -> None:
    """`minor` is the release that the project gets."""
    shown = {sign: path for path, facts in reversed(code.main.items()) for sign in facts.signs}
    for sign, path in shown.items():
        if minor in SpecifierSet(sign.with_releases):
            for need in sign.needs:
                require(listing, Requirement(need), path, f"{code.shown(path)} uses {sign.label}")
    evidence = keras_evidence(code)
    separate = [s for s, row in keras_series().items() if row.version and minor in row.releases]
    if evidence.demands and separate:
        path, best = next(iter(evidence.demands)), evidence.fitting(separate)[-1]
        require(listing, Requirement("keras"), path, f"{code.shown(path)} imports keras")
        if best != separate[-1]:
            reason = f"later ones lack {evidence.lack(separate[separate.index(best) + 1])}"
            # Up to the version that the table was read from: patches of Keras drop names too.
            versions = f">={best},<={keras_series()[best].version}"
            require(listing, Requirement(f"keras{versions}"), path, reason)


def add_pickled(code: ProjectCode, listing: Listing) -> None:
    """What wrote a pickle must read it too, though the code need never import that."""
    imported = {
        name.partition(".")[0] for f in code.main.values() for name in f.imports | f.late_imports
    }
    files = [] if imported.isdisjoint(_UNPICKLERS) else code.tree.pickles
    for file in [each for each in files if not is_aside(code.shown(each))][:_MOST_PICKLES]:
        for need, writer in recorded_in(file):
            require(listing, Requirement(need), file, f"{code.shown(file)} was saved by {writer}")


def require(listing: Listing, need: Requirement, path: Path, reason: str) -> None:
    """The project's own word on a package stands, if the two can't both be met."""
    same = [entry for entry in listing.entries if need.name in pypi_names([entry])]
    if not same:
        entry = Entry(need.name, str(need), path, need.specifier, needed=True, guessed=True)
        _add(listing, entry, reason)
    elif any(not overlap(intersect(same), need.specifier) or e.pinned for e in same):
        return
    elif need.specifier and not (intersect(same) and intersect(same).is_subset(need.specifier)):
        listing.report.change(need.name, f"held to {need.specifier}", reason)
        held = replace(same[0], versions=same[0].versions & need.specifier, needed=True)
        listing.entries[listing.entries.index(same[0])] = held


def _add(listing: Listing, entry: Entry, reason: str) -> None:
    listing.entries.append(entry)
    listing.report.change(entry.written, "added", reason, "added")


def pypi_names(entries: list[Entry]) -> set[str]:
    """By their names on PyPI."""
    from_conda = (e.name for e in entries if e.conda and not is_something_else(e.name))
    from_pypi = (rules()["swapped"].get(e.name, e.name) for e in entries if not e.conda)
    return {*map(pypi_name, from_conda), *from_pypi}
