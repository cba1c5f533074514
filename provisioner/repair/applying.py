"""Carrying a repair out: all is fetched and staged before the first file moves."""

import os
from collections.abc import Iterator
from pathlib import Path

from provisioner.catalog.components import components
from provisioner.catalog.kernels import KERNEL_PATCH
from provisioner.cuda.toolkit import Toolkit
from provisioner.cuda.verdict import stack_of
from provisioner.doctor.environment import PythonEnvironment
from provisioner.doctor.msvc import private_copy
from provisioner.environment.in_use import refuse_if_in_use
from provisioner.errors import ProvisionError
from provisioner.install import fetching
from provisioner.install.setup.hook import hook_paths, place_hook
from provisioner.install.setup.kernel_patch import set_kernels
from provisioner.install.setup.pip_constraints import (
    are_settings_edited,
    constraints_path,
    pip_settings_path,
    remove_constraints_from_settings,
    write_pip_constraints,
)
from provisioner.install.sharing import files_below, unshare
from provisioner.planning.gpu_guard import guard_for_theirs
from provisioner.problems import Command, Edit, Fix, Problem, adding
from provisioner.python_env.distributions import Distribution, installed_in, recorded_files
from provisioner.python_env.metadata import files_from_conda
from provisioner.repair.journal import Journal, bytecode_of
from provisioner.repair.plan import RepairPlan
from provisioner.repair.staging import stage_wheels
from provisioner.reporting import Reporter
from provisioner.system.files import long_path
from provisioner.system.processes import uninterrupted

TAKEN_BACK = "repair-taken-back"  # the code of the warning about an undo that nobody asked for
# A refusal speaks only of the plan, since an interrupted repair may just have been taken back.
NOT_CARRIED_OUT = "The plan wasn't carried out."


def apply(repair: RepairPlan, reporter: Reporter) -> None:
    """Carry out a planned repair. If anything fails, the environment is put back as it was.

    A warning then says so, unless nothing had moved yet. If this process is killed instead, the
    journal stays, and the next repair takes it back.
    """
    environment = repair.environment
    refuse_if_in_use(environment.prefix, outcome=NOT_CARRIED_OUT)
    leaving = _files_leaving(repair)
    if repair.supply and repair.supply.afresh:
        leaving += [environment.private("conda"), environment.private("wheels")]

    journal = Journal.next(environment.prefix)
    try:
        journal.staging.mkdir(parents=True)
        moves = _stage(repair, journal.staging, reporter)
        edited = _paths_edited(repair)
        coming = [*moves.values(), *_hook_files(repair), *edited, *_private_folders(repair)]
        journal.begin(leaving + bytecode_of(leaving + coming), coming, repair.versions)

        for staged, target in moves.items():
            journal.bring(staged, target)
        for path in edited:
            journal.copy_back(path)
        if repair.patches_kernels:
            set_kernels(environment.site_packages, patched=True)
        if repair.writes_hook:
            _place_hook(repair)
        if repair.release:
            _constrain_pip(repair)
        journal.finish()
    except BaseException:
        with uninterrupted():
            journal.undo()
        if journal.entries.added or journal.entries.saved:
            message = "The repair didn't finish, so its changes were taken back."
            reporter.warn(Problem(TAKEN_BACK, message))
        raise


def _hook_files(repair: RepairPlan) -> list[Path]:
    """Return the paths that the repair writes for the hook; none if the hook stays as it is."""
    if not repair.writes_hook:
        return []
    return hook_paths(repair.environment.prefix, repair.environment.site_packages)


def _paths_edited(repair: RepairPlan) -> list[Path]:
    """Return the files that the repair changes rather than replaces: pip's, and the kernels'.

    The journal keeps each one, and a copy goes back to be changed.
    """
    paths = []
    if repair.release:
        prefix = repair.environment.prefix
        paths += [constraints_path(prefix), pip_settings_path(prefix)]
    if repair.patches_kernels:
        paths += _kernel_files(repair.environment)
    return paths


def _private_folders(repair: RepairPlan) -> list[Path]:
    """Return the folders that the repair links conda packages into."""
    folders = []
    if repair.supply and repair.supply.conda:
        folders.append(repair.environment.private("conda"))
    if repair.msvc:
        folders.append(private_copy(repair.environment).parent)
    return folders


def undo(environment: PythonEnvironment, journal: Journal) -> None:
    """Take back the repair that `journal` records.

    It is refused if the user has since installed another version of a package that it changed: the
    old files can't go back among that version's. What the user has since set in pip's settings
    stays. Later edits to any other file that the repair wrote are lost.
    """
    refuse_if_in_use(environment.prefix)
    for name, versions in journal.entries.versions.items():
        found = environment.distributions.get(name)
        if found and environment.owns(found) and found.version not in versions:
            _, after_repair = versions
            back = adding(f"{name}=={after_repair}") if after_repair else Edit(drop=(name,))
            raise ProvisionError(
                "undo-conflict",
                f"{name} has been changed to {found.version} since the repair. Nothing was undone.",
                Fix("Put it back first, and then undo again", back),
            )
    with uninterrupted():
        _keep_edited_pip_settings(environment.prefix, journal)
        journal.undo()


def _keep_edited_pip_settings(prefix: Path, journal: Journal) -> None:
    """If the user has edited pip's settings since the repair, undo only our part of that file.

    The journal then leaves the file alone. It goes on naming the constraints if they are an earlier
    repair's, which the journal will put back.
    """
    config = pip_settings_path(prefix)
    if not journal.has_added(config):
        return
    if not are_settings_edited(prefix, journal.original_of(config)):
        return

    if not journal.has_saved(constraints_path(prefix)):
        remove_constraints_from_settings(prefix)
    journal.leave_as_it_is(config)


def _files_leaving(repair: RepairPlan) -> list[Path]:
    """Return the files and metadata folders of the packages that the repair replaces or removes.

    A file stays if another package has it too, or if it lies outside the environment.
    """
    environment = repair.environment
    changed = repair.versions
    own = {name: d for name, d in environment.distributions.items() if environment.owns(d)}
    replaced = [each for name, each in own.items() if name in changed]
    staying = [each for name, each in own.items() if name not in changed]

    files = {path for each in replaced for path in _files_of(each, environment)}
    files -= {path for each in staying for path in recorded_files(each)}
    root = environment.prefix.resolve()
    inside = [p for p in files if p.parent.resolve().is_relative_to(root) and not p.is_dir()]
    return inside + [each.info for each in replaced]


def _files_of(distribution: Distribution, environment: PythonEnvironment) -> list[Path]:
    """Return the files that pip or conda lists for a package. Refuses the repair if none does."""
    files = recorded_files(distribution) + files_from_conda(distribution, environment.prefix)
    if not files:
        raise ProvisionError(
            "repair-refused",
            f"{distribution.name} must be replaced, but {distribution.info} doesn't list "
            "its files.",
            f"Uninstall {distribution.name} the way it was installed, then repair again.",
        )
    return files


def _stage(repair: RepairPlan, staging: Path, reporter: Reporter) -> dict[Path, Path]:
    """Fetch all that the repair needs, and install its wheels below the folder `staging`.

    Returns, by each staged file or folder, the place in the environment that it goes to.
    """
    environment = repair.environment
    conda = repair.conda_packages
    missing = fetching.missing_from_cache(conda, [])
    fetching.require_space(environment.prefix, missing, conda)
    fetching.fetch_conda(missing, reporter)

    def install(versions: dict[str, str], into: Path, *, as_prefix: bool = False) -> None:
        """Install wheels for the environment's Python into a staging folder."""
        stage_wheels(
            versions,
            environment.python,
            environment.version,
            environment.prefix,
            into,
            reporter,
            as_prefix=as_prefix,
        )

    # The folders' names are short because Windows limits a path's length.
    packages = staging / "p"
    private = staging / "w"
    private_wheels = repair.supply.private_wheels if repair.supply else {}
    install(repair.install, packages, as_prefix=True)
    install(private_wheels, private)
    moves = {path: environment.prefix / path.relative_to(packages) for path in _units(packages)}

    others = [other for other in repair.others if other.wheels]
    for number, other in enumerate(others):
        into = staging / str(number)
        install(other.wheels, into)
        moves[into] = other.program.private
    if private_wheels:
        moves[private] = environment.private("wheels")

    unshare(files_below(staging))
    return moves


def _units(folder: Path) -> Iterator[Path]:
    """Yield every file below a folder, except that a `.dist-info` folder is yielded as one."""
    if os.path.isdir(long_path(folder)):
        for entry in os.scandir(long_path(folder)):
            if entry.is_dir(follow_symlinks=False) and not entry.name.endswith(".dist-info"):
                yield from _units(folder / entry.name)
            else:
                yield folder / entry.name


def _place_hook(repair: RepairPlan) -> None:
    """Link the repair's conda packages in, and write the hook that loads every library.

    Raises ProvisionError if a library that TensorFlow or another program needs is still missing.
    """
    environment = repair.environment
    supply = repair.supply
    release = repair.release
    msvc_folder = private_copy(environment).parent
    if supply and supply.conda:
        fetching.link_from_cache(supply.conda, environment.private("conda"))
    if repair.msvc:
        fetching.link_from_cache([repair.msvc], msvc_folder)

    toolkit = supply.toolkit(environment, release) if supply and release else Toolkit()
    others = {other.program.row.modules[0]: other.toolkit() for other in repair.others}
    if missing := [name for each in (toolkit, *others.values()) for name in each.missing]:
        raise ProvisionError(
            "library-missing",
            f"The packages lack {', '.join(missing)}.",
            Fix("Empty the cache, and then repair again", Command("cache", ("clean",))),
            "Choose another --source or --cuda-dir.",
        )

    guard = None
    platform = environment.platform
    if release and platform in release.cuda_builds:
        stack = stack_of(toolkit, release, platform, environment.python)
        guard = guard_for_theirs(release, platform, stack, str(environment.python))
    libraries_by_module = {
        module: list(dict.fromkeys(each.libraries.values())) for module, each in others.items()
    }
    place_hook(
        environment.python,
        environment.prefix,
        environment.site_packages,
        toolkit,
        isolate=False,
        release=release,
        guard=guard,
        msvc_folder=msvc_folder,
        other_libraries=libraries_by_module,
    )


def _kernel_files(environment: PythonEnvironment) -> list[Path]:
    """Return the files that patching the kernels changes: their library, and its RECORD."""
    records = environment.site_packages.glob("tensorflow-*.dist-info/RECORD")
    return [environment.site_packages / KERNEL_PATCH.file, *records]


def _constrain_pip(repair: RepairPlan) -> None:
    """Write the constraints that keep a later `pip install` from undoing the repair."""
    environment = repair.environment
    supply = repair.supply
    versions = {name: d.version for name, d in installed_in(environment.site_packages).items()}
    # A cuDNN that TensorFlow doesn't load belongs to another package, which may move it.
    loads_installed_cudnn = supply and supply.source == "pip" and not supply.private_wheels
    if not loads_installed_cudnn:
        cudnn = components()["cudnn"]
        versions = {name: version for name, version in versions.items() if not cudnn.is_in(name)}
    write_pip_constraints(environment.prefix, versions, repair.limits, [])
