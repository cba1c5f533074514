"""The environment in which a program failed: whose each file and module is."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.catalog.caps import caps_for
from provisioner.catalog.companions import made_for
from provisioner.catalog.modules import module_is
from provisioner.catalog.names import canonical
from provisioner.catalog.releases import Release, minor_of
from provisioner.dependencies import with_dependencies
from provisioner.environment.locked import LockedEnvironment
from provisioner.failure.failure import Failure, Frame
from provisioner.importers.discovery import offered_by_readmes
from provisioner.importers.listing import Entry
from provisioner.project.request import Request
from provisioner.python_env.distributions import Distribution, installed_in, record_text
from provisioner.python_env.metadata import optional_requirements_of, origin_of, requirements_of
from provisioner.system.prefix import python_in, site_packages_in, this_platform

# Those who own a file or a module, beside the distributions. No distribution is named so.
USER, PYTHON, TENSORFLOW = "<user>", "<python>", "<tensorflow>"

_INSTALLED = re.compile(r".*[/\\]site-packages[/\\](.*)")
_FOR_ITS_DEVELOPERS = re.compile(r"dev|test|doc|lint|bench|example|typ(e|ing)|build|release|ci$")


@dataclass(frozen=True)
class Environment:
    root: Path  # the project
    prefix: Path
    request: Request
    release: Release
    python_version: str  # the minor

    @classmethod
    def of(cls, locked: LockedEnvironment, prefix: Path) -> "Environment":
        python = minor_of(locked.here.python)
        return cls(locked.project.root, prefix, locked.request, locked.release, python)

    @property
    def python(self) -> Path:
        return python_in(self.prefix)

    @cached_property
    def installed(self) -> dict[str, Distribution]:
        return installed_in(site_packages_in(self.prefix, self.python_version))

    @cached_property
    def _records(self) -> dict[str, str]:
        return {name: record_text(each) for name, each in self.installed.items()}

    def _holder_of(self, *starts: str) -> str:
        """The distribution with a file whose path starts in one of these ways."""
        for name, record in self._records.items():
            if any(f"\n{start}" in record for start in starts):
                return TENSORFLOW if name in DISTRIBUTIONS else name
        return ""

    def owner_of(self, frame: Frame) -> str:
        """Empty for the import machinery, for generated code, and for a package's command."""
        file = frame.file.replace("\\", "/")
        if frame.is_own:
            return USER
        if installed := _INSTALLED.fullmatch(file):
            return self._holder_of(f"{installed[1]},")
        if file.endswith((".pyx", ".pxi")):  # Cython names the file that it compiled
            return self.owner_of_module(file.removeprefix("src/").partition("/")[0])
        is_standard = Path(frame.file).is_relative_to(self.prefix) and file.endswith(".py")
        is_machinery = "/importlib/" in file or file.endswith("/runpy.py")
        return PYTHON if is_standard and not is_machinery else ""

    def owner_of_module(self, module: str) -> str:
        """Of the module, or of the package that it would be in. A namespace is nobody's."""
        parts = module.split(".")
        for stem in ("/".join(parts[:end]) for end in range(min(len(parts), 3), 0, -1)):
            if holder := self._holder_of(f"{stem}/__init__.", f"{stem}.py", f"{stem}.c"):
                return holder
        return ""

    def owners(self, failure: Failure) -> list[str]:
        """Of its frames, the innermost first. What only started the user's code is left out."""
        start = failure.frames.index(failure.own_frames[0]) if failure.own_frames else 0
        found = map(self.owner_of, reversed(failure.frames[start:]))
        return list(dict.fromkeys(filter(None, found)))

    def packages_with(self, tops: Collection[str]) -> list[str]:
        """The distributions that have files in these top-level modules."""
        return [
            name
            for name, record in self._records.items()
            if not set(re.findall(r"\n(\w+)[/.]", record)).isdisjoint(tops)
        ]

    def main_module_of(self, package: str) -> str:
        """Its top-level module with the most files, or "". Tests and examples may lie beside it."""
        tops = Counter(re.findall(r"\n([A-Za-z]\w*)(?:/[^,\n]*)?\.py,", self._records[package]))
        own = [top for top, _ in tops.most_common() if not module_is(top, "generic")]
        return next((top for top in own if canonical(top) == package), next(iter(own), ""))

    def distributions_of(self, owner: str) -> set[str]:
        return self.installed.keys() & (DISTRIBUTIONS if owner == TENSORFLOW else {owner})

    def is_tensorflows(self, owner: str) -> bool:
        """Whether it is TensorFlow, or a package that moves only with the release."""
        is_its_keras = owner in ("keras", "keras-nightly") and owner in self._needs[TENSORFLOW]
        return is_its_keras or owner in (TENSORFLOW, "tensorflow-estimator", "tf-keras")

    @property
    def has_keras_3(self) -> bool:
        """Whose versions, unlike Keras 2's, aren't tied to TensorFlow's."""
        return "keras" in self.installed and self.installed["keras"].version.startswith("3.")

    @cached_property
    def _requirements(self) -> dict[str, list[Requirement]]:
        return {n: requirements_of(each, self.python_version) for n, each in self.installed.items()}

    @cached_property
    def _needs(self) -> dict[str, list[str]]:
        needs: dict[str, list[str]] = {TENSORFLOW: []}
        for name, requirements in self._requirements.items():
            names = [each.name for each in requirements]
            needs.setdefault(TENSORFLOW if name in DISTRIBUTIONS else name, []).extend(names)
        return needs

    def with_dependencies(self, owners: Iterable[str]) -> set[str]:
        return with_dependencies(set(owners), self._needs) & self.installed.keys()

    def required_of(self, package: str) -> dict[str, SpecifierSet]:
        """By each installed package that limits its versions, those that it allows."""
        return {
            name: each.specifier
            for name, requirements in self._requirements.items()
            for each in requirements
            if each.name == package and each.specifier
        }

    def builds_on_tensorflow(self, package: str) -> bool:
        """By what it requires, or by its name: many an add-on leaves TensorFlow to the user."""
        is_named_so = bool(re.search(r"tensorflow|keras|^tf", package))
        return is_named_so or not {"keras", *DISTRIBUTIONS}.isdisjoint(self._needs.get(package, ()))

    @cached_property
    def bounds(self) -> dict[str, SpecifierSet]:
        """By package, the versions that this release of TensorFlow can live with."""
        bounds = list(made_for(self.release.minor).items())
        for name in self.distributions_of(TENSORFLOW):
            bounds += [(each.name, str(each.specifier)) for each in self._requirements[name]]
        for cap in caps_for(self.release, this_platform()):
            if cap.package not in self.request.ignore_caps and not cap.bans:
                bounds.append((cap.package, cap.allowed))
        found: dict[str, SpecifierSet] = {}
        overridden = {each.name for each in self.request.overrides}
        for name, allowed in bounds:
            if allowed and name not in overridden:
                found[name] = found.get(name, SpecifierSet()) & allowed
        return found

    def is_pinned(self, package: str) -> bool:
        asked = (each.parsed for each in self.request.requirements if each.name == package)
        return any(each and each.specifier for each in asked)

    def has_other_versions(self, owner: str) -> bool:
        """Not if it moves with TensorFlow, or came from a folder, a repository or an address."""
        if owner not in self.installed or owner in DISTRIBUTIONS or self.is_tensorflows(owner):
            return False
        asked = (each.parsed for each in self.request.requirements if each.name == owner)
        is_local = not {"dir_info", "vcs_info"}.isdisjoint(origin_of(self.installed[owner]))
        return not (is_local or any(each and each.url for each in asked))

    def module_in(self, file: str) -> str:
        """The dotted name of a package's file; empty for any other."""
        if not (installed := _INSTALLED.fullmatch(file)):
            return ""
        return ".".join(Path(installed[1]).with_suffix("").parts).removesuffix(".__init__")

    @cached_property
    def offered(self) -> list[Entry]:
        """What the project's READMEs tell their reader to install."""
        return offered_by_readmes(self.root, Path.cwd())

    def vouched_for(self, failure: Failure) -> set[str]:
        """The names that an installed package requires, or that one in the failure's frames
        offers its users as an extra."""
        names = {name for needs in self._needs.values() for name in needs}
        for owner in {o for each in failure.chain for o in self.owners(each)}:
            for name in self.distributions_of(owner):
                extras = optional_requirements_of(self.installed[name])
                names |= {n for extra, n in extras if not _FOR_ITS_DEVELOPERS.search(extra)}
        return names - DISTRIBUTIONS


def is_package(owner: str) -> bool:
    return owner not in ("", USER, PYTHON, TENSORFLOW)
