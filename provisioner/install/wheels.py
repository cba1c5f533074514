"""Installing the lock's PyPI packages into an environment, from uv's cache."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from provisioner.cache import large_wheels
from provisioner.cache.pypi_packages import cached_at, intact_in_cache, is_cached, record_cached
from provisioner.engines import uv_installing
from provisioner.engines.settings import OFFLINE_FIX
from provisioner.engines.uv_failures import UvFailure
from provisioner.engines.uv_interpreter import RememberedPython
from provisioner.errors import ProvisionError, tolerating
from provisioner.install.requirement_lines import as_offered, requirement_line
from provisioner.install.wheel_fetching import fetch_again
from provisioner.locking.model import Package, PlatformLock
from provisioner.problems import Fix, Problem
from provisioner.python_env.distributions import installed_in, is_intact, uninstall
from provisioner.reporting import Reporter
from provisioner.system.cache import cache_part
from provisioner.system.processes import in_background, uninterrupted


def _is_built_from_folder(package: Package) -> bool:
    """Whether a package comes from a local folder, and is neither an archive nor editable."""
    return bool(package.folder) and not (package.sha256 or package.editable)


@dataclass(frozen=True)
class WheelInstaller:
    """Has uv install the lock's PyPI packages into one environment, and mends a damaged cache."""

    python: RememberedPython
    site_packages: Path
    lock: PlatformLock
    root: Path  # the project's folder
    reporter: Reporter
    offline: bool
    is_new: bool  # the environment is being made, and not changed

    def install(
        self, packages: list[Package], link_conda: Callable[[], None], *, apart: bool
    ) -> None:
        """Call `link_conda`, which puts in conda's packages, and install the PyPI `packages`.

        `apart` says that conda's packages have no file in common with the wheels, so that both may
        be linked at once. Sources come last, since they are built with the tools in the lock.
        """
        wheels = [package for package in packages if package.is_wheel]
        self._install_wheels(wheels, link_conda, apart=apart)
        self._install_sources([package for package in packages if not package.is_wheel])

    def _install_wheels(
        self, wheels: list[Package], link_conda: Callable[[], None], *, apart: bool
    ) -> None:
        """Call `link_conda` and install `wheels`. Fetch again any whose cached copy is damaged.

        If the two are `apart`, with no file in common, uv starts while conda's are being linked,
        provided that it needs neither the network nor the environment's Python.
        """
        wait_for_uv = None
        if wheels and apart and self.python.is_known and all(map(is_cached, wheels)):
            wait_for_uv = in_background(partial(self._try_from_cache, wheels))
        # The cache is checked while uv links, which leaves a core free.
        cached = [package for package in wheels if is_cached(package)]
        wait_for_intact = in_background(partial(intact_in_cache, cached))
        try:
            link_conda()
        finally:
            with uninterrupted():  # or uv would write on during the rollback
                is_done = wait_for_uv() if wait_for_uv else False
        if not is_done:
            self._install(wheels)

        if damaged := self._damaged(wheels, wait_for_intact()):
            names = ", ".join(package.name for package in damaged)
            self.reporter.say(f"Fetching {names} again: the cached copy is damaged")
            self._install_afresh(damaged)

    def _install_sources(self, sources: list[Package]) -> None:
        """Build and install the packages that have no wheel, in as few runs of uv as can be.

        If a build fails, each package of that run is tried alone.
        """
        archives = [package for package in sources if package.sha256]
        folders = [package for package in sources if _is_built_from_folder(package)]
        others = [package for package in sources if package not in (*archives, *folders)]
        groups = [archives, others]
        groups += [[package] for package in folders]  # each needs a build folder of its own

        for group in groups:
            with tolerating("build-failed"):
                self._install(group)
                continue
            for package in group:
                self._build_alone(package)

    def install_on_top(self, package: Package) -> None:
        """Install a wheel again, so that its files replace any that another wheel put there."""
        installed = installed_in(self.site_packages)[package.name]
        uninstall([installed], self.site_packages, staying=[])
        self._install([package])

    def _build_alone(self, package: Package) -> None:
        """Build and install one source package, with the environment's own tools if they will do.

        If not, and we are online, uv fetches build tools for it, and the user is warned.
        """
        try:
            self._install([package])
            return
        except UvFailure as failure:
            if self.offline or failure.code != "build-failed":
                raise
            lacking = failure.build_needs

        try:
            self._install([package], fetch_build_tools=True)
        except UvFailure as failure:  # uv gives no version for a folder or an address
            failure.package = package.name
            failure.version = package.version
            raise

        named = f", such as {lacking}" if lacking else ""
        message = (
            f"{package.name} needs build tools that the lock doesn't hold{named}, so they "
            "were fetched for that build alone."
        )
        fix = Fix("To lock them, add those that its pyproject.toml or setup.py names.")
        self.reporter.warn(Problem("unlocked-build-tools", message, (fix,)))

    def _install(
        self, packages: list[Package], *, fetch_build_tools: bool = False, afresh: bool = False
    ) -> None:
        """Install `packages`, from the cache alone if it can be. Refetch any that it has lost.

        With `fetch_build_tools`, sources are built in isolation. `afresh` says that this is the
        second try, so uv ignores what it has cached, and they aren't evicted once more.
        """
        if not packages:
            return
        options = {"fetch_build_tools": fetch_build_tools, "afresh": afresh}
        if all(map(is_cached, packages)) and self._try_from_cache(packages, **options):
            return

        try:
            self._run_uv(packages, None, offline=self.offline, **options)
        except UvFailure as failure:
            if failure.code == "disk-full":
                raise
            # A cache entry that has lost files fails under its package's name.
            blamed = [p for p in packages if failure.mentions(p.name, p.version)]

            # We emptied our own downloads of these, so uv can't unpack them again.
            emptied = [p for p in blamed if large_wheels.index_of(p) and is_cached(p)]
            if emptied and not self.offline:
                # Evicting by name would take other versions too, and they this one in their turn.
                fetch_again(emptied, self.lock, self.reporter)
                self._install(packages, **options)
                return

            is_lost = failure.code == "uv-failed" or any(map(large_wheels.index_of, blamed))
            if afresh or not (blamed and is_lost):
                raise
            self._install_afresh(blamed, fetch_build_tools=fetch_build_tools)
            self._install([package for package in packages if package not in blamed], **options)
        record_cached(packages)

    def _try_from_cache(
        self, packages: list[Package], *, fetch_build_tools: bool = False, afresh: bool = False
    ) -> bool:
        """Try to install `packages` without the network, and return whether that worked.

        Asking the index, or the environment's Python, would take longer than installing. So uv
        gets a script that answers for that Python, unless one of the two options, which are passed
        on to uv, is set.
        """
        with suppress(UvFailure), self.python.for_uv(may_learn=self.is_new) as stand_in:
            asking = None if fetch_build_tools or afresh else stand_in
            self._run_uv(
                packages, asking, offline=True, fetch_build_tools=fetch_build_tools, afresh=afresh
            )
            return True
        return False

    def _install_afresh(self, packages: list[Package], *, fetch_build_tools: bool = False) -> None:
        """Evict `packages` from the cache, and download and install them again. Raise if offline.

        With `fetch_build_tools`, sources are built in isolation.
        """
        names = [package.name for package in packages]
        if self.offline:
            message = f"The cached copy of {', '.join(names)} is damaged."
            raise ProvisionError("offline", message, OFFLINE_FIX)
        uv_installing.forget(names)
        fetch_again(packages, self.lock, self.reporter)

        # We uninstall them ourselves, since uv can't remove a loaded DLL.
        found = installed_in(self.site_packages)
        leaving = [found[name] for name in names if name in found]
        staying = [each for name, each in found.items() if name not in names]
        uninstall(leaving, self.site_packages, staying)
        self._install(packages, fetch_build_tools=fetch_build_tools, afresh=True)

    def _run_uv(
        self,
        packages: list[Package],
        asking: Path | None,
        *,
        offline: bool,
        fetch_build_tools: bool,
        afresh: bool,
    ) -> None:
        """Run uv once, to install exactly `packages`.

        `asking` is a program that answers uv's questions in place of the environment's Python, or
        None. With `fetch_build_tools`, sources are built in isolation. With `afresh`, uv ignores
        what it has cached.
        """
        # A bundle's wheels lie in our temporary folder. They go in by name, or `pip freeze` would
        # list that folder.
        temporary = cache_part("tmp").as_uri() + "/"
        bundled = [p for p in packages if p.is_wheel and p.url.startswith(temporary)]
        bundle_folders = sorted({package.url.rpartition("/")[0] for package in bundled})

        lines = []
        for package in packages:
            asked = replace(package, direct=False) if package in bundled else as_offered(package)
            lines.append(requirement_line(asked, self.root))
        indexes = [index for index in map(large_wheels.index_of, packages) if index]

        is_from_folder = any(map(_is_built_from_folder, packages))  # such a package comes alone
        building = (
            uv_installing.clean_build(self.site_packages) if is_from_folder else nullcontext()
        )
        with building as build:
            uv_installing.install(
                lines,
                self.python.program,
                asking=asking,
                only_from=bundle_folders,
                first_indexes=indexes,
                fetch_build_tools=fetch_build_tools,
                rebuild=[package.name for package in packages if package.folder],
                build=build,
                afresh=afresh,
                offline=offline,
            )

    def _damaged(self, wheels: list[Package], known_intact: set[str]) -> list[Package]:
        """Return those of the just installed `wheels` that are absent, or differ from their RECORD.

        Installed files are links into the cache, so an edit in any environment damages it. The
        files of those named in `known_intact` aren't checked again.
        """
        found = installed_in(self.site_packages)
        damaged = []
        for package in wheels:
            installed = found.get(package.name)
            if installed and package.name in known_intact:
                continue
            if not installed or not is_intact(installed, cached_at(package)):
                damaged.append(package)
        return damaged
