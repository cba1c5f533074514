"""The packages that a project's code needs and its lists don't name."""

from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from provisioner.catalog.api_names import keras_series, standalone_keras
from provisioner.catalog.conda_names import is_something_else, pypi_name
from provisioner.catalog.modules import distributions_of, module_is, needs_no_install
from provisioner.catalog.names import canonical
from provisioner.importers.code.reading import ProjectCode, is_test_or_example
from provisioner.importers.code.releases import keras_evidence
from provisioner.importers.formats.pickles import recorded_in
from provisioner.importers.formats.readme import as_requirement_line, offered_for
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
    """Add the packages that a Dockerfile or a notebook installs, and no list names, to the listing.

    The first mention of each counts. The project itself is left out, and so are tools such as
    Jupyter, unless `--from` names the very file that installs them.
    """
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
    """Add the packages that the code imports, and nothing names, to the listing.

    `typed` are the names of the packages given to `--with`. A module's package is the one that a
    README installs, or else the catalog's. Unknown modules, and imports inside a function or a
    branch, are only reported. So is a large framework such as PyTorch, unless the project has no
    list and a file that uses TensorFlow is the first to import it.
    """
    listed = [entry for entry in listing.entries if not (entry.guessed or entry.name == "python")]
    has_list = any(not is_tensorflow(entry.name) for entry in listed)
    named = typed | _named_by_project(listing)
    unknown: dict[str, Path] = {}  # each module, with the first file that imports it

    for path, facts in code.facts_by_file.items():
        for module in sorted(facts.imports):
            top = module.partition(".")[0]
            providers = distributions_of(module)
            # Keras' version depends on the release, so `add_companions` adds it.
            if needs_no_install(module) or code.is_own(module, path) or top == "keras":
                continue
            if not named.isdisjoint([*providers, canonical(top)]):
                continue

            is_large = module_is(top, "frameworks")
            offered = None if is_large else offered_for(module, listing.offered)
            if offered:
                named |= {offered.name, canonical(top), *providers}
                _add_offered(listing, offered, f"{code.relative_name(path)} imports {top}")
            elif not providers:
                if not (module.startswith(_COLAB) or _resembles_any(top, named)):
                    unknown.setdefault(_name_to_report(module), path)
            elif is_large and (has_list or not facts.uses_tensorflow):
                named.add(providers[0])
                _report_large(listing, providers[0], code.relative_name(path))
            else:
                named.add(providers[0])
                entry = Entry(providers[0], providers[0], path, guessed=True)
                _add(listing, entry, f"{code.relative_name(path)} imports {top}")

    _report_optional(code, listing, named)
    _report_unknown(code, listing, unknown)


def _named_by_project(listing: Listing) -> set[str]:
    """Return the names of the packages that the project lists, even as optional, or is itself."""
    named = pypi_names(listing.entries) | listing.own_names
    for group in listing.extras.values():
        named |= pypi_names(group)
    return named | {canonical(folder.name) for folder in listing.importable}


def _name_to_report(module: str) -> str:
    """Return a dotted module's top name, or `google.NAME`, since many packages share `google`."""
    parts = module.split(".")
    return ".".join(parts[:2]) if parts[0] == "google" else parts[0]


def _report_large(listing: Listing, package: str, importer: str) -> None:
    """Warn that a large framework is left out, although the file `importer` imports it."""
    reason = f"it is large, and no list names it, though {importer} imports it"
    listing.report.change(package, "left out", reason, "missing")
    fix = Fix("If you need it", adding(package))
    listing.report.warn("import-left-out", f"{package} is left out: {reason}.", fix)


def _report_unknown(code: ProjectCode, listing: Listing, unknown: dict[str, Path]) -> None:
    """Warn of the modules whose package isn't known. Each comes with a file that imports it."""
    for module, path in unknown.items():
        reason = f"{code.relative_name(path)} imports it, and its package isn't known"
        listing.report.change(module, "not installed", reason, "missing")
    if unknown:
        listing.report.warn(
            "import-unknown",
            f"The code imports {some_of(unknown)}, which provision can't trace to a package.",
            Fix("If it is needed, name its package with --with."),
        )


def _add_offered(listing: Listing, entry: Entry, reason: str) -> None:
    """Add a package that a README installs to the listing, or only warn if it is an address.

    Installing from an address runs its build script, so the user must ask for that. `reason` says
    which file imports the package.
    """
    reason += f", and {entry.file.name} installs it"
    if not entry.url:
        _add(listing, entry, reason)
        return
    listing.report.change(entry.written, "not installed", reason, "missing")
    fix = Fix(
        "If you trust it, install it",
        adding(as_requirement_line(entry)),
        "that runs its build script",
    )
    listing.report.warn("address-not-followed", f"{entry.written} wasn't installed. {reason}.", fix)


def _report_optional(code: ProjectCode, listing: Listing, named: set[str]) -> None:
    """Report as left out the packages that only a function or a branch imports.

    They may never be needed. `named` are the packages that are already accounted for. An import
    under `try`, or of a module whose package isn't known, isn't reported.
    """
    seen = {"keras", *named}
    for path, facts in code.facts_by_file.items():
        for module in sorted(facts.late_imports):
            if needs_no_install(module) or code.is_own(module, path):
                continue
            providers = distributions_of(module)
            if providers and seen.isdisjoint(providers):
                seen.add(providers[0])
                reason = f"only a function or a branch imports it, as in {code.relative_name(path)}"
                listing.report.change(providers[0], "left out", reason, "optional")


def warn_of_colab(code: ProjectCode, listing: Listing) -> None:
    """Warn if the code imports google.colab, which works only on Colab."""
    files = [
        code.relative_name(path)
        for path, facts in code.facts_by_file.items()
        if any(name.startswith(_COLAB) for name in facts.imports | facts.late_imports)
    ]
    if files:
        listing.report.warn(
            "colab-only",
            f"google.colab, which {some_of(files, 3)} imports, works only on Colab.",
            Fix("Delete those lines. In place of drive.mount and files.upload, use local paths."),
        )


def conda_programs(listing: Listing, entries: list[Entry], decided: set[str]) -> list[Entry]:
    """Return and report conda entries for the programs that the project needs, such as ffmpeg.

    Those that `entries` already take from conda are skipped. So are those in `decided`, which the
    user has asked for or left out.
    """
    settled = decided | {entry.name for entry in entries if entry.conda}
    programs = []
    for spec, reason in listing.programs.items():
        name = conda_name_of(spec)
        if name not in settled:
            listing.report.change(spec, "added from conda-forge", reason, "added")
            version = spec.removeprefix(name)
            programs.append(
                Entry(name, spec, listing.source, conda=name, conda_version=version, guessed=True)
            )
    return programs


def _resembles_any(module: str, distributions: set[str]) -> bool:
    """Whether a module's name is part of a distribution's, which then most likely provides it.

    Underscores and hyphens don't count, so `retinaface` resembles `retina-face`.
    """
    return any(module.lower().replace("_", "") in name.replace("-", "") for name in distributions)


def add_companions(code: ProjectCode, listing: Listing, minor: str) -> None:
    """Add what the code needs without importing it, such as h5py for Keras' files, and its Keras.

    `minor` is the release that the project gets.
    """
    # The files are taken from the last, so that each sign ends up with the first that shows it.
    files = {
        sign: path for path, facts in reversed(code.facts_by_file.items()) for sign in facts.signs
    }
    for sign, path in files.items():
        if minor in SpecifierSet(sign.with_releases):
            for need in sign.needs:
                require(
                    listing,
                    Requirement(need),
                    path,
                    f"{code.relative_name(path)} uses {sign.label}",
                )
    _add_standalone_keras(code, listing, minor)


def _add_standalone_keras(code: ProjectCode, listing: Listing, minor: str) -> None:
    """Add the `keras` package if the code imports it and the release `minor` brings none.

    It is held to an older series if the newest that works with the release lacks the code's names.
    """
    evidence = keras_evidence(code)
    possible = standalone_keras(minor)
    if not (evidence.demands and possible):
        return

    path = next(iter(evidence.demands))
    best = evidence.fitting(possible)[-1]
    require(listing, Requirement("keras"), path, f"{code.relative_name(path)} imports keras")
    if best != possible[-1]:
        next_series = possible[possible.index(best) + 1]
        reason = f"later ones lack {evidence.describe_missing(next_series)}"
        # Up to the version that the table was read from: patches of Keras drop names too.
        versions = f">={best},<={keras_series()[best].version}"
        require(listing, Requirement(f"keras{versions}"), path, reason)


def add_pickled(code: ProjectCode, listing: Listing) -> None:
    """Add the scikit-learn and NumPy that the project's pickles need, if its code may load any.

    What wrote a pickle is needed to read it, though the code need never import that. Only the first
    few pickles are searched, and none of tests or examples.
    """
    imported = {
        module.partition(".")[0]
        for facts in code.facts_by_file.values()
        for module in facts.imports | facts.late_imports
    }
    if imported.isdisjoint(_UNPICKLERS):
        return

    pickles = [
        file for file in code.tree.pickles if not is_test_or_example(code.relative_name(file))
    ]
    for file in pickles[:_MOST_PICKLES]:
        for need, writer in recorded_in(file):
            require(
                listing,
                Requirement(need),
                file,
                f"{code.relative_name(file)} was saved by {writer}",
            )


def require(listing: Listing, need: Requirement, path: Path, reason: str) -> None:
    """Add a package that the file `path` needs to the listing, or narrow the listed range to it.

    `need` must have a normalised name, and `reason` goes into the report. What the project lists
    stands, with no warning, if it is a pin or if the two can't both be met.
    """
    listed = [entry for entry in listing.entries if need.name in pypi_names([entry])]
    if not listed:
        entry = Entry(need.name, str(need), path, need.specifier, needed=True, guessed=True)
        _add(listing, entry, reason)
        return

    meant = [replace(entry, versions=entry.meant_versions) for entry in listed]
    listed_versions = intersect(meant)
    if not overlap(listed_versions, need.specifier) or any(entry.pinned for entry in meant):
        return
    if not need.specifier or (listed_versions and listed_versions.is_subset(need.specifier)):
        return  # it is narrow enough already

    listing.report.change(need.name, f"held to {need.specifier}", reason)
    first = listed[0]
    narrowed = replace(first, versions=first.meant_versions & need.specifier, needed=True)
    listing.entries[listing.entries.index(first)] = narrowed


def _add(listing: Listing, entry: Entry, reason: str) -> None:
    """Add an entry to the listing, and report why."""
    listing.entries.append(entry)
    listing.report.change(entry.written, "added", reason, "added")


def pypi_names(entries: list[Entry]) -> set[str]:
    """Return the names that the entries' packages have on PyPI, as `scikit-learn` for `sklearn`.

    A conda package is left out if PyPI's package of that name is other software. One that the
    catalog doesn't know keeps its name.
    """
    from_conda = (e.name for e in entries if e.conda and not is_something_else(e.name))
    from_pypi = (rules()["swapped"].get(e.name, e.name) for e in entries if not e.conda)
    return {*map(pypi_name, from_conda), *from_pypi}
