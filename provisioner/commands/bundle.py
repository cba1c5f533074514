"""`export bundle` and `sync --bundle`: an environment for a machine with no network."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from provisioner.cache import conda_packages
from provisioner.commands.sync import SyncOptions
from provisioner.environment.locked import LockedEnvironment, read_environment
from provisioner.errors import ProvisionError
from provisioner.export.bundle.archive import Bundle, needs_building, open_bundle, write_bundle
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
from provisioner.workflow.workspace import exclusive

_UNPACKERS = 4


def make_bundle(
    stored: LockedEnvironment, locked: PlatformLock, path: Path, reporter: Reporter
) -> None:
    assert stored.lock
    root = stored.project.root
    size = sum(package.size for package in locked.files)
    fetching.require_free(path.parent, size, "write the bundle elsewhere with -o")
    sources = [package for package in locked.files if needs_building(package)]
    ready = [package for package in locked.files if not needs_building(package)]
    with download_folder() as downloads, scratch_folder() as scratch:
        files: list[tuple[Package, Path]] = []
        # Building first: it is what may turn out to be impossible.
        if sources:
            reporter.say(f"Building {plural(len(sources), 'wheel')} from source")
            packed = [package for package in sources if package.sha256]
            paths = download_all(packed, locked, root, downloads, reporter)
            archives = {package.name: path for package, path in zip(packed, paths, strict=True)}
            builder = WheelBuilder(stored.lock, locked.platform, root, scratch, reporter)
            files += [(p, builder.build(p, archives.get(p.name))) for p in sources]
            reporter.warn(*builder.warnings())
        reporter.say(f"Downloading {plural(len(ready), 'package')} for {locked.platform}")
        files += zip(ready, download_all(ready, locked, root, downloads, reporter), strict=True)
        write_bundle(path, stored.name, locked.platform, stored.request, stored.lock_text, files)


def sync_from_bundle(
    path: Path, name: str, options: SyncOptions, reporter: Reporter
) -> EnvironmentResult:
    with scratch_folder() as scratch, open_bundle(path.expanduser(), scratch) as bundle:
        if bundle.platform != this_platform():
            message = f"{path} is for {bundle.platform}, and this machine is {this_platform()}."
            anew = Manual(then=Command("export", ("bundle", "--platform", this_platform())))
            fix = Fix("Make one for it, on the machine with the network", anew)
            raise ProvisionError("bundle-other-platform", message, fix)
        with exclusive(reporter) as project:
            name = name or bundle.name
            taken_name.require_usable_name(project, name)
            stored = _adopt(read_environment(project, name, options.local), bundle)
            require_ours(project, name, stored.prefix)
            wheels = _unpack(bundle, stored.prefix, reporter)
            installing = InstallOptions(
                exact=options.exact,
                reinstall=options.reinstall,
                compile_bytecode=options.compile_bytecode,
                offline=True,
                local_wheels=wheels,
            )
            return _install(stored, bundle, installing, reporter)


def _adopt(stored: LockedEnvironment, bundle: Bundle) -> LockedEnvironment:
    """Take the request and the lock where the project has none; otherwise they must agree."""
    if stored.name not in stored.project.requests:
        stored = replace(stored, request=bundle.request)
    if not stored.lock:
        is_renamed = stored.name != bundle.name
        text = render_lock(bundle.lock, stored.name) if is_renamed else bundle.lock_text
        stored = replace(stored, lock=bundle.lock, lock_text=text)
    assert stored.lock
    ours = stored.lock.platforms.get(bundle.platform)
    if differing := _identities(ours.files if ours else []) ^ _identities(bundle.packages):
        names = sorted({name for name, _ in differing})
        shown = [*names[:5], "..."] if len(names) > 5 else names
        problem = f"{stored.lock_path.name} ({', '.join(shown)})"
    elif not stored.matches_request:
        problem = f"what provision.toml asks for as {stored.name}"
    else:
        return stored
    raise ProvisionError(
        "bundle-differs",
        f"{bundle.path} doesn't match {problem}, so nothing was changed.",
        Fix(f"Install it beside {stored.name}", taken_name.under_another_name(stored)),
        "Or export the bundle again from this version of the project.",
    )


def _identities(packages: list[Package]) -> set[tuple[str, str]]:
    return {(package.name, package.identity) for package in packages}


def _unpack(bundle: Bundle, prefix: Path, reporter: Reporter) -> dict[str, Package]:
    """Conda's packages go into the cache. Returns the wheels."""

    def into_cache(package: Package) -> None:
        archive = bundle.unpack(package)
        conda_packages.fetch(package, reporter, archive=archive)
        archive.unlink()

    pip = [package for package in bundle.packages if package.manager == "pip"]
    conda = [package for package in bundle.packages if package.manager == "conda"]
    conda = sorted(fetching.missing_from_cache(conda, []), key=lambda package: -package.size)
    fetching.require_space(prefix, conda + pip, bundle.packages)
    reporter.say(f"Unpacking {bundle.path}")
    wheels = {package.name: bundle.unpack_wheel(package) for package in pip}
    run_together([partial(into_cache, package) for package in conda], _UNPACKERS)
    return wheels


def _install(
    stored: LockedEnvironment, bundle: Bundle, options: InstallOptions, reporter: Reporter
) -> EnvironmentResult:
    """An editable package is linked to its folder where it can be, and copied where it can't."""
    editable = [package for package in bundle.packages if package.editable]
    root, signs = stored.project.root, ("pyproject.toml", "setup.py")
    linked = {p.name for p in editable for sign in signs if (root / p.folder / sign).is_file()}
    wheels = {name: wheel for name, wheel in options.local_wheels.items() if name not in linked}
    try:
        result = apply(stored, reporter, replace(options, local_wheels=wheels))
    except ProvisionError as error:
        if not linked or error.code not in ("build-failed", "offline"):
            raise
        linked, result = set(), apply(stored, reporter, options)
    if result.changed and (copied := [p.name for p in editable if p.name not in linked]):
        message = f"The bundle's copy of {', '.join(copied)} was installed, since its folder or "
        message += "its build tools aren't here. Edits to the folder won't take effect."
        reporter.warn(Problem("editable-copied", message))
    return result
