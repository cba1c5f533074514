"""What a repair would do. Nothing here changes the environment."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from provisioner.catalog import stacks
from provisioner.catalog.caps import Cap
from provisioner.catalog.releases import Release
from provisioner.doctor import msvc
from provisioner.doctor.environment import PythonEnvironment
from provisioner.doctor.installed import TENSORFLOWS, TensorFlow, find_tensorflow
from provisioner.doctor.libraries import check_tensorflow_libraries, stack_loaded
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
    """What the user asked of a repair."""

    source: str = ""  # pip, conda or none; "" leaves it open
    cuda_dirs: list[Path] = field(default_factory=list)
    channels: tuple[str, ...] = ()
    ignored_caps: frozenset[str] = frozenset()  # the packages whose version limits don't count


@dataclass(frozen=True)
class RepairPlan:
    """Everything that a repair will change in an environment."""

    environment: PythonEnvironment
    release: Release | None  # None: it has no TensorFlow that repair knows
    install: dict[str, str]  # versions by name, for site-packages
    remove: list[str]  # the names of packages
    supply: Supply | None  # None: TensorFlow's libraries stay as they are
    others: list[ProgramSupply] = field(default_factory=list)  # other programs', for a new hook
    limits: list[Cap] = field(default_factory=list)  # what later installs may not cross
    patches_kernels: bool = False  # for RTX 50 GPUs
    msvc: Package | None = None  # a Visual C++ runtime of its own, if it is to get one

    @property
    def writes_hook(self) -> bool:
        """Whether the hook is written, because it has libraries or a runtime to load."""
        return bool(self.supply or self.others or self.msvc)

    @property
    def is_empty(self) -> bool:
        """Whether the repair would change nothing."""
        return not (self.install or self.writes_hook or self.patches_kernels)

    @property
    def conda_packages(self) -> list[Package]:
        """The conda packages that are to be fetched: libraries, and the Visual C++ runtime."""
        packages = list(self.supply.conda) if self.supply else []
        if self.msvc:
            packages.append(self.msvc)
        return packages

    @property
    def private(self) -> dict[str, str]:
        """The versions, by name, of the packages that go beside site-packages and not into it.

        Other programs' wheels aren't among them.
        """
        versions = {package.name: package.version for package in self.conda_packages}
        if self.supply:
            versions |= self.supply.private_wheels
        return versions

    @property
    def versions(self) -> dict[str, list[str]]:
        """By the name of each package that changes, its version before and after; "" for none."""
        found = self.environment.distributions
        before = {name: d.version for name, d in found.items() if self.environment.owns(d)}
        names = sorted({*self.install, *self.remove})
        return {name: [before.get(name, ""), self.install.get(name, "")] for name in names}


def require_repairable(environment: PythonEnvironment) -> None:
    """Raise ProvisionError if other programs depend on the environment, or it is one of ours."""
    if environment.shared_kind:
        raise ProvisionError(
            "repair-refused",
            f"{environment.python} is {environment.shared_kind}. Other programs depend on it, so "
            "nothing was changed.",
            *new_environments(environment, find_tensorflow(environment)),
        )
    if environment.state:
        status = environment.status
        raise ProvisionError(
            "repair-refused",
            f"provision made {environment.prefix}, and repairs it from its lock.",
            sync_fix(status) if status else Fix("Go to its project, and sync it there."),
        )


def plan_repair(
    environment: PythonEnvironment, options: RepairOptions, reporter: Reporter
) -> RepairPlan:
    """Return what would repair the environment's TensorFlow, and its other programs' libraries.

    It loads libraries in children, and may ask the registries. Raises ProvisionError if the
    environment has neither a TensorFlow that we know nor such a program.
    """
    tensorflow = find_tensorflow(environment)
    programs = [] if options.source == "none" else find_programs(environment)
    others = [supply_program(program, share=True) for program in programs]
    rehook = any(other.is_needed for other in others) or has_older_hook(environment.site_packages)

    if tensorflow and tensorflow.release and tensorflow.is_from_pypi:
        subject = DoctorSubject(
            environment, lambda _: REPAIR, tensorflow, ignored_caps=options.ignored_caps
        )
        runtime = _msvc_runtime(subject, options)
        rehook = rehook or bool(runtime)
        plan = _for_tensorflow(subject, tensorflow.release, options, reporter, rehook=rehook)
        plan = replace(plan, msvc=runtime)
    elif programs:
        plan = RepairPlan(environment, release=None, install={}, remove=[], supply=None)
    else:
        raise _unknown_tensorflow(environment, tensorflow)

    if plan.supply and (plan.supply.afresh or plan.supply.wheels):
        # The environment's libraries are about to change, so other programs can't count on them.
        others = [supply_program(program, share=False) for program in programs]
    return replace(plan, others=others) if rehook or plan.supply else plan


def _msvc_runtime(subject: DoctorSubject, options: RepairOptions) -> Package | None:
    """Return the package of a current Visual C++ runtime, if the environment needs one.

    It is conda-forge's, which takes no installer and no administrator.
    """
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
    """Return the plan for TensorFlow itself: its dependencies, its GPU build and its libraries.

    With `rehook` the hook is written again, so the plan names the libraries even if they work.
    """
    environment = subject.environment
    platform = environment.platform
    caps = [c for c in python_caps(release, platform) if c.package not in options.ignored_caps]
    install = dependency_changes(subject, release, caps, reporter)
    plan = RepairPlan(environment, release, install, remove=[], supply=None, limits=caps)
    if options.source == "none":
        return plan
    if platform not in release.cuda_builds:
        message = (
            f"TensorFlow {release.minor} has no GPU build for {platform}, "
            "so only its dependencies can be repaired."
        )
        reporter.warn(Problem("no-gpu-build", message))
        return plan

    remove = []
    if not subject.tensorflow.has_gpu_code:
        # TensorFlow's distributions all share one folder, so none can stay beside the GPU build.
        remove = [name for name in environment.distributions if name in TENSORFLOWS]
        install[release.distribution(platform, cuda=True)] = subject.tensorflow.version
    if not release.is_patched:
        release = compatibility.with_kernel_patch(environment.host, release, platform)
        plan = replace(plan, release=release, patches_kernels=release.is_patched)

    supply = _supply(subject, release, options, rehook=rehook)
    if supply:
        install |= supply.wheels
        if supply.afresh:
            _warn_about_stack(environment, release, supply.source, reporter)
    return replace(plan, install=install, remove=remove, supply=supply)


def _warn_about_stack(
    environment: PythonEnvironment, release: Release, source: str, reporter: Reporter
) -> None:
    """Warn if the libraries from `source` are substitutes, or don't suit the driver or a GPU."""
    platform = environment.platform
    stack = stacks.stack_for(release, platform, source)
    build = release.cuda_builds[platform]
    warnings = [Problem("library-substituted", stack.note)] if stack.note else []
    warnings += compatibility.gpu_problems(environment.host, platform, release, build, stack)
    reporter.warn(*warnings)


def _supply(
    subject: DoctorSubject, release: Release, options: RepairOptions, *, rehook: bool
) -> Supply | None:
    """Return where TensorFlow's libraries are to come from; None if they can stay as they are.

    The user's folders come first, then libraries that are there already, then a download. With
    `rehook` the hook is written again, so the result is never None. Without it, a hook whose
    libraries work stays, whatever source was asked for. Raises UsageError if that source has no
    packages for the release.
    """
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

    folders = []  # those outside the environment from which a working hook loads libraries
    hooked = environment.hook_libraries
    if hooked and _all_is_found(subject, supplier):
        if not rehook:
            return None
        outside = [path for path in hooked if not path.is_relative_to(environment.prefix)]
        folders = list(dict.fromkeys(path.parent for path in outside))
    supply = supplier.from_what_is_there(options.source, folders)
    return supply or supplier.from_registry(options.source)


def _all_is_found(subject: DoctorSubject, supplier: Supplier) -> bool:
    """Whether TensorFlow already finds working libraries and tools, which suit the GPUs."""
    libraries = check_tensorflow_libraries(subject, supplier.release)
    report = DoctorReport(findings=libraries.findings())
    check_tools(subject, supplier.release, report)
    stack = stack_loaded(subject, supplier.release, libraries)
    return not report.faults and supplier.serves_the_cards(stack)


def _unknown_tensorflow(
    environment: PythonEnvironment, tensorflow: TensorFlow | None
) -> ProvisionError:
    """Return the refusal for a TensorFlow that is absent, or not a build that repair knows."""
    problem = f"TensorFlow isn't installed for {environment.python}"
    if tensorflow and tensorflow.release:
        origin = "conda" if tensorflow.from_conda else f"a build for CUDA {tensorflow.cuda}"
        problem = f"This TensorFlow comes from {origin}, and repair knows only PyPI's builds"
    elif tensorflow:
        problem = f"provision doesn't know TensorFlow {tensorflow.version}"
    fixes = new_environments(environment, tensorflow)
    return ProvisionError("repair-refused", f"{problem}.", *fixes)
