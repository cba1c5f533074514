"""Wheels from source packages, git commits and folders, so that the other machine builds none."""

import os
import re
import shutil
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

from provisioner.catalog.components import components
from provisioner.engines.uv_failures import UvFailure
from provisioner.engines.uv_installing import build_wheel, clean_build
from provisioner.environment.locked import LockedEnvironment
from provisioner.errors import PackageError, ProvisionError, tolerating
from provisioner.install.installer import InstallOptions, install
from provisioner.locking.model import Lock, Package, PlatformLock
from provisioner.problems import Command, Fix, Problem
from provisioner.project.project import Local, Project
from provisioner.project.request import Request
from provisioner.reporting import Reporter
from provisioner.system.prefix import python_in, this_platform
from provisioner.system.processes import run_child

_COMMIT = re.compile(r"[0-9a-f]{40,64}")  # a whole hash, so that git can't take it for an option
# A git hook that runs us sets these for its own repository.
_GIT_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_MAX_ERROR_SHOWN = 500  # characters


class WheelBuilder:
    """Builds a bundle's wheels.

    It does so in a throwaway copy of the environment, which nothing installed by hand can spoil.
    """

    def __init__(
        self, lock: Lock, platform: str, root: Path, scratch: Path, reporter: Reporter
    ) -> None:
        """Install a throwaway environment in the folder `scratch`, if the lock covers this machine.

        It has nearly all of the lock, TensorFlow included. `platform` is the one that the wheels
        are for, and `root` the project's folder.
        """
        self.platform = platform
        self.root = root
        self.scratch = scratch
        self.reporter = reporter
        self.built_with_unlocked_tools: list[str] = []

        # Those of the throwaway environment, if there is one.
        self.site_packages: Path | None = None
        self.locked_python: Path | None = None
        if here := lock.platforms.get(this_platform()):
            self.locked_python = self._install_tools(lock, here)

    def _install_tools(self, lock: Lock, here: PlatformLock) -> Path:
        """Install a throwaway environment to build in, set `site_packages`, and return its Python.

        It holds `here`, the lock's part for this machine, without NVIDIA's packages and without
        those that need building themselves.
        """
        packages = []
        for package in here.packages:
            is_nvidias = any(component.is_in(package.name) for component in components().values())
            if is_nvidias or package.needs_building:
                continue
            # Files in the project are found from its root, and this copy has a root of its own.
            if package.folder:
                package = replace(package, url=(self.root / package.folder).resolve().as_uri())
            packages.append(package)

        tools = replace(here, source="none", packages=packages, compiler=[])
        tools_lock = replace(lock, platforms={here.platform: tools})
        prefix = self.scratch / "tools"
        throwaway = LockedEnvironment(
            Project(self.scratch), "tools", Request(""), Local(str(prefix)), tools_lock
        )
        self.site_packages = throwaway.site_packages
        with install(throwaway, InstallOptions(), self.reporter):
            return python_in(prefix)

    def build(self, package: Package, archive: Path | None) -> Path:
        """Build a wheel of a locked package, and return its path.

        `archive` is its downloaded source, or None for a folder or a git commit. A wheel for
        another platform than this machine's must be pure Python, or an error is raised.
        """
        self.reporter.say(f"  building {package.name}")
        output = self.scratch / "wheels" / package.name
        source = archive or self._source_tree(package)
        if archive and package.subdirectory:  # uv builds an archive only from its top
            source = _unpack(package, archive, self.scratch / "unpacked" / package.name)
        is_foreign = self.platform != this_platform()
        try:
            self._build_into(package, source, output)
        except UvFailure as failure:
            if is_foreign and failure.code == "build-failed":
                reason = f"building it failed:\n{failure.output}"
                raise self._not_portable(package, reason) from None
            raise

        (wheel,) = output.glob("*.whl")
        if is_foreign and not wheel.name.endswith("-none-any.whl"):
            raise self._not_portable(package, "it holds compiled code.")
        return wheel

    def _build_into(self, package: Package, source: Path, output: Path) -> None:
        """Build the package's wheel from `source`, an archive or a folder, in the folder `output`.

        The locked build tools are tried first. If there are none, or they fail, the build fetches
        its own, and the package is noted for a warning.
        """
        if self.locked_python:
            with tolerating("build-failed"), clean_build(self.site_packages) as build:
                python = self.locked_python
                return build_wheel(source, output, python, build, fetch_build_tools=False)

        self.built_with_unlocked_tools.append(package.name)
        python = self.locked_python or Path(sys.executable)
        with clean_build(self.site_packages) as build:
            return build_wheel(source, output, python, build, fetch_build_tools=True)

    def warnings(self) -> list[Problem]:
        """Return a warning that names the packages built with tools that aren't locked, if any."""
        if not self.built_with_unlocked_tools:
            return []
        if self.locked_python:
            fix = "Add them as requirements to lock them."
        else:
            fix = f"The lock has none for this machine ({this_platform()})."
        names = ", ".join(self.built_with_unlocked_tools)
        message = f"The tools that built {names} were fetched for that alone."
        return [Problem("unlocked-build-tools", message, (Fix(fix),))]

    def _not_portable(self, package: Package, reason: str) -> ProvisionError:
        """Return the error for a wheel that this machine can't build for the bundle's platform."""
        return PackageError(
            "bundle-needs-platform",
            f"{package.name} has no wheel for {self.platform}, and one can't be made on "
            f"{this_platform()}: {reason}",
            f"Export the bundle on a {self.platform} machine, or choose a version of "
            f"{package.name} that has a wheel.",
            package=package.name,
            version=package.version,
        )

    def _source_tree(self, package: Package) -> Path:
        """Return the folder that a package is built from: its own, or a clone of its commit."""
        if not package.folder:
            return _check_out(package, self.scratch / "git" / package.name)
        folder = (self.root / package.folder).resolve()
        if not folder.is_dir():
            message = f"{package.name} is built from {folder}, which doesn't exist."
            raise ProvisionError("requirement-invalid", message, "Restore that folder.")
        return folder


def _unpack(package: Package, archive: Path, folder: Path) -> Path:
    """Unpack a package's source archive into the new `folder`, and return its subdirectory there.

    As for pip, that starts from the archive's one top folder, if it has nothing else.
    """
    if archive.suffix == ".zip":
        shutil.unpack_archive(archive, folder)
    else:
        with tarfile.open(archive) as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)  # new in Python 3.11.4
            tar.extractall(folder)

    entries = list(folder.iterdir())
    top = entries[0] if len(entries) == 1 else folder
    tree = (top / package.subdirectory).resolve()
    if not tree.is_relative_to(folder.resolve()):
        message = f"The lock names a folder outside the archive of {package.name}."
        relock = Fix("Lock it again", Command("lock", ("-P", package.name)))
        raise ProvisionError("lock-invalid", message, relock)
    return tree


def _check_out(package: Package, folder: Path) -> Path:
    """Clone a git package's locked commit into the new `folder`, and return the folder to build.

    That is a subdirectory if the lock names one, and it must lie inside the clone.
    """
    git = package.git
    if git and _COMMIT.fullmatch(git.commit):
        tree = (folder / git.subdirectory).resolve()
        if tree.is_relative_to(folder.resolve()):
            _clone(git.repository, git.commit, folder, package.name)
            return tree

    message = f"The lock names no commit and folder in a repository for {package.name}."
    relock = Fix("Lock it again", Command("lock", ("-P", package.name)))
    raise ProvisionError("lock-invalid", message, relock)


def _clone(repository: str, commit: str, folder: Path, package_name: str) -> None:
    """Clone a repository into the new `folder`, at `commit` and with its submodules.

    `package_name` is for the error if git is missing or fails.
    """
    git = shutil.which("git")
    if not git:
        message = f"{package_name} comes from a git repository, and git isn't installed."
        raise ProvisionError("git-missing", message, "Install git and run the command again.")
    folder.mkdir(parents=True)
    variables = {key: value for key, value in os.environ.items() if key not in _GIT_HOOK_VARIABLES}
    variables["GIT_TERMINAL_PROMPT"] = "0"

    # A whole clone, since many builds read their version from the tags.
    for arguments, must_succeed in (
        (["clone", "--no-checkout", "--", repository, "."], True),
        (["fetch", "origin", commit], False),  # a pull request's commit is on no branch
        (["checkout", "--detach", commit], True),
        (["submodule", "update", "--init", "--recursive"], True),
    ):
        finished = run_child([git, *arguments], cwd=folder, env=variables)
        if must_succeed and finished.status != 0:
            reason = finished.stderr.strip()[-_MAX_ERROR_SHOWN:]
            message = f"Can't get {package_name} from {repository}: {reason}"
            raise ProvisionError("network", message, "Check the connection and your access.")
