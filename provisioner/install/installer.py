"""Making a prefix match one platform of a lock."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from provisioner.catalog.releases import minor_of
from provisioner.cuda.toolkit import Toolkit, check_cuda_dirs
from provisioner.environment.in_use import refuse_if_in_use
from provisioner.environment.locked import LockedEnvironment
from provisioner.environment.state import State
from provisioner.install import edits, fetching, linking, overlaps, preflight
from provisioner.install.bytecode import TOOLS, Bytecode
from provisioner.install.changes import PackageChanges, find_changes
from provisioner.install.compiler import link_compiler
from provisioner.install.new_state import new_state, record_state, setup_fields
from provisioner.install.ownership import require_ours
from provisioner.install.setup.pip_constraints import constrain_pip, constraints_path
from provisioner.install.setup.post_install import own_toolkit, post_install
from provisioner.install.snapshot import Snapshot, StaleSnapshot
from provisioner.install.transaction import transaction
from provisioner.locking.model import Package, python_distributions
from provisioner.problems import Problem
from provisioner.python_env.distributions import uninstall
from provisioner.reporting import Reporter, plural, size_text


@dataclass(frozen=True, kw_only=True)
class InstallOptions:
    """How to install, as `sync`'s flags say it."""

    exact: bool = False  # remove what was installed by hand
    offline: bool = False
    reinstall: bool = False
    compile_bytecode: bool = False  # all of it, and not only that of what is installed now
    disposable: bool = False  # a copy that is thrown away, so nothing is set aside or kept safe
    # By name, wheel files that stand for the lock's PyPI entries: a bundle brings them.
    local_wheels: dict[str, Package] = field(default_factory=dict)
    # Called if the environment is usable, but for NVIDIA's libraries, while those still download.
    while_downloading: Callable[[], None] | None = None


@dataclass(frozen=True)
class Installed:
    """An environment that holds what its lock names."""

    prefix: Path
    toolkit: Toolkit
    changed: bool  # false if its packages and settings already matched
    by_hand: dict[str, str]  # name -> version of what the user installed, and stays


@contextmanager
def install(
    locked: LockedEnvironment, options: InstallOptions, reporter: Reporter
) -> Iterator[Installed]:
    """Make the environment match its lock, and let the block try it.

    If the block raises, the old environment comes back, unless it is `disposable` and so was
    changed in place. The marker is written only after the block. A foreign folder is first set
    aside, for good, and the user may be asked about packages that were installed by hand.
    """
    require_ours(locked.project, locked.name, locked.prefix)
    old = preflight.starting_point(locked, reporter)
    preflight.require_same_platform(locked, old)
    preflight.warn_of_old_glibc(locked, reporter)
    installation = _Installation(locked, old, options, reporter)
    if installation.is_up_to_date:
        with installation.keeping() as installed:
            yield installed
        return

    refuse_if_in_use(locked.prefix)
    if installation.changes.dropped and not options.exact:
        from provisioner.install.by_hand import confirm_dropping

        confirm_dropping(locked, installation.changes, reporter)
    preflight.say_if_without_cuda(locked, reporter)
    if installation.may_use_snapshot and Snapshot(locked).fits:
        with suppress(StaleSnapshot), installation.cloning() as installed:
            yield installed
            return
        reporter.say("Some of those have changed in the cache, so each is checked")
    with installation.changing() as installed:
        yield installed


class _Installation:
    """The ways from the environment as it is, `old`, to the one that is locked."""

    def __init__(
        self, locked: LockedEnvironment, old: State, options: InstallOptions, reporter: Reporter
    ) -> None:
        """Work out what has to change. A toolkit of the user's is checked before any download."""
        self.locked = locked
        self.old = old
        self.options = options
        self.reporter = reporter
        self.bytecode = Bytecode(locked.prefix, minor_of(locked.here.python), reporter)

        self.users_toolkit = None
        if locked.here.source == "system":
            folders = [Path(folder) for folder in locked.cuda_dirs]
            self.users_toolkit = check_cuda_dirs(locked.release, locked.here.platform, folders)

        changes = find_changes(
            locked.prefix,
            old,
            locked.here,
            exact=options.exact,
            reinstall=options.reinstall,
            root=locked.project.root,
        )
        wheels = [options.local_wheels.get(package.name, package) for package in changes.pip]
        self.changes = replace(changes, pip=wheels)

    @property
    def is_up_to_date(self) -> bool:
        """Whether no package has to change, and our own files are for the same settings.

        The settings are those that the marker gives, and the files themselves aren't compared.
        """
        changes = self.changes
        has_same_setup = replace(self.old, **setup_fields(self.locked)) == self.old
        return has_same_setup and not (changes.conda_differs or changes.pip or changes.uninstall)

    @property
    def may_use_snapshot(self) -> bool:
        """Whether this is a plain install of a new environment, which a snapshot can repeat.

        Whether one exists or can be taken is for `Snapshot` to say.
        """
        options = self.options
        asks_for_more = options.reinstall or options.compile_bytecode or options.local_wheels
        return not (self.old.complete or options.disposable or asks_for_more)

    @contextmanager
    def keeping(self) -> Iterator[Installed]:
        """Leave the packages as they are, and note that they match the present request and lock."""
        locked = self.locked
        with self.bytecode.compiling((), everything=self.options.compile_bytecode):
            yield self._installed(changed=False)
        # Only now, since nothing would undo it if the block failed.
        state = self.old if self.old.inputs == locked.inputs else self._constrain_again()
        record_state(locked, replace(state, inputs=locked.inputs, project=str(locked.project.root)))

    @contextmanager
    def cloning(self) -> Iterator[Installed]:
        """Make the environment from its snapshot, let the block try it, and then write its marker.

        If the snapshot is stale, the try is undone, and `StaleSnapshot` is raised before the block.
        """
        locked = self.locked
        self.reporter.say(_installing_line(self._to_install(), []))
        with transaction(
            locked.project, locked.name, locked.prefix, self.changes.coming, updating=False
        ):
            state = Snapshot(locked).restore()
            yield self._installed(changed=True)
            record_state(locked, state)

    @contextmanager
    def changing(self) -> Iterator[Installed]:
        """Fetch, remove and install packages, write our own files, and let the block try it all.

        All after the fetching is one transaction, but an existing `disposable` copy is changed in
        place. Bytecode is compiled during the block. After it come any snapshot, and the marker.
        """
        locked, old, changes, options = self.locked, self.old, self.changes, self.options
        wait_for_cuda = self._fetch()

        is_in_place = options.disposable and old.complete
        undoable = transaction(
            locked.project, locked.name, locked.prefix, changes.coming, updating=old.complete
        )
        with nullcontext() if is_in_place else undoable:
            notes = edits.keep_copies(locked.prefix, () if is_in_place else self._edited_files())
            put_in = self._replace_packages(wait_for_cuda)
            installed = self._installed(changed=True)
            essentials = post_install(locked, installed.toolkit)
            shared = {} if options.disposable else linking.unshare_new_files(locked, old, put_in)
            set_up_at = time.time()

            to_compile = self._to_compile(put_in)
            with self.bytecode.compiling(to_compile, everything=options.compile_bytecode):
                yield installed

            state = replace(new_state(locked, changes, essentials), shared=shared)
            if self.may_use_snapshot:
                Snapshot(locked).take(state, set_up_at)
            record_state(locked, state)

        old_site_packages = old.site_packages(locked.prefix)
        stranded = edits.stranded_warnings(locked.prefix, old_site_packages, locked.site_packages)
        self.reporter.warn(*notes, *stranded)
        self._warn_of_dropped()

    def _replace_packages(self, wait_for_cuda: Callable[[], None] | None) -> PackageChanges:
        """Take out the packages that go, and put in those that come. Return all that was put in.

        `wait_for_cuda` is given if NVIDIA's libraries are still downloading.
        """
        locked, changes = self.locked, self.changes
        contested = overlaps.contested_paths(changes.uninstall, changes.staying)
        uninstall(changes.uninstall, locked.prefix, changes.staying)
        if changes.compiler is not None:
            link_compiler(locked.prefix, changes.compiler)

        remaining = changes
        if wait_for_cuda:
            remaining = self._begin_without_cuda()
            wait_for_cuda()
        offline = self.options.offline
        wheels = linking.install_packages(
            locked, self.old, remaining, self.reporter, offline=offline
        )
        again = linking.settle_overlaps(locked, wheels, self.options.local_wheels, contested)
        return replace(changes, pip=changes.pip + again)

    def _installed(self, *, changed: bool) -> Installed:
        """Describe the environment, once its packages are in. Raise if it lacks a library.

        A toolkit of the user's was checked earlier, and isn't looked at again.
        """
        toolkit = self.users_toolkit or own_toolkit(self.locked)
        return Installed(self.locked.prefix, toolkit, changed, self.changes.by_hand)

    def _to_install(self) -> list[Package]:
        """Return the packages to put in. One that is also the compiler's counts once."""
        conda = [*self.changes.conda, *(self.changes.compiler or ())]
        return [*{package.identity: package for package in conda}.values(), *self.changes.pip]

    def _fetch(self) -> Callable[[], None] | None:
        """Say what is about to be installed, and download what the cache lacks of it.

        If NVIDIA's libraries are left to download in the background, return what waits for them.
        """
        locked = self.locked
        root = locked.project.root
        installs = self._to_install()
        conda = [package for package in installs if package.manager == "conda"]
        missing = fetching.missing_from_cache(conda, self.changes.pip)
        fetching.require_space(locked.prefix, missing, installs)
        if installs:
            self.reporter.say(_installing_line(installs, missing))

        cuda = {package.name for package in locked.spare_packages}
        lacks_cuda = any(package.name in cuda for package in missing)
        if lacks_cuda and self._may_begin_without_cuda():
            return fetching.fetch_cuda_last(missing, cuda, locked.here, root, self.reporter)
        fetching.fetch_all(missing, locked.here, root, self.reporter, offline=self.options.offline)
        return None

    def _may_begin_without_cuda(self) -> bool:
        """Whether the rest may be installed before NVIDIA's libraries have arrived.

        An existing environment stays usable until all is downloaded. The compiler needs the
        libraries, and so may the build of a package that the user asked for.
        """
        locked, options = self.locked, self.options
        has_sources = not all(package.is_wheel for package in self.changes.pip)
        may_build_on_cuda = locked.request.requirements and has_sources
        is_plain = not (options.disposable or options.offline or options.local_wheels)
        return is_plain and not (self.old.complete or locked.here.compiler or may_build_on_cuda)

    def _begin_without_cuda(self) -> PackageChanges:
        """Install and compile what --no-cuda would. Return the changes that are then left.

        The option `while_downloading` is called meanwhile.
        """
        locked = self.locked
        without_cuda = replace(locked, local=replace(locked.local, cuda=False))
        first, remaining = self.changes.split(without_cuda.left_out)
        linking.install_packages(without_cuda, self.old, first, self.reporter, offline=False)
        post_install(without_cuda, Toolkit())
        with self.bytecode.compiling(self._to_compile(first), everything=False):
            if self.options.while_downloading:
                self.options.while_downloading()
        return remaining

    def _constrain_again(self) -> State:
        """Write pip's constraints anew, and return the old state with their new digest.

        A request can lift a cap without moving any package.
        """
        prefix, old = self.locked.prefix, self.old
        constraints = constraints_path(prefix)
        edited = [path for path in edits.edited_own_files(prefix, old) if path == constraints]
        self.reporter.warn(*edits.keep_copies(prefix, edited))
        constrain_pip(self.locked)
        if not old.written:  # a marker from before digests were noted stays without any
            return old
        return replace(old, written=old.written | edits.digests_of(prefix, [constraints]))

    def _edited_files(self) -> Iterator[Path]:
        """Yield the files that the user has edited, of those that are about to be replaced."""
        prefix, old = self.locked.prefix, self.old
        if not old.complete:
            return
        yield from edits.edited_own_files(prefix, old)
        yield from (prefix / name for name in old.overwritten_files(prefix))
        yield from edits.edited_in_wheels(self.changes.uninstall)
        removed = old.conda.keys() - self.locked.here.of("conda").keys()
        replaced = {package.name for package in self.changes.conda}
        yield from edits.edited_in_conda(prefix, removed | replaced)

    def _to_compile(self, changes: PackageChanges) -> list[str]:
        """Return the names of the distributions in `changes` that need their bytecode compiled.

        conda's packages for one platform bring theirs, few files of pip and its like are ever run,
        and a throwaway copy goes without.
        """
        if self.locked.is_throwaway_copy:
            return []
        noarch = [package for package in changes.conda if "/noarch/" in package.url]
        from_conda = python_distributions(noarch).keys() - TOOLS
        return [*(package.name for package in changes.pip), *from_conda]

    def _warn_of_dropped(self) -> None:
        """Name the packages that the user had installed by hand, and that this change removed."""
        if not self.changes.dropped:
            return
        dropped = ", ".join(f"{name} {version}" for name, version in self.changes.dropped.items())
        why = "" if self.options.exact else " for another Python"
        message = f"Removed what was installed by hand{why}: {dropped}."
        self.reporter.warn(Problem("packages-removed", message))


def _installing_line(installs: list[Package], missing: list[Package]) -> str:
    """Return the line that announces `installs`, of which `missing` have to be downloaded."""
    size = sum(package.size for package in missing)
    if not missing:
        origin = "from the cache"
    elif size:
        origin = f"{size_text(size)} to download"
    else:
        origin = f"{len(missing)} to download"
    return f"Installing {plural(len(installs), 'package')} ({origin})"
