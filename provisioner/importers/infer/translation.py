"""What becomes of each package other than TensorFlow and Python."""

import re
import sys
from collections.abc import Iterable
from dataclasses import replace

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from provisioner.catalog.conda_names import (
    is_on_pypi,
    is_something_else,
    pypi_name,
    shared_version_parts,
)
from provisioner.catalog.releases import version_key
from provisioner.importers.infer.bounds import within_bounds
from provisioner.importers.infer.tensorflow_choice import TensorFlowChoice
from provisioner.importers.listing import Entry, Listing
from provisioner.importers.rules import is_listed, is_tensorflow, reason_to_drop, rules
from provisioner.importers.versions import applies, is_open_ended, known_pythons, overlap
from provisioner.problems import Fix, adding
from provisioner.project.request import Request

# The series in a version that conda pins: its major version, or `0.N`, with any epoch.
_CONDA_SERIES = re.compile(r"==?((?:\d+!)?(?:0\.\d+|\d+))")


class PackageTranslator:
    """Drops, renames and loosens a project's packages, so that they install beside its TensorFlow.

    Every change goes into the listing's report.
    """

    def __init__(
        self, tensorflow: TensorFlowChoice, listing: Listing, typed: Request, without: set[str]
    ) -> None:
        """`typed` holds the user's options, and `without` the normalised names from `--without`."""
        self.tensorflow = tensorflow
        self.report = listing.report
        self.typed = typed
        self.own_names = listing.own_names
        self.listed_for_pip = {entry.name for entry in listing.entries if not entry.conda}
        # conda's builds of TensorFlow allow other dependencies than PyPI's do.
        self.had_condas_tensorflow = any(entry.conda for entry in listing.tensorflow)

        # The option by which the user has decided on each package. A --with that has a marker
        # covers only some cases, so the project's entry stays.
        self.decided = dict.fromkeys(without, "--without")
        self.decided |= {each.name: "--override" for each in typed.overrides}
        self.decided |= {each.name: "--with" for each in typed.requirements if ";" not in each}

    def translate(self, entries: Iterable[Entry]) -> list[Entry]:
        """Return the entries for the request, less Python, TensorFlow and those dropped."""
        kept = []
        for entry in entries:
            if entry.name == "python" or is_tensorflow(entry.name):
                continue
            if translated := self._translate(entry):
                kept.append(translated)
        return kept

    def _translate(self, entry: Entry) -> Entry | None:
        """Return one entry as it goes into the request, or None if it is dropped."""
        swapped = rules()["swapped"].get(entry.name, entry.name)
        name = pypi_name(entry.name) if entry.conda else swapped
        for alias in (name, *sorted(entry.aliases)):
            if alias in self.decided:
                return self._as_user_decided(entry, name or alias, self.decided[alias])

        if entry.name in self.own_names and not entry.path:
            self.report.drop(entry.written, "it is this project")
            return None
        if entry.path or entry.url:
            return self._unless_for_elsewhere(self._swap_for_successor(entry))
        if reason := self._reason_to_drop(entry):
            self.report.drop(entry.written, reason)
            return None
        if entry.conda and not is_on_pypi(entry.name):
            return self._keep_in_conda(entry)

        entry = self._move_to_pypi(entry) if entry.conda else self._correct(entry)
        entry = self._loosen(entry)
        entry = within_bounds(entry, self.tensorflow, self.typed, self.report)
        return self._add_marker(entry)

    def _as_user_decided(self, entry: Entry, name: str, option: str) -> Entry | None:
        """Return what is left of an entry for the package `name`, which the user gave to `option`.

        After `--override` that is the bare name, since an override alone installs nothing. After
        `--with` or `--without` it is None.
        """
        if option == "--override":
            self.report.change(entry.written, "overridden", f"{option} says so")
            return Entry(name, name, entry.file, extras=entry.extras, marker=entry.marker)
        reason = "it was left out on purpose" if option == "--without" else f"{option} says so"
        self.report.drop(entry.written, reason)
        return None

    def _swap_for_successor(self, entry: Entry) -> Entry:
        """Return PyPI's package in place of an abandoned GitHub repository, or else the entry.

        A commit or a branch that someone chose stays.
        """
        if not entry.on_pypi or "@" in entry.url.partition("github.com")[2]:
            return entry
        reason = "that repository needs a compiler, and its successor there has wheels"
        self.report.change(entry.written, f"swapped for {entry.on_pypi} from PyPI", reason)
        self.report.warn(
            "package-swapped",
            f"{entry} became PyPI's {entry.on_pypi}: {reason}.",
            Fix("To keep it", adding(f"{entry.on_pypi} @ {entry.url}")),
        )
        return replace(entry, name=entry.on_pypi, url="")

    def _unless_for_elsewhere(self, entry: Entry) -> Entry | None:
        """Return the entry, or None if it is an address without a name whose marker never holds.

        A request can't give such an address a marker, so it would be installed on every platform.
        """
        is_bare_address = bool(entry.url) and not entry.name
        pythons = [self.typed.python] if self.typed.python else known_pythons()
        if is_bare_address and not applies(entry, self.typed.platforms, pythons):
            self.report.drop(entry.written, "it is for another platform or Python")
            return None
        return entry

    def _reason_to_drop(self, entry: Entry) -> str:
        """Return why an entry doesn't belong in the request, or "" if it does."""
        name = entry.name
        if entry.exported and is_listed(name, "editor"):
            return "it is part of Spyder, which can run any environment's Python from outside"
        if entry.conda and not is_on_pypi(name) and entry.exported:
            if is_listed(name, "low-level"):
                return "it is a low-level library, and comes with the package that needs it"
        elif name in sys.stdlib_module_names and name not in rules()["markers"]:
            return "it is part of Python 3"
        return reason_to_drop(name, locked=entry.locked)

    def _keep_in_conda(self, entry: Entry) -> Entry | None:
        """Return the entry for a conda package that PyPI isn't known to have, or None to drop it.

        A pin in an exported list is cut to its series.
        """
        if entry.name in self.listed_for_pip and not is_something_else(entry.name):
            self.report.drop(entry.written, "the project lists it for pip too")
            return None
        if entry.marker:
            self.report.lose(entry.written, "it is locked for only one platform; use --with-conda")
            return None

        version = entry.conda_version
        reason = "it isn't known to be on PyPI"
        series = _CONDA_SERIES.match(version)
        if entry.exported and series:
            version = f"={series[1]}"
            reason += ", and conda-forge may lack that very build"
        self.report.change(entry.written, f"kept in conda as {entry.conda}{version}", reason)
        return replace(entry, conda_version=version)

    def _move_to_pypi(self, entry: Entry) -> Entry:
        """Return a conda package's entry as one for PyPI, under its name and numbering there.

        Every conda package that PyPI is known to have is moved, and the user's report says so.
        """
        versions = entry.versions
        reason = "TensorFlow comes from PyPI, and one solver must see both"
        shared_parts = shared_version_parts(entry.name)
        if entry.pinned and shared_parts:
            numbers = re.findall(r"\d+", entry.pinned)[:shared_parts]
            versions = SpecifierSet(f"=={'.'.join(numbers)}.*")
            reason += "; PyPI numbers its builds differently"
        name = pypi_name(entry.name)
        self.report.change(entry.written, f"taken from PyPI as {name}{versions}", reason)
        return replace(entry, name=name, versions=versions, conda="")

    def _correct(self, entry: Entry) -> Entry:
        """Return the entry with a wrong name (`sklearn`) put right, or less a suffix (`+cu101`).

        A package that is renamed loses its versions, unless the code needs them.
        """
        if name := rules()["swapped"].get(entry.name):
            reason = "that is the name to install it by"
            self.report.change(entry.written, f"swapped for {name}", reason)
            return replace(entry, name=name, versions=entry.meant_versions)
        if "+" in entry.pinned:
            public = entry.pinned.partition("+")[0]
            self.report.change(entry.written, f"changed to {public}", "PyPI has no `+` builds")
            return replace(entry, versions=SpecifierSet(f"=={public}"))
        return entry

    def _loosen(self, entry: Entry) -> Entry:
        """Return the entry without a pin that TensorFlow's own requirements would contradict.

        Versions that come from the project's lock, or that its code needs, stay. A pin of NumPy or
        the like that was exported beside conda's TensorFlow becomes a ceiling.
        """
        if entry.locked or entry.needed:
            return entry

        reason = "" if is_open_ended(entry.versions) else self._reason_to_unpin(entry)
        if reason:
            self.report.change(entry.written, "unpinned", reason)
            return replace(entry, versions=SpecifierSet())

        is_from_conda_export = entry.exported and self.had_condas_tensorflow
        if entry.pinned and is_from_conda_export and is_listed(entry.name, "shared"):
            major, minor, *_ = (*version_key(entry.pinned), 0, 0)  # a pin may have fewer parts
            ceiling = SpecifierSet(f"<{major}.{minor + 1}")
            reason = "PyPI's build of this TensorFlow may need an older one than conda's did"
            self.report.change(entry.written, f"loosened to {ceiling}", reason)
            return replace(entry, versions=ceiling)
        return entry

    def _reason_to_unpin(self, entry: Entry) -> str:
        """Return why an entry's version must be left to TensorFlow, or "" if it can stay."""
        name = entry.name
        is_dependency = is_listed(name, "dependencies")
        if is_listed(name, "companions") or (is_dependency and entry.exported):
            return "TensorFlow sets its version"

        goes_with_tensorflow = is_dependency or is_listed(name, "shared") or name == "keras"
        if self.tensorflow.moved and goes_with_tensorflow:
            return "the pin was made for another TensorFlow"

        # Some packages are numbered as TensorFlow is, in a range of releases.
        in_step = rules()["hints"]["in-step"].get(name)
        minors = [release.minor for release in self.tensorflow.candidates]
        if not (in_step and minors):
            return ""
        must_match = all(minor in SpecifierSet(in_step) for minor in minors)
        if must_match and not any(overlap(entry.versions, f"=={minor}.*") for minor in minors):
            return "its version must match TensorFlow's"
        return ""

    def _add_marker(self, entry: Entry) -> Entry:
        """Return the entry with a marker, if its package is only for some platforms or Pythons."""
        marker = rules()["markers"].get(entry.name)
        if not marker or entry.marker:
            return entry
        self.report.change(entry.written, f"limited to {marker}", "it is of no use elsewhere")
        return replace(entry, marker=str(Marker(marker)))
