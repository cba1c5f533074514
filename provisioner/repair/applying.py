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
from provisioner.install.setup.pip_constraints import guard_paths, write_pip_constraints
from provisioner.install.sharing import files_below, unshare
from provisioner.planning.gpu_guard import guard_for_theirs
from provisioner.problems import Command, Edit, Fix, adding
from provisioner.python_env.distributions import Distribution, installed_in, recorded_files
from provisioner.python_env.metadata import files_from_conda
from provisioner.repair.journal import Journal, bytecode_of
from provisioner.repair.plan import RepairPlan
from provisioner.repair.staging import stage_wheels
from provisioner.repair.supply import Supply
from provisioner.reporting import Reporter
from provisioner.system.files import long_path
from provisioner.system.processes import uninterrupted


def apply(repair: RepairPlan, reporter: Reporter) -> None:
    """Whatever goes wrong, the environment ends up as it was."""
    environment, supply = repair.environment, repair.supply
    refuse_if_in_use(environment.prefix)
    leaving = _files_leaving(repair)
    journal = Journal.next(environment.prefix)
    try:
        journal.staging.mkdir(parents=True)
        moves = _stage(repair, journal.staging, reporter)
        hooks = repair.writes_hook
        written = hook_paths(environment.prefix, environment.site_packages) if hooks else []
        # These are changed rather than replaced, so the journal keeps them and a copy goes back.
        edited = guard_paths(environment.prefix) if repair.release else []
        edited += _kernel_files(environment) if repair.patches_kernels else []
        written += edited
        written += [environment.private("conda")] if supply and supply.conda else []
        written += [private_copy(environment).parent] if repair.msvc else []
        if supply and supply.afresh:
            leaving += [environment.private("conda"), environment.private("wheels")]
        coming = [*moves.values(), *written]
        journal.begin(leaving + bytecode_of(leaving + coming), coming, repair.versions)
        for staged, target in moves.items():
            journal.bring(staged, target)
        for path in edited:
            journal.copy_back(path)
        if repair.patches_kernels:
            set_kernels(environment.site_packages, patched=True)
        if hooks:
            _place_hook(repair)
        if repair.release:
            _constrain_pip(repair)
        journal.finish()
    except BaseException:
        with uninterrupted():
            journal.undo()
        raise


def undo(environment: PythonEnvironment, journal: Journal) -> None:
    """Old files can't go back among those of a version that the user has installed since."""
    refuse_if_in_use(environment.prefix)
    for name, versions in journal.entries.versions.items():
        found = environment.distributions.get(name)
        if found and environment.owns(found) and found.version not in versions:
            back = adding(f"{name}=={versions[1]}") if versions[1] else Edit(drop=(name,))
            raise ProvisionError(
                "undo-conflict",
                f"{name} has been changed to {found.version} since the repair. Nothing was undone.",
                Fix("Put it back first, and then undo again", back),
            )
    with uninterrupted():
        journal.undo()


def _files_leaving(repair: RepairPlan) -> list[Path]:
    environment = repair.environment
    own = {n: d for n, d in environment.distributions.items() if environment.owns(d)}
    replaced = own.keys() & repair.versions.keys()
    shared = {path for name in own.keys() - replaced for path in recorded_files(own[name])}
    files = {path for name in replaced for path in _files_of(own[name], environment)} - shared
    root = environment.prefix.resolve()
    inside = [p for p in files if p.parent.resolve().is_relative_to(root) and not p.is_dir()]
    return [*inside, *(own[name].info for name in replaced)]


def _files_of(distribution: Distribution, environment: PythonEnvironment) -> list[Path]:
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
    """Returns where each staged file or folder goes."""
    environment, supply = repair.environment, repair.supply or Supply("")
    packages, private = staging / "p", staging / "w"  # short, for Windows
    conda = [*supply.conda, *filter(None, [repair.msvc])]
    missing = fetching.missing_from_cache(conda, [])
    fetching.require_space(environment.prefix, missing, conda)
    fetching.fetch_conda(missing, reporter)
    where = (environment.python, environment.version, environment.prefix)
    stage_wheels(repair.install, *where, packages, reporter, as_prefix=True)
    stage_wheels(supply.private_wheels, *where, private, reporter, as_prefix=False)
    moves = {path: environment.prefix / path.relative_to(packages) for path in _units(packages)}
    for number, other in enumerate(other for other in repair.others if other.wheels):
        into = staging / str(number)
        stage_wheels(other.wheels, *where, into, reporter, as_prefix=False)
        moves[into] = other.program.private
    unshare(files_below(staging))
    return moves | ({private: environment.private("wheels")} if supply.private_wheels else {})


def _units(folder: Path) -> Iterator[Path]:
    """Every file below it. A distribution's own metadata moves as one."""
    if os.path.isdir(long_path(folder)):
        for entry in os.scandir(long_path(folder)):
            if entry.is_dir(follow_symlinks=False) and not entry.name.endswith(".dist-info"):
                yield from _units(folder / entry.name)
            else:
                yield folder / entry.name


def _place_hook(repair: RepairPlan) -> None:
    environment, supply, toolkit = repair.environment, repair.supply, Toolkit()
    if supply and supply.conda:
        fetching.link_from_cache(supply.conda, environment.private("conda"))
    msvc_folder = private_copy(environment).parent
    if repair.msvc:
        fetching.link_from_cache([repair.msvc], msvc_folder)
    if supply and repair.release:
        toolkit = supply.toolkit(environment, repair.release)
    others = {other.program.row.modules[0]: other.toolkit() for other in repair.others}
    if missing := [name for each in (toolkit, *others.values()) for name in each.missing]:
        raise ProvisionError(
            "library-missing",
            f"The packages lack {', '.join(missing)}. Nothing was changed.",
            Fix("Empty the cache, and then repair again", Command("cache", ("clean",))),
            "Choose another --source or --cuda-dir.",
        )
    guard, release, platform = None, repair.release, environment.platform
    if release and platform in release.cuda_builds:
        stack = stack_of(toolkit, release, platform, environment.python)
        guard = guard_for_theirs(release, platform, stack, str(environment.python))
    place_hook(
        environment.python,
        environment.prefix,
        environment.site_packages,
        toolkit,
        isolate=False,
        release=release,
        guard=guard,
        msvc_folder=msvc_folder,
        others={
            module: [*dict.fromkeys(each.libraries.values())] for module, each in others.items()
        },
    )


def _kernel_files(environment: PythonEnvironment) -> list[Path]:
    records = environment.site_packages.glob("tensorflow-*.dist-info/RECORD")
    return [environment.site_packages / KERNEL_PATCH.file, *records]


def _constrain_pip(repair: RepairPlan) -> None:
    environment = repair.environment
    found = {name: d.version for name, d in installed_in(environment.site_packages).items()}
    # A cuDNN that TensorFlow doesn't load belongs to another package, which may move it.
    is_ours = repair.supply and repair.supply.source == "pip" and not repair.supply.private_wheels
    kept = {n: v for n, v in found.items() if is_ours or not components()["cudnn"].is_in(n)}
    write_pip_constraints(environment.prefix, kept, repair.limits, [])
