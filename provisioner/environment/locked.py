"""An environment's request and lock together, as the project holds them or as they are to be."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from provisioner.catalog.alternatives import description
from provisioner.catalog.platforms import LINUX, WINDOWS
from provisioner.catalog.releases import Release, minor_of, releases
from provisioner.catalog.unverified import add_unverified, is_known, is_newer
from provisioner.environment.state import State, inputs_digest, read_state
from provisioner.environment.without_cuda import nvidia_packages, without
from provisioner.errors import ProvisionError, tolerating
from provisioner.locking.lockfile import read_lock
from provisioner.locking.model import Lock, Package, PlatformLock
from provisioner.planning.wsl import is_worth_offering, with_linux
from provisioner.problems import Command, Fix, InWsl
from provisioner.project.project import Local, Project
from provisioner.project.request import Request
from provisioner.system.host import detect_host
from provisioner.system.prefix import site_packages_in, this_platform

if TYPE_CHECKING:
    from provisioner.planning.plan import Plan


@dataclass(frozen=True)
class LockedEnvironment:
    """The project's files stay as they are until `save`, so a failure before it changes nothing."""

    project: Project
    name: str
    request: Request
    local: Local
    lock: Lock | None  # None until it is first locked
    lock_text: str = ""  # empty for a throwaway copy
    stored_lock_text: str = ""  # as it was when the command began
    plan: "Plan | None" = None  # set if this command locked it
    lock_changes: list[dict[str, str | None]] = field(default_factory=list)

    def __post_init__(self) -> None:
        """A release that is newer than the catalog installs from what its lock says of it."""
        if self.lock and is_newer(self.tensorflow) and not is_known(self.tensorflow):
            pins = {f"{p.name}=={p.version}" for p in self.packages if p.manager == "pip"}
            pythons = {minor_of(each.python) for each in self.lock.platforms.values()}
            add_unverified(self.tensorflow, pythons, pins)

    @property
    def lock_path(self) -> Path:
        return self.project.lock_path(self.name)

    @property
    def prefix(self) -> Path:
        return self.project.prefix(self.name, self.local)

    @property
    def packages(self) -> list[Package]:
        """Those of every platform."""
        locked = self.lock.platforms.values() if self.lock else ()
        return [package for platform in locked for package in platform.packages]

    @property
    def matches_request(self) -> bool:
        return bool(self.lock and self.lock.is_current(self.request))

    @property
    def is_locked(self) -> bool:
        return self.matches_request and not self.changed_locally

    @cached_property
    def changed_locally(self) -> list[Package]:
        """Those whose folder or archive is no longer what was locked."""
        root = self.project.root
        changed = [package for package in self.packages if package.has_changed(root)]
        state = (changed and read_state(self.prefix)) or State()
        # A bundle installs a package on a machine that never had its folder.
        bundled = (p for p in changed if p.name in state.pip and p.local not in state.local)
        absent = [package for package in bundled if not (root / package.folder).exists()]
        return [package for package in changed if package not in absent]

    @property
    def tensorflow(self) -> str:
        """The version in the lock, or "" without one."""
        return self.lock.tensorflow if self.lock else ""

    def for_platform(self, platform: str) -> PlatformLock:
        locked = self.lock.platforms if self.lock else {}
        if platform not in locked:
            message = f"{self.name} is locked for {' and '.join(locked)}, and not for {platform}."
            raise ProvisionError("platform-not-locked", message, *self._ways_onto(platform))
        return locked[platform]

    def _ways_onto(self, platform: str) -> list[Fix]:
        """For a platform that the lock lacks."""
        release, adding = releases().get(minor_of(self.tensorflow)), ("--platform", platform)
        fixes = [Fix("Add it", Command("lock", adding, self.name))]
        if platform != WINDOWS or not release or release.is_cpu_only:
            return fixes
        if platform not in release.cuda_builds:
            on_the_cpu = Command("lock", (*adding, "--source", "none"), self.name)
            fixes = [Fix("Add it, on the CPU", on_the_cpu, description("cpu", minor="")[1])]
        has_linux = self.lock and LINUX in self.lock.platforms
        if has_linux and this_platform() == WINDOWS and is_worth_offering(detect_host()):
            fixes.insert(
                0, Fix("Install it as it is, inside WSL2", InWsl(), *description("wsl")[1:])
            )
        return fixes

    # What installing it on this machine needs to know.

    @property
    def is_installable(self) -> bool:
        is_for_here = bool(self.lock and this_platform() in self.lock.platforms)
        return is_for_here and minor_of(self.tensorflow) in releases()

    @cached_property
    def here(self) -> PlatformLock:
        """What this machine takes of the lock."""
        lock = self.for_platform(this_platform())
        return replace(without(lock, self.left_out), source="none") if self.no_cuda else lock

    @property
    def imports_without_cuda(self) -> bool:
        build = self.release.cuda_builds.get(this_platform())
        return self.for_platform(this_platform()).source == "none" or not (build and build.linked)

    @property
    def no_cuda(self) -> bool:
        """Whether the lock has NVIDIA's libraries, and this machine goes without."""
        has_them = self.is_installable and self.for_platform(this_platform()).source != "none"
        return self.local.cuda is False and has_them and self.imports_without_cuda

    @property
    def spare_packages(self) -> list[Package]:
        """Those that a machine with no NVIDIA card can do without."""
        lock = self.for_platform(this_platform())
        return nvidia_packages(lock) if lock.source != "none" and self.imports_without_cuda else []

    @property
    def left_out(self) -> list[str]:
        return sorted(package.name for package in self.spare_packages) if self.no_cuda else []

    @property
    def release(self) -> Release:
        release = releases()[minor_of(self.tensorflow)]
        return release.as_built(
            self.for_platform(this_platform()).build, self.request.patch_kernels
        )

    @property
    def site_packages(self) -> Path:
        return site_packages_in(self.prefix, minor_of(self.here.python))

    @property
    def cuda_dirs(self) -> tuple[str, ...]:
        return self.local.cuda_dirs if self.here.source == "system" else ()

    @property
    def importable(self) -> list[str]:
        return [os.path.abspath(self.project.root / folder) for folder in self.request.importable]

    @cached_property
    def inputs(self) -> str:
        """The digest of the files that it comes from. A throwaway copy has none."""
        request = self.request if self.matches_request else None
        return self.lock_text and inputs_digest(request, self.lock_text)

    def stale(self) -> ProvisionError:
        lock, file = Command("lock", name=self.name), self.lock_path.name
        if self.lock and (gaps := self.lock.gaps(self.request)):
            message = f"{file} is damaged, as by a bad merge: {min(gaps.values())}."
            fix = Fix("Repair it, which keeps the other pins", lock)
            return ProvisionError("lock-invalid", message, fix)
        fix = Fix("Lock it, and commit the lock", lock)
        if self.matches_request and self.changed_locally:
            message = f"{self.changed_locally[0].folder} has changed since {file} was written."
            return ProvisionError("lock-stale", message, fix)
        if self.lock:
            return ProvisionError("lock-stale", f"{file} doesn't match provision.toml.", fix)
        return ProvisionError("lock-missing", f"{file} doesn't exist.", fix)


def read_environment(
    project: Project, name: str, typed: Local | None = None, *, replace_damaged: bool = False
) -> LockedEnvironment:
    """`typed` holds the folders that were given on the command line."""
    path, lock = project.lock_path(name), None
    with tolerating("lock-invalid" if replace_damaged and name in project.requests else ""):
        lock = read_lock(path) if path.exists() else None
    request, text = project.requests.get(name, Request("")), project.lock_text(name)
    local = project.local(name).updated(typed or Local())
    request = with_linux(request) if local.wsl else request
    return LockedEnvironment(project, name, request, local, lock, text, text)
