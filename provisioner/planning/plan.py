"""Turning a request into what to ask the solvers for."""

from dataclasses import dataclass, replace
from functools import partial

from provisioner.catalog import stacks
from provisioner.catalog.alternatives import description
from provisioner.catalog.builds import DISTRIBUTIONS, Build
from provisioner.catalog.caps import Cap, caps_for
from provisioner.catalog.compat import V1_OFFERED_FROM, compat_for
from provisioner.catalog.compilers import Compiler, compiler_for
from provisioner.catalog.components import component, needed_by_cudnn
from provisioner.catalog.platforms import LINUX, platforms, supported_platforms
from provisioner.catalog.releases import Release, releases, version_key
from provisioner.catalog.stacks import Stack
from provisioner.catalog.unverified import is_newer
from provisioner.errors import ProvisionError, UsageError
from provisioner.planning import compatibility
from provisioner.planning.alternatives import Alternatives, alternatives
from provisioner.planning.api_usage import compat_problems
from provisioner.planning.compiler import assess_compiler, no_compiler_for
from provisioner.planning.conflicts import check_caps, made_for_another_release, named_requirements
from provisioner.planning.draft import Draft
from provisioner.planning.fixes import FixPlanner
from provisioner.planning.newest import HELD_BACK, for_the_host, held_back
from provisioner.planning.release_choice import NoGpuPackages, ReleaseChoice, choose
from provisioner.planning.release_spec import parse_release_spec
from provisioner.problems import Edit, Fix, Manual, Problem, Retry, distinct
from provisioner.project.request import Request
from provisioner.project.requirements import Requirement
from provisioner.system.host import Host

# The tools that source-only packages are built with are locked like everything else.
BOOTSTRAP = ("pip", "setuptools", "wheel")
# What makes an alternative what it is.
_CHOSEN = ("tensorflow", "compat", "builds", "sources", "channels")


@dataclass(frozen=True)
class Target:
    """The plan for one platform. Without a GPU source it has no stack."""

    platform: str
    source: str
    build: Build
    stack: Stack | None
    conda_specs: list[str]
    stack_requirements: list[Requirement]  # NVIDIA's wheels and compat's, less those the user names
    caps: list[Cap]
    compiler: Compiler | None = None

    @property
    def distribution(self) -> str:
        return self.build.distribution


@dataclass(frozen=True)
class Plan:
    request: Request  # with every choice written out
    release: Release
    tensorflow: str
    older_pythons: list[str]  # to try if the user left Python open and their pins have no wheels
    targets: dict[str, Target]
    warnings: list[Problem]
    alternatives: Alternatives | None = None  # set if no GPU of the machine would run it

    @property
    def is_verified(self) -> bool:
        return not is_newer(self.tensorflow)


class GpuRefusal(ProvisionError):
    """No GPU would run it, and it can't be installed as it was asked for."""

    def __init__(self, problem: Problem, found: Alternatives) -> None:
        super().__init__(problem.code, problem.message, *(found.fixes or problem.fixes))
        self.alternatives = found


def make_plan(request: Request, host: Host, *, keep: str = "", fit_cards: bool = False) -> Plan:
    return plan_draft(Draft(request, keep, fit_cards), host)


def plan_draft(draft: Draft, host: Host) -> Plan:
    """Each fix of its warnings, or of its refusal, has been planned too."""
    fixes = fix_planner(draft, host)
    try:
        plan = _with_alternatives(draft, host)
    except ProvisionError as refusal:
        if not isinstance(refusal, GpuRefusal):  # whose alternatives are planned as they are found
            refusal.fixes = fixes.all(refusal.fixes)
        raise
    warnings = [
        w
        if w.code == compatibility.CARD_UNSUPPORTED
        # Another release than the one that it names wouldn't cure it.
        else w._replace(fixes=(*fixes.all(w.fixes, fixed=["tensorflow"]),))
        for w in plan.warnings
    ]
    return replace(plan, warnings=warnings)


def fix_planner(draft: Draft, host: Host) -> FixPlanner:
    return FixPlanner(draft, partial(_with_alternatives, host=host))


def _with_alternatives(draft: Draft, host: Host) -> Plan:
    try:
        plan = _plan(draft, host)
    except NoGpuPackages as refusal:
        if not (hopeless := _hopeless(draft, draft.request, refusal.release, host)):
            _offer_later_releases(refusal, draft, host)
            raise
        problem, found = hopeless
        message = f"{problem.message} {refusal.message}".strip()
        raise GpuRefusal(refusal.problem._replace(message=message), found) from None
    # A release that has only a CPU build gets it, whether or not that was asked for.
    asked = draft.request if plan.release.is_cpu_only else plan.request
    if not (hopeless := _hopeless(draft, asked, plan.release, host)):
        return plan
    problem, found = hopeless
    others = [warning for warning in plan.warnings if warning.code != problem.code]
    # The alternatives take the place of its fixes.
    others = [w._replace(fixes=()) if w.code == HELD_BACK else w for w in others]
    if plan.release.is_cpu_only and not host.gpus:
        return replace(plan, warnings=[*others, Problem(problem.code, problem.message)])
    return replace(plan, warnings=[*others, problem], alternatives=found)


def _offer_later_releases(refusal: NoGpuPackages, draft: Draft, host: Host) -> None:
    """Where no registry has a release's CUDA, those that run its code come first."""
    request, release = draft.request, refusal.release
    named = request.platforms or (host.platform,)
    on_gpu = [p for p in named if p in release.cuda_builds and request.sources.get(p) != "none"]
    if on_gpu:
        found = _planned_alternatives(draft, release, on_gpu[0], host)
        refusal.fixes = [*(each.fix for each in found.on_gpu), *refusal.fixes]
        refusal.message = " ".join([refusal.message, *found.ruled_out])


def _planned_alternatives(
    draft: Draft, release: Release, platform: str, host: Host
) -> Alternatives:
    found = alternatives(release, platform, _gpus_on(platform, host), draft.request, draft.names)
    planned = []
    for each in found.all:
        there = replace(host, platform=LINUX) if each.in_wsl else host
        if fix := FixPlanner(draft, partial(_plan, host=there)).one(each.fix, _CHOSEN):
            planned.append(replace(each, fix=fix))
    return found._replace(all=planned)


def _hopeless(
    draft: Draft, request: Request, release: Release, host: Host
) -> tuple[Problem, Alternatives] | None:
    """For the first platform on which no GPU would work: why, and the alternatives that plan."""
    for platform in request.platforms or (host.platform,):
        source, cards = request.sources.get(platform, ""), _gpus_on(platform, host)
        if source != "none" and (
            problem := compatibility.check_gpu(release, platform, cards, source)
        ):
            found = _planned_alternatives(draft, release, platform, host)
            message = " ".join([problem.message, *found.ruled_out])
            return Problem(problem.code, message, found.fixes), found
    return None


def _plan(draft: Draft, host: Host) -> Plan:
    request, wanted = draft.request, parse_release_spec(draft.request.tensorflow)
    request = replace(request, platforms=request.platforms or (_default_platform(host),))
    if wanted.cpu_only:
        request = replace(request, sources=dict.fromkeys(platforms(), "none") | request.sources)
    try:
        allowed = wanted if draft.keep else for_the_host(wanted, host)
        choice = choose(request, allowed, draft.python_range, draft.keep)
    except ProvisionError as error:
        if error.code == "platform-unsupported" and draft.request.platforms:
            raise UsageError("usage", error.message, *error.fixes) from error
        raise
    choice = choice._replace(release=_as_built(request, choice, host if draft.is_new else None))
    older_pythons = [] if request.python else choice.pythons[1:]
    request = replace(
        request,
        python=request.python or choice.pythons[0],
        as_of=request.as_of and max(request.as_of, *(b.as_of for b in choice.builds.values())),
        patch_kernels=choice.release.is_patched,
        sources={
            platform: _source(request, choice.release, platform, host)
            if build.uses_cuda
            else "none"
            for platform, build in choice.builds.items()
        },
    )
    _refuse_second_tensorflow(request)
    targets = {platform: _target(request, choice, platform) for platform in request.platforms}
    warnings = [wanted.warning] if wanted.warning else []
    if draft.is_new:
        warnings += held_back(draft.request, request, choice.release, host)
    if not choice.patch.is_verified:
        basis = "its release is" if choice.release.is_verified else "its wheel's metadata says"
        message = f"TensorFlow {choice.patch.version} is newer than this provision, and "
        warnings.append(
            Problem("release-unverified", f"{message}unverified. It is set up as {basis}.")
        )
    if request.patch_kernels:
        warnings.append(_caution("kernels-mended", "mend", choice.release))
    for target in targets.values():
        warnings += made_for_another_release(request, choice.release, target.platform)
        if target.build.offered_for:
            warnings.append(_caution("other-build", target.build.name, choice.release))
        if target.stack and target.stack.note:
            warnings.append(Problem("library-substituted", target.stack.note))
        if target.stack and (host.elsewhere or target.platform == host.platform):
            warnings += compatibility.assess(
                host, target.platform, choice.release, target.build, target.stack
            )
            warnings += assess_compiler(host, target.platform, target.compiler, target.stack)
        if request.compiler and not target.compiler:
            warnings.append(no_compiler_for(target.platform))
    if host.platform in targets:
        warnings += compatibility.assess_system(host, choice.release)
    warnings = distinct([*warnings, *compat_problems(request, choice.release, draft.names)])
    return Plan(request, choice.release, choice.patch.version, older_pythons, targets, warnings)


def plans_by_python(plan: Plan, host: Host) -> list[Plan]:
    """If Python was left open, the user's pins may have wheels only for an older one."""
    pythons = plan.older_pythons if plan.request.adds_packages else []
    older = (replace(plan.request, python=python) for python in pythons)
    return [plan, *(_plan(Draft(request, plan.tensorflow), host) for request in older)]


def _as_built(request: Request, choice: ReleaseChoice, host: Host | None) -> Release:
    """The CUDA builds of one lock are alike, since no two of them share a Python."""
    for platform, build in choice.builds.items():
        if build.uses_cuda:
            release = choice.release.as_built(build.name, request.patch_kernels)
            gpus = _gpus_on(platform, host) if host else Host(platform)
            return compatibility.with_kernel_patch(gpus, release, platform)
    return choice.release


def _gpus_on(platform: str, host: Host) -> Host:
    is_meant = host.elsewhere or platform == host.platform
    return Host(platform, host.gpus, wsl=host.wsl) if is_meant else Host(platform)


def _caution(code: str, kind: str, release: Release) -> Problem:
    what, cost, _ = description(kind, minor=release.minor)
    return Problem(code, f"This is {what}: {cost}.")


def _default_platform(host: Host) -> str:
    if host.platform not in platforms():
        raise ProvisionError(
            "platform-unsupported",
            f"Environments install on {supported_platforms()}, and this is {host.platform}.",
            *(Fix(f"Only lock it, for {p}", Edit({"platforms": (p,)})) for p in platforms()),
        )
    return host.platform


def _source(request: Request, release: Release, platform: str, host: Host) -> str:
    source = request.sources.get(platform, "")
    if source == "system":
        return source
    if stacks.needs_channel(release) and (source == "pip" or not request.channels):
        raise _no_registry_has_it(request, release, platform, host)
    if not source:
        return compatibility.best_source(_gpus_on(platform, host), release, platform)
    if source not in (offered := stacks.sources(release)):
        first = next(m for m, known in releases().items() if source in stacks.sources(known))
        raise ProvisionError(
            "source-unavailable",
            f"NVIDIA has no {source} packages of CUDA {release.cuda}, which TensorFlow "
            f"{release.minor} needs. They start with TensorFlow {first}."
            if version_key(first) > version_key(release.minor)
            else f"provision knows no {source} packages for TensorFlow {release.minor}.",
            Fix(f"Take them from {offered[0]}", Edit(add={"sources": {platform: offered[0]}})),
        )
    return source


def _no_registry_has_it(
    request: Request, release: Release, platform: str, host: Host
) -> ProvisionError:
    build = release.cuda_builds[platform]
    names = {component(name): name for name in build.libraries}
    installed = [folder for folder, files in host.toolkits.items() if names["cudart"] in files]
    built = [p for p in request.platforms if p in release.cuda_builds]
    on_gpu = [p for p in built if request.sources.get(p) != "none"]

    def using(source: str, **more: tuple[str, ...]) -> Edit:
        changed = [p for p in on_gpu if request.sources.get(p, "") != source]
        return Edit(add={"sources": dict.fromkeys(changed, source), **more})

    fixes = []
    if all(stacks.anaconda_serves(release, p) for p in on_gpu):
        anaconda = using("", channels=("anaconda",))
        fixes.append(Fix("Take them from Anaconda's channel", anaconda, "you accept its terms"))
    if installed and names["cudnn"] in host.toolkits[installed[0]]:
        own = using("system")._replace(retry=Retry(("--cuda-dir", installed[0])))
        fixes.append(Fix("Use the toolkit on this machine", own))
    else:
        lacks = f"cuDNN {build.cudnn}"
        if not installed:
            lacks += f" and CUDA {release.cuda}"
        known = f", and {installed[0]} too" if installed else ""
        by_hand = f"Install {lacks} from NVIDIA, and name each folder with --cuda-dir{known}."
        fixes.append(Fix(by_hand, Manual()))
    return NoGpuPackages(
        release,
        "source-unavailable",
        f"TensorFlow {release.minor} needs CUDA {release.cuda} and cuDNN {build.cudnn}, "
        "and neither conda-forge nor PyPI has them.",
        *fixes,
        Fix("Use the CPU", using("none"), description("cpu", minor=release.minor)[1]),
    )


def _refuse_second_tensorflow(request: Request) -> None:
    if extra := sorted(request.package_names & {*DISTRIBUTIONS, "tensorflow-base"}):
        raise ProvisionError(
            "tensorflow-as-requirement",
            f"{extra[0]} can't be a requirement: the environment has its TensorFlow already.",
            Fix(f"Leave {extra[0]} out", Edit(drop=tuple(extra))),
        )


def _target(request: Request, choice: ReleaseChoice, platform: str) -> Target:
    release, source, build = choice.release, request.sources[platform], choice.builds[platform]
    caps = check_caps(request, release, platform, caps_for(release, platform, build))
    conda_specs = [f"python {request.python}.*", *BOOTSTRAP, *platforms()[platform].base]
    stack, pip = None, _compat_requirements(request, release)
    if build.uses_cuda:
        stack = stacks.stack_for(release, platform, source)
        needed = needed_by_cudnn(platform, release.cudnn_range(platform))
        conda_specs += [*stack.conda, *(each.conda[0] for each in needed)]
        pip += stack.pip
    moved = named_requirements(request, platform)
    wheels = [wheel for wheel in map(Requirement, pip) if wheel.name not in moved]
    compiler = compiler_for(release, platform) if request.compiler else None
    return Target(platform, source, build, stack, conda_specs, wheels, caps, compiler)


def _compat_requirements(request: Request, release: Release) -> list[str]:
    compat = compat_for(request.compat, release.minor)
    if request.compat and not compat:
        raise ProvisionError(
            "compat-unavailable",
            f"--compat {request.compat} runs 1.x code on TensorFlow 2, and {release.minor} is 1.x.",
            Fix("Run it as it is", Edit({"compat": ""})),
            Fix(f"Use TensorFlow {V1_OFFERED_FROM}", Edit({"tensorflow": V1_OFFERED_FROM})),
        )
    return compat.requirements if compat else []
