"""`export bundle` and `sync --bundle`: an environment for a machine with no network."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from provisioner.cache import conda_packages
from provisioner.commands.sync import SyncOptions
from provisioner.environment.locked import LockedEnvironment, read_environment
from provisioner.errors import ProvisionError
from provisioner.export.bundle.archive import Bundle, open_bundle, write_bundle
from provisioner.export.bundle.building import WheelBuilder
from provisioner.export.bundle.downloading import download_all, download_folder
from provisioner.install import fetching
from provisioner.install.installer import InstallOptions
from provisioner.install.ownership import require_ours
from provisioner.locking.lockfile import render_lock
from provisioner.locking.model import Package, PlatformLock
from provisioner.problems import Command, Fix, Manual, Problem
from provisioner.reporting import Reporter, plural
from provisioner.system.cache import scratch_folder
from provisioner.system.prefix import this_platform
from provisioner.system.processes import run_together
from provisioner.workflow import taken_name
from provisioner.workflow.apply import apply
from provisioner.workflow.result import EnvironmentResult
from provisioner.workflow.workspace import changing_project

_UNPACKERS = 4  # how many conda packages are unpacked at once
_MOST_NAMED = 5  # packages in a message


def make_bundle(
    stored: LockedEnvironment, locked: PlatformLock, path: Path, reporter: Reporter
) -> None:
    """Write a bundle to `path`, with every package of `locked`: one platform of `stored`'s lock.

    A package that has no wheel is built here first, which runs its build script. The bundle also
    holds the request, and the lock's text for all its platforms.
    """
    assert stored.lock
    size = sum(package.size for package in locked.files)
    fetching.require_free(path.parent, size, "write the bundle elsewhere with -o")

    root = stored.project.root
    sources = [package for package in locked.files if package.needs_building]
    ready = [package for package in locked.files if not package.needs_building]
    with download_folder() as downloads, scratch_folder() as scratch:
        files: list[tuple[Package, Path]] = []

        # Building comes first, since it is what may turn out to be impossible.
        if sources:
            reporter.say(f"Building {plural(len(sources), 'wheel')} from source")
            archived = [package for package in sources if package.sha256]  # not a folder or git
            paths = download_all(archived, locked, root, downloads, reporter)
            archives = {package.name: file for package, file in zip(archived, paths, strict=True)}
            builder = WheelBuilder(stored.lock, locked.platform, root, scratch, reporter)
            for package in sources:
                files.append((package, builder.build(package, archives.get(package.name))))
            reporter.warn(*builder.warnings())

        reporter.say(f"Downloading {plural(len(ready), 'package')} for {locked.platform}")
        files += zip(ready, download_all(ready, locked, root, downloads, reporter), strict=True)
        write_bundle(path, stored.name, locked.platform, stored.request, stored.lock_text, files)


def sync_from_bundle(
    path: Path, name: str, options: SyncOptions, reporter: Reporter
) -> EnvironmentResult:
    """Install the bundle at `path` into the project, without using the network.

    The environment is called `name`, or what the bundle calls it if that is empty. The bundle's
    request and lock are saved where the project has none, and it is refused if the project's
    differ. `options.locked`, `frozen` and `offline` are ignored.
    """
    with scratch_folder() as scratch, open_bundle(path.expanduser(), scratch) as bundle:
        if bundle.platform != this_platform():
            message = f"{path} is for {bundle.platform}, and this machine is {this_platform()}."
            anew = Manual(then=Command("export", ("bundle", "--platform", this_platform())))
            fix = Fix("Make one for it, on the machine with the network", anew)
            raise ProvisionError("bundle-other-platform", message, fix)

        with changing_project(reporter) as project:
            name = name or bundle.name
            taken_name.require_usable_name(project, name)
            stored = _completed_from(bundle, read_environment(project, name, options.local))
            _require_agreement(stored, bundle)
            require_ours(project, name, stored.prefix)

            wheels = _unpack(bundle, stored.prefix, reporter)
            install_options = InstallOptions(
                exact=options.exact,
                reinstall=options.reinstall,
                compile_bytecode=options.compile_bytecode,
                offline=True,
                local_wheels=wheels,
            )
            return _install(stored, bundle, install_options, reporter)


def _completed_from(bundle: Bundle, stored: LockedEnvironment) -> LockedEnvironment:
    """Return `stored` with the bundle's request and lock, each where the project has none."""
    if stored.name not in stored.project.requests:
        stored = replace(stored, request=bundle.request)
    if not stored.lock:
        is_renamed = stored.name != bundle.name
        text = render_lock(bundle.lock, stored.name) if is_renamed else bundle.lock_text
        stored = replace(stored, lock=bundle.lock, lock_text=text)
    return stored


def _require_agreement(stored: LockedEnvironment, bundle: Bundle) -> None:
    """Raise unless the lock holds exactly the bundle's packages, and matches the request."""
    assert stored.lock
    locked = stored.lock.platforms.get(bundle.platform)
    in_lock = _identities(locked.files if locked else [])
    differing = in_lock.symmetric_difference(_identities(bundle.packages))

    if differing:
        names = sorted({name for name, _ in differing})
        if len(names) > _MOST_NAMED:
            names = [*names[:_MOST_NAMED], "..."]
        mismatched = f"{stored.lock_path.name} ({', '.join(names)})"
    elif not stored.matches_request:
        mismatched = f"what provision.toml asks for as {stored.name}"
    else:
        return
    raise ProvisionError(
        "bundle-differs",
        f"{bundle.path} doesn't match {mismatched}, so nothing was changed.",
        Fix(f"Install it beside {stored.name}", taken_name.under_another_name(stored)),
        "Or export the bundle again from this version of the project.",
    )


def _identities(packages: list[Package]) -> set[tuple[str, str]]:
    """Return each package's name with its identity, which tells one file of it from another."""
    return {(package.name, package.identity) for package in packages}


def _unpack(bundle: Bundle, prefix: Path, reporter: Reporter) -> dict[str, Package]:
    """Unpack the bundle's conda packages into the cache, and its wheels into its scratch folder.

    Return the wheels by name, each as a package that installs from its unpacked file. `prefix` is
    the environment's folder, for the check of free space.
    """

    def into_cache(package: Package) -> None:
        """Move one conda package from the bundle into the download cache."""
        archive = bundle.unpack(package)
        conda_packages.fetch(package, reporter, archive=archive)
        archive.unlink()

    pip = [package for package in bundle.packages if package.manager == "pip"]
    conda = [package for package in bundle.packages if package.manager == "conda"]
    uncached = sorted(fetching.missing_from_cache(conda, []), key=lambda package: -package.size)
    fetching.require_space(prefix, uncached + pip, bundle.packages)

    reporter.say(f"Unpacking {bundle.path}")
    wheels = {package.name: bundle.unpack_wheel(package) for package in pip}
    run_together([partial(into_cache, package) for package in uncached], _UNPACKERS)
    return wheels


def _install(
    stored: LockedEnvironment, bundle: Bundle, options: InstallOptions, reporter: Reporter
) -> EnvironmentResult:
    """Install and save the environment from the unpacked bundle, whose wheels `options` holds.

    An editable package is linked to its folder where it can be. Where it can't, the bundle's copy
    is installed, with a warning.
    """
    root = stored.project.root
    editable = [package for package in bundle.packages if package.editable]
    linked = {package.name for package in editable if _has_build_file(root / package.folder)}
    wheels = {name: wheel for name, wheel in options.local_wheels.items() if name not in linked}
    try:
        result = apply(stored, reporter, replace(options, local_wheels=wheels))
    except ProvisionError as error:
        # Linking takes build tools, which may be missing without a network.
        if not linked or error.code not in ("build-failed", "offline"):
            raise
        linked = set()
        result = apply(stored, reporter, options)

    copied = [package.name for package in editable if package.name not in linked]
    if result.changed and copied:
        message = (
            f"The bundle's copy of {', '.join(copied)} was installed, since its folder or "
            "its build tools aren't here. Edits to the folder won't take effect."
        )
        reporter.warn(Problem("editable-copied", message))
    return result


def _has_build_file(folder: Path) -> bool:
    """Whether a Python package can be built from the folder."""
    return (folder / "pyproject.toml").is_file() or (folder / "setup.py").is_file()
