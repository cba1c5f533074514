"""The environment in which trials run. It starts as hard links to the project's."""

import os
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.catalog.releases import minor_of
from provisioner.environment import provenance
from provisioner.environment.locked import LockedEnvironment
from provisioner.environment.state import read_state, write_state
from provisioner.environment.without_cuda import without
from provisioner.fix.scratch.project_copy import ProjectCopy, link
from provisioner.install import fetching, relocation
from provisioner.install.installer import InstallOptions, install
from provisioner.install.transaction import clone
from provisioner.locking.model import Package
from provisioner.project import saving
from provisioner.project.project import Project
from provisioner.python_env.distributions import installed_in, record_text
from provisioner.reporting import Reporter
from provisioner.system.files import long_path, remove_tree
from provisioner.system.prefix import this_platform


class EnvironmentCopy:
    def __init__(self, original: Path, scratch: Path, reporter: Reporter) -> None:
        self._original, self._scratch, self._reporter = original, scratch, reporter
        self.prefix = scratch / "env"
        self._numbers = count()

    def install(
        self, locked: LockedEnvironment, project: ProjectCopy, *, reinstall: bool = False
    ) -> LockedEnvironment:
        """Returns the same environment, as the project's copy has it."""
        project.reset()
        local = replace(locked.local, prefix=str(self.prefix))
        # So that a wrapper gets this environment from `provision run`, or by activating it.
        remove_tree(project.path / ".provision")
        saving.save_local(Project(project.path), locked.name, local)
        saving.save(Project(project.path), locked.name, locked.request, locked.lock_text)
        here = replace(locked, project=Project(project.path), local=local, lock_text="")
        try:
            self._start(here)
            state = read_state(self.prefix)
            is_other_python = bool(state and state.python != minor_of(here.here.python))
            options = InstallOptions(exact=is_other_python, reinstall=reinstall, disposable=True)
            with install(here, options, self._reporter), suppress(OSError):  # a disk with no links
                link(self.prefix, here.project.own_dir / locked.name)
        except Exception:
            self.discard()
            raise
        return here

    def discard(self) -> None:
        remove_tree(self.prefix)
        provenance.forget(str(self.prefix))

    def frozen(self) -> Path:
        """A copy of it as it is now, which later trials leave alone."""
        prefix = self._scratch / f"env{next(self._numbers)}"
        clone(long_path(self.prefix), long_path(prefix))
        return prefix

    def _start(self, locked: LockedEnvironment) -> None:
        """On another disk the installer builds it, by links to the cache."""
        stale = {package.name for package in locked.here.packages if package.editable}
        state = read_state(self.prefix)
        has_original = bool(read_state(self._original))
        if (
            not state
            and has_original
            and self._original.stat().st_dev == self._scratch.stat().st_dev
        ):
            clone(long_path(self._original.resolve()), long_path(self.prefix))
            relocation.fix_moved_shebangs(self.prefix, str(self._original))
            state = read_state(self._original)
            stale |= _with_launchers(state.site_packages(self.prefix)) if state else set()
        if state:
            # These hold the path of the environment or the project, so they are installed again.
            pip = {name: "" if name in stale else each for name, each in state.pip.items()}
            moved = {"prefix": str(self.prefix), "project": str(locked.project.root)}
            write_state(self.prefix, replace(state, pip=pip, name="", **moved))  # type: ignore[arg-type]


def _with_launchers(site_packages: Path) -> set[str]:
    """On Windows a package's command is an .exe that names its Python."""
    found = installed_in(site_packages) if os.name == "nt" else {}
    return {
        name for name, each in found.items() if "/Scripts/" in record_text(each)
    } - DISTRIBUTIONS


def to_download(packages: list[Package]) -> list[Package]:
    conda, pip = ([p for p in packages if p.manager == each] for each in ("conda", "pip"))
    return fetching.missing_from_cache(conda, pip)


def without_cuda(locked: LockedEnvironment) -> LockedEnvironment:
    return replace(locked, local=replace(locked.local, cuda=False))


def without_tensorflow(locked: LockedEnvironment) -> LockedEnvironment:
    """For a failure that comes before TensorFlow is imported."""
    assert locked.lock
    here = this_platform()
    fewer = without(locked.for_platform(here), DISTRIBUTIONS)
    lock = replace(locked.lock, platforms={here: replace(fewer, compiler=[])})
    return without_cuda(replace(locked, lock=lock))
