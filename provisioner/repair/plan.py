"""What a repair would do. Nothing here changes the environment."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from provisioner.catalog import stacks
from provisioner.catalog.caps import Cap
from provisioner.catalog.releases import Release
from provisioner.doctor import msvc
from provisioner.doctor.environment import PythonEnvironment
from provisioner.doctor.installed import TENSORFLOWS, TensorFlow, find_tensorflow
from provisioner.doctor.libraries import check_tensorflows, stack_loaded
from provisioner.doctor.packages import python_caps
from provisioner.doctor.programs import find_programs
from provisioner.doctor.remedies import REPAIR, new_environments, sync_fix
from provisioner.doctor.report import DoctorReport, DoctorSubject
from provisioner.doctor.tools import check_tools
from provisioner.errors import ProvisionError, UsageError
from provisioner.install.setup.hook import has_older_hook
from provisioner.locking.model import Package
from provisioner.planning import compatibility
from provisioner.problems import Fix, Problem, Retry
from provisioner.repair.dependencies import dependency_changes
from provisioner.repair.supply import ProgramSupply, Supplier, Supply, supply_program
from provisioner.reporting import Reporter

_MSVC_PACKAGE = "vc14_runtime"


@dataclass(frozen=True)
class RepairOptions:
    source: str = ""  # pip, conda or none; "" leaves it open
    cuda_dirs: list[Path] = field(default_factory=list)
    channels: tuple[str, ...] = ()
    ignored_caps: frozenset[str] = frozenset()


@dataclass(frozen=True)
class RepairPlan:
    environment: PythonEnvironment
    release: Release | None  # None: it has no TensorFlow that repair knows
    install: dict[str, str]  # versions by name, for site-packages
    remove: list[str]
    supply: Supply | None  # None: the libraries and the hook stay as they are
    others: list[ProgramSupply] = field(default_factory=list)  # empty if the hook stays
    limits: list[Cap] = field(default_factory=list)  # what later installs may not cross
    patches_kernels: bool = False
    msvc: Package | None = None  # a Visual C++ runtime of its own, if it is to get one

    @property
    def writes_hook(self) -> bool:
        return bool(self.supply or self.others or self.msvc)

    @property
    def is_empty(self) -> bool:
        return not (self.install or self.writes_hook or self.patches_kernels)

    @property
    def private(self) -> dict[str, str]:
        """The versions of what goes beside site-packages."""
        supply = self.supply or Supply("")
        conda = [*supply.conda, *filter(None, [self.msvc])]
        return {package.name: package.version for package in conda} | supply.private_wheels

    @property
    def versions(self) -> dict[str, list[str]]:
        """By name, the version before and after; "" for none."""
        found = self.environment.distributions
        before = {name: d.version for name, d in found.items() if self.environment.owns(d)}
        names = sorted({*self.install, *self.remove})
        return {name: [before.get(name, ""), self.install.get(name, "")] for name in names}


def require_repairable(environment: PythonEnvironment) -> None:
    if environment.shared_kind:
        raise ProvisionError(
            "repair-refused",
            f"{environment.python} is {environment.shared_kind}. Other programs depend on it, so "
            "nothing was changed.",
            *new_environments(environment, find_tensorflow(environment)),
        )
    if environment.state:
        status, elsewhere = environment.status, Fix("Go to its project, and sync it there.")
        raise ProvisionError(
            "repair-refused",
            f"provision made {environment.prefix}, and repairs it from its lock.",
            sync_fix(status) if status else elsewhere,
        )


def plan_repair(
    environment: PythonEnvironment, options: RepairOptions, reporter: Reporter
) -> RepairPlan:
    tensorflow = find_tensorflow(environment)
    programs = [] if options.source == "none" else find_programs(environment)
    others = [supply_program(program, share=True) for program in programs]
    rehook = any(other.is_needed for other in others) or has_older_hook(environment.site_packages)
    if tensorflow and tensorflow.release and tensorflow.is_from_pypi:
        subject = DoctorSubject(environment, lambda _: REPAIR, tensorflow, "", options.ignored_caps)
        runtime = _msvc_runtime(subject, options)
        rehook = rehook or bool(runtime)
        plan = _for_tensorflow(subject, tensorflow.release, options, reporter, rehook=rehook)
        plan = replace(plan, msvc=runtime)
    elif programs:
        plan = RepairPlan(environment, None, {}, [], None)
    else:
        raise _unknown_tensorflow(environment, tensorflow)
    if plan.supply and (plan.supply.afresh or plan.supply.wheels):
        others = [supply_program(program, share=False) for program in programs]
    return replace(plan, others=others) if rehook or plan.supply else plan


def _msvc_runtime(subject: DoctorSubject, options: RepairOptions) -> Package | None:
    """conda-forge's, which takes no installer and no administrator."""
    from provisioner.locking.conda_side import solve_alone

    # With --source none the hook's libraries aren't looked at, so it can't be written again.
    must_keep_hook = options.source == "none" and subject.environment.hook_libraries
    if must_keep_hook or not msvc.needs_its_own(subject):
        return None
    solved = solve_alone(subject.environment.platform, f"{_MSVC_PACKAGE} >={msvc.NEEDED}", "")
    return next(package for package in solved if package.name == _MSVC_PACKAGE)


def _for_tensorflow(
    subject: DoctorSubject,
    release: Release,
    options: RepairOptions,
    reporter: Reporter,
    *,
    rehook: bool,
) -> RepairPlan:
    """With `rehook` the hook is written again, so it needs the libraries even if they work."""
    environment, tensorflow, ignored = subject.environment, subject.tensorflow, options.ignored_caps
    caps = [cap for cap in python_caps(release, environment.platform) if cap.package not in ignored]
    install = dependency_changes(subject, release, caps, reporter)
    plan = RepairPlan(environment, release, install, [], None, limits=caps)
    if options.source == "none":
        return plan
    if environment.platform not in release.cuda_builds:
        message = f"TensorFlow {release.minor} has no GPU build for {environment.platform}, so "
        reporter.warn(Problem("no-gpu-build", message + "only its dependencies can be repaired."))
        return plan
    remove = []
    if not tensorflow.has_gpu_code:
        # They all share one folder, so none can stay.
        remove = [name for name in environment.distributions if name in TENSORFLOWS]
        install[release.distribution(environment.platform, cuda=True)] = tensorflow.version
    if not release.is_patched:
        release = compatibility.with_kernel_patch(environment.host, release, environment.platform)
        plan = replace(plan, release=release, patches_kernels=release.is_patched)
    supply = _supply(subject, release, options, rehook=rehook)
    if supply and supply.afresh:
        host, platform = environment.host, environment.platform
        stack = stacks.stack_for(release, platform, supply.source)
        build = release.cuda_builds[platform]
        warnings = [Problem("library-substituted", stack.note)] if stack.note else []
        reporter.warn(*warnings, *compatibility.assess(host, platform, release, build, stack))
    install |= supply.wheels if supply else {}
    return replace(plan, install=install, remove=remove, supply=supply)


def _supply(
    subject: DoctorSubject, release: Release, options: RepairOptions, *, rehook: bool
) -> Supply | None:
    environment = subject.environment
    if options.source and options.source not in stacks.sources(release):
        raise UsageError(
            "source-unavailable",
            f"NVIDIA has no {options.source} packages of CUDA {release.cuda}, which TensorFlow "
            f"{release.minor} needs.",
            Fix("Leave --source out", Retry(without=("--source",))),
        )
    supplier = Supplier(environment, release, options.channels)
    if options.cuda_dirs:
        return supplier.from_folders(options.cuda_dirs)
    hooked = environment.hook_libraries or []
    if not (hooked and _all_is_found(subject, supplier)):
        hooked = []
    elif not rehook:
        return None
    outside = {path.parent: None for path in hooked if not path.is_relative_to(environment.prefix)}
    supply = supplier.from_what_is_there(options.source, list(outside))
    return supply or supplier.from_registry(options.source)


def _all_is_found(subject: DoctorSubject, supplier: Supplier) -> bool:
    libraries = check_tensorflows(subject, supplier.release)
    report = DoctorReport(findings=libraries.findings())
    check_tools(subject, supplier.release, report)
    stack = stack_loaded(subject, supplier.release, libraries)
    return not report.faults and supplier.serves_the_cards(stack)


def _unknown_tensorflow(
    environment: PythonEnvironment, tensorflow: TensorFlow | None
) -> ProvisionError:
    problem = f"TensorFlow isn't installed for {environment.python}"
    if tensorflow and tensorflow.release:
        origin = "conda" if tensorflow.from_conda else f"a build for CUDA {tensorflow.cuda}"
        problem = f"This TensorFlow comes from {origin}, and repair knows only PyPI's builds"
    elif tensorflow:
        problem = f"provision doesn't know TensorFlow {tensorflow.version}"
    fixes = new_environments(environment, tensorflow)
    return ProvisionError("repair-refused", f"{problem}. Nothing was changed.", *fixes)
