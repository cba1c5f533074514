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
from provisioner.catalog.companions import is_untied, made_for
from provisioner.catalog.modules import module_is
from provisioner.catalog.names import canonical
from provisioner.catalog.releases import Release, minor_of
from provisioner.dependencies import with_dependencies
from provisioner.environment.locked import LockedEnvironment
from provisioner.failure.failure import Failure, Frame
from provisioner.importers.discovery import offered_by_readmes
from provisioner.importers.listing import Entry
from provisioner.project.request import Request
from provisioner.python_env.distributions import Distribution, installed_in
from provisioner.python_env.metadata import (
    is_from_source_tree,
    optional_requirements_of,
    requirements_of,
)
from provisioner.python_env.owners import Owners
from provisioner.system.prefix import python_in, site_packages_in, this_platform

# The owner of a file or a module is a distribution's name, or one of these, which no name can be.
USER = "<user>"
PYTHON = "<python>"
TENSORFLOW = "<tensorflow>"  # whichever of its distributions is installed

_IN_SITE_PACKAGES = re.compile(r".*[/\\]site-packages[/\\](.*)")
# The names of extras that serve a package's developers, and not its users.
_DEVELOPERS_EXTRA = re.compile(r"dev|test|doc|lint|bench|example|typ(e|ing)|build|release|ci$")
_NAMED_LIKE_AN_ADD_ON = re.compile(r"tensorflow|keras|^tf")
# In a RECORD, the top-level name at the start of any file's path, and of a Python file's.
_TOP_OF_ANY_FILE = re.compile(r"\n(\w+)[/.]")
_TOP_OF_PYTHON_FILE = re.compile(r"\n([A-Za-z]\w*)(?:/[^,\n]*)?\.py,")


@dataclass(frozen=True)
class Environment:
    """An installed environment, read for what it holds and for who owns each file and module."""

    root: Path  # the project's folder
    prefix: Path  # the environment's folder, or a copy of it
    request: Request
    release: Release
    python_version: str  # the minor, such as "3.10"

    @classmethod
    def of(cls, locked: LockedEnvironment, prefix: Path) -> "Environment":
        """Return the locked environment as it is installed in the folder `prefix`."""
        python = minor_of(locked.here.python)
        return cls(locked.project.root, prefix, locked.request, locked.release, python)

    @property
    def python(self) -> Path:
        """The path of its interpreter."""
        return python_in(self.prefix)

    @cached_property
    def installed(self) -> dict[str, Distribution]:
        """Its Python distributions, by normalised name. They are read only once."""
        return installed_in(site_packages_in(self.prefix, self.python_version))

    @cached_property
    def _owners(self) -> Owners:
        """The look-up of which of its distributions has a file or a module."""
        return Owners(self.installed)

    def owner_of(self, frame: Frame) -> str:
        """Return whose code the frame is: a distribution, `USER`, `PYTHON` or `TENSORFLOW`.

        It is "" for the import machinery, for generated code, for a package's command, and for a
        file in site-packages that no distribution lists.
        """
        file = frame.file.replace("\\", "/")
        if frame.is_own:
            return USER
        if installed := _IN_SITE_PACKAGES.fullmatch(file):
            return _as_owner(self._owners.of_file(installed[1]))
        if file.endswith((".pyx", ".pxi")):  # Cython names the file that it compiled
            return self.owner_of_module(file.removeprefix("src/").partition("/")[0])
        is_standard = Path(frame.file).is_relative_to(self.prefix) and file.endswith(".py")
        is_machinery = "/importlib/" in file or file.endswith("/runpy.py")
        return PYTHON if is_standard and not is_machinery else ""

    def owner_of_module(self, module: str) -> str:
        """Return the distribution that has this dotted module, or the package that it would be in.

        It is `TENSORFLOW` for any of TensorFlow's distributions. It is "" if there is none, as for
        the standard library and the user's modules, and for a namespace, which is nobody's.
        """
        return _as_owner(self._owners.of_module(module))

    def owners(self, failure: Failure) -> list[str]:
        """Return the owners of the failure's frames, each once and the innermost first.

        What only started the user's code, such as a test runner, is left out.
        """
        start = failure.frames.index(failure.own_frames[0]) if failure.own_frames else 0
        found = map(self.owner_of, reversed(failure.frames[start:]))
        return list(dict.fromkeys(owner for owner in found if owner))

    def innermost_owner(self, failure: Failure) -> str:
        """Return the owner of the code that raised the failure, or "" if no frame has an owner."""
        return next(iter(self.owners(failure)), "")

    def packages_with(self, top_modules: Collection[str]) -> list[str]:
        """Return the distributions that have files in any of these top-level modules."""
        return [
            name
            for name, record in self._owners.records.items()
            if not set(_TOP_OF_ANY_FILE.findall(record)).isdisjoint(top_modules)
        ]

    def main_module_of(self, package: str) -> str:
        """Return the top-level module by which an installed package is imported, or "".

        That is the one with the package's name, or else the one with the most files. Those with a
        generic name don't count, since tests and examples may lie beside it.
        """
        record = self._owners.records[package]
        file_counts: Counter[str] = Counter(_TOP_OF_PYTHON_FILE.findall(record))
        modules = [top for top, _ in file_counts.most_common() if not module_is(top, "generic")]
        for module in modules:
            if canonical(module) == package:
                return module
        return modules[0] if modules else ""

    def distributions_of(self, owner: str) -> set[str]:
        """Return the installed distributions that an owner stands for.

        `TENSORFLOW` may stand for several, a package for itself, and `USER` and `PYTHON` for none.
        """
        names = DISTRIBUTIONS if owner == TENSORFLOW else {owner}
        return {name for name in names if name in self.installed}

    def is_tensorflows(self, owner: str) -> bool:
        """Whether the owner is TensorFlow, or a package that comes with the release.

        `keras` counts only where TensorFlow requires it. That includes Keras 3, though it has
        versions of its own: see `is_untied`.
        """
        if owner in ("keras", "keras-nightly"):
            return owner in self._dependencies[TENSORFLOW]
        return owner in (TENSORFLOW, "tensorflow-estimator", "tf-keras")

    def is_untied(self, owner: str) -> bool:
        """Whether the owner comes with TensorFlow but has versions of its own, as Keras 3 does."""
        return owner in self.installed and is_untied(owner, self.installed[owner].version)

    @cached_property
    def _requirements(self) -> dict[str, list[Requirement]]:
        """By installed distribution, what it requires on this Python."""
        return {
            name: requirements_of(distribution, self.python_version)
            for name, distribution in self.installed.items()
        }

    @cached_property
    def _dependencies(self) -> dict[str, list[str]]:
        """By distribution, the names that it requires. TensorFlow's are under `TENSORFLOW`."""
        dependencies: dict[str, list[str]] = {TENSORFLOW: []}
        for name, requirements in self._requirements.items():
            owner = TENSORFLOW if name in DISTRIBUTIONS else name
            dependencies.setdefault(owner, []).extend(each.name for each in requirements)
        return dependencies

    def with_dependencies(self, owners: Iterable[str]) -> set[str]:
        """Return the installed packages among these and all that they need, however indirectly.

        Strategies use this to tell what may move when `owners` change version, or must stay with
        them. `owners` are names of distributions, or the label `TENSORFLOW`. That label adds what
        TensorFlow needs, but not TensorFlow itself. A package that requires it adds neither.
        """
        names = with_dependencies(set(owners), self._dependencies)
        return {name for name in names if name in self.installed}

    def limits_on(self, package: str) -> dict[str, SpecifierSet]:
        """Return, by each installed package that limits `package`, the versions that it allows."""
        limits = {}
        for name, requirements in self._requirements.items():
            for requirement in requirements:
                if requirement.name == package and requirement.specifier:
                    limits[name] = requirement.specifier
        return limits

    def builds_on_tensorflow(self, package: str) -> bool:
        """Whether the package requires TensorFlow or Keras, or is named after them.

        The name counts because many an add-on leaves it to the user to install TensorFlow.
        """
        if _NAMED_LIKE_AN_ADD_ON.search(package):
            return True
        required = self._dependencies.get(package, ())
        return any(name == "keras" or name in DISTRIBUTIONS for name in required)

    @cached_property
    def bounds(self) -> dict[str, SpecifierSet]:
        """By package, the versions that this release of TensorFlow can live with.

        They come from TensorFlow's metadata, and from our tables unless the request ignores those.
        An overridden package has none.
        """
        ignored = self.request.ignored_caps
        limits = list(made_for(self.release.minor, ignored=ignored).items())
        for name in self.distributions_of(TENSORFLOW):
            limits += [(each.name, str(each.specifier)) for each in self._requirements[name]]
        for cap in caps_for(self.release, this_platform(), ignored=ignored):
            if not cap.bans:
                limits.append((cap.package, cap.allowed))

        overridden = {each.name for each in self.request.overrides}
        bounds: dict[str, SpecifierSet] = {}
        for name, allowed in limits:
            if allowed and name not in overridden:
                bounds[name] = bounds.get(name, SpecifierSet()) & allowed
        return bounds

    def is_pinned(self, package: str) -> bool:
        """Whether the request limits the versions of this package from PyPI in any way.

        A mere floor counts. An override or a conda requirement doesn't.
        """
        return any(each.specifier for each in self._asked_of(package))

    def has_other_versions(self, owner: str) -> bool:
        """Whether the owner is an installed package that could be swapped for another version.

        Not if it moves with TensorFlow, or came from a folder, a repository or an address. The
        index isn't asked whether it has any.
        """
        if owner not in self.installed or owner in DISTRIBUTIONS or self.is_tensorflows(owner):
            return False
        if is_from_source_tree(self.installed[owner]):
            return False
        return not any(each.url for each in self._asked_of(owner))

    def _asked_of(self, package: str) -> list[Requirement]:
        """Return the request's requirements that name this package from PyPI, parsed."""
        requirements = self.request.requirements
        return [each.parsed for each in requirements if each.name == package and each.parsed]

    def module_in(self, file: str) -> str:
        """Return the dotted name of a module's file in site-packages, or "" for any other file."""
        installed = _IN_SITE_PACKAGES.fullmatch(file)
        if not installed:
            return ""
        return ".".join(Path(installed[1]).with_suffix("").parts).removesuffix(".__init__")

    @cached_property
    def readme_requirements(self) -> list[Entry]:
        """What the project's READMEs tell their reader to install."""
        return offered_by_readmes(self.root, Path.cwd())

    def vouched_for(self, failure: Failure) -> set[str]:
        """Return the names of the packages that an installed package vouches for.

        Those are what any of them requires, and what one in the failure's frames offers its users
        as an extra. TensorFlow's own distributions are left out.
        """
        names = {name for required in self._dependencies.values() for name in required}
        for owner in {owner for each in failure.chain for owner in self.owners(each)}:
            for distribution in self.distributions_of(owner):
                extras = optional_requirements_of(self.installed[distribution])
                names |= {name for extra, name in extras if not _DEVELOPERS_EXTRA.search(extra)}
        return names - DISTRIBUTIONS


def _as_owner(distributions: list[str]) -> str:
    """Return the first of the distributions, `TENSORFLOW` if that is one of its own, or ""."""
    first = next(iter(distributions), "")
    return TENSORFLOW if first in DISTRIBUTIONS else first


def is_package(owner: str) -> bool:
    """Whether the owner of some code is a distribution other than TensorFlow."""
    return owner not in ("", USER, PYTHON, TENSORFLOW)
