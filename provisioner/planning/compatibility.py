"""Whether a machine can run a release, and which releases it could."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby

from packaging.specifiers import SpecifierSet

from provisioner.catalog import stacks
from provisioner.catalog.builds import Build
from provisioner.catalog.gpus import architecture_of, last_driver, lowest_driver, up_to
from provisioner.catalog.platforms import platforms
from provisioner.catalog.releases import Release, by_nearness, releases, version_key
from provisioner.catalog.stacks import Stack
from provisioner.planning.wsl import is_worth_offering, why_not_in_wsl
from provisioner.problems import Command, Edit, Fix, Problem
from provisioner.system.host import Gpu, Host

CARD_UNSUPPORTED = "gpu-unsupported"
NO_GPU_BUILD = "no-gpu-build"
NO_WINDOWS_BUILD = "windows-native-unsupported"
NO_DEVICE = 100  # cuInit's CUDA_ERROR_NO_DEVICE


def check_gpu(
    release: Release,
    platform: str,
    host: Host,
    source: str | Stack = "",
    build: Build | None = None,
) -> Problem | None:
    """Why none of the machine's GPUs would run it. `alternatives` has the fixes.

    The libraries are those of `source`, or by default those that would be taken.
    """
    if platform not in release.cuda_builds:
        return _no_gpu_build(release, platform)
    if isinstance(source, str):
        if source not in ("system", *stacks.sources(release)):
            source = best_source(Host(platform, host.gpus), release, platform)
        source = stacks.stack_for(release, platform, source)
    build = build or release.cuda_builds[platform]
    reasons = {gpu: card_problem(gpu, release, build, source) for gpu in host.gpus}
    if not (reasons and all(reasons.values())):
        return None
    return Problem(CARD_UNSUPPORTED, " ".join(_wont_work(release, *r) for r in reasons.items()))


def _no_gpu_build(release: Release, platform: str) -> Problem | None:
    """None on a platform where no release has one."""
    built = [minor for minor, known in releases().items() if platform in known.cuda_builds]
    if not built:
        return None
    if release.is_cpu_only:
        message = f"TensorFlow {release.minor} can only be installed for the CPU: its GPU build "
        message += f"needs CUDA {release.cuda}, which neither conda-forge nor PyPI has."
        return Problem(NO_GPU_BUILD, message)
    message = f"TensorFlow {release.minor} has no GPU build for native "
    message += f"{platforms()[platform].label}; {built[-1]} was the last."
    return Problem(NO_WINDOWS_BUILD, message)


def card_problem(gpu: Gpu, release: Release, build: Build, stack: Stack) -> str:
    """Why the card can't run this, or ""."""
    for library, needed in _unmet_needs(gpu, stack).items():
        return f"too {'new' if needed.startswith('>') else 'old'} for {library}"
    if not _has_machine_code(gpu, build) and min(build.ptx) > gpu.capability:
        return "too old: this build holds no code for it"
    if _needs_patch(gpu, build) and not release.is_patched:
        return "too new for its prebuilt kernels, unless they are patched"
    return ""


def is_too_new(gpu: Gpu, release: Release, build: Build, stack: Stack) -> bool:
    """Whether TensorFlow would take the card although it can't run this. It skips an old one."""
    needs_later_libraries = any(n.startswith(">") for n in _unmet_needs(gpu, stack).values())
    return needs_later_libraries or (_needs_patch(gpu, build) and not release.is_patched)


def _unmet_needs(gpu: Gpu, stack: Stack) -> dict[str, str]:
    """By each library that doesn't run on the card, such as `CUDA 10.0`, the versions that do."""
    architecture = architecture_of(gpu.capability)
    versions = (
        ("CUDA", stack.cuda, architecture.cuda),
        ("cuDNN", stack.cudnn, architecture.cudnn),
    )
    return {
        f"{library} {version}": needed
        for library, version, needed in versions
        if version not in SpecifierSet(needed)
    }


def _wont_work(release: Release, gpu: Gpu, problem: str) -> str:
    return f"TensorFlow {release.minor} won't work on {gpu}, which is {problem}."


def with_kernel_patch(host: Host, release: Release, platform: str) -> Release:
    """The release with its kernels patched, if one of the cards needs that."""
    build = release.cuda_builds.get(platform)
    if build and any(_needs_patch(gpu, build) for gpu in host.gpus):
        return release.as_built(release.build_name, patch_kernels=True)
    return release


def _needs_patch(gpu: Gpu, build: Build) -> bool:
    return build.hopper_only_ptx and gpu.capability // 10 > max(build.sm) // 10


def _has_machine_code(gpu: Gpu, build: Build) -> bool:
    return any(sm // 10 == gpu.capability // 10 and sm <= gpu.capability for sm in build.sm)


def needed_driver(host: Host, platform: str, stack: Stack) -> str:
    for_cards = (architecture_of(gpu.capability).driver for gpu in host.gpus)
    return max([lowest_driver(stack.cuda, platform), *for_cards], key=version_key)


def driver_too_old(host: Host, platform: str, stack: Stack) -> bool:
    if host.driver:
        return version_key(host.driver) < version_key(needed_driver(host, platform, stack))
    # From CUDA 11 on, a driver serves every minor version of its major.
    major, minor = version_key(stack.cuda)
    needed = (major, minor) if major < 11 else (major, 0)
    return bool(host.driver_cuda) and version_key(host.driver_cuda) < needed


def working_sources(host: Host, release: Release, platform: str) -> list[str]:
    """The sources with which the driver and at least one card can run the release."""
    if platform not in release.cuda_builds:
        return []
    build = release.cuda_builds[platform]
    offered = [stacks.stack_for(release, platform, source) for source in stacks.sources(release)]
    return [
        stack.source
        for stack in offered
        if not driver_too_old(host, platform, stack)
        and (not host.gpus or any(not card_problem(g, release, build, stack) for g in host.gpus))
    ]


def best_source(host: Host, release: Release, platform: str, among: Sequence[str] = ()) -> str:
    """The first that works, or else the first. By default, among those that are taken unasked."""
    among = among or stacks.automatic_sources(release)
    working = working_sources(host, release, platform)
    return next((source for source in among if source in working), among[0])


def working_releases(host: Host, platform: str) -> list[str]:
    """With their kernels patched, where a card needs that."""
    return list(_working(tuple(releases().values()), host, platform))


@cache  # `versions` asks this for each of its rows
def _working(known: tuple[Release, ...], host: Host, platform: str) -> list[str]:
    patched = (with_kernel_patch(host, release, platform) for release in known)
    return [release.minor for release in patched if working_sources(host, release, platform)]


def spans(minors: list[str]) -> str:
    """`1.13 to 2.3, 2.10`."""
    runs = [list(run) for inside, run in groupby(releases(), minors.__contains__) if inside]
    return ", ".join(run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs)


def assess(
    host: Host, platform: str, release: Release, build: Build, stack: Stack
) -> list[Problem]:
    """All that stands between this machine's GPUs and the release."""
    problems = []
    if driver_too_old(host, platform, stack):
        needed = needed_driver(host, platform, stack)
        where = "" if needed == lowest_driver(stack.cuda, platform) else " on this GPU"
        message = (
            f"The NVIDIA driver ({host.driver or f'made for CUDA {host.driver_cuda}'}) is too old "
            f"for CUDA {stack.cuda}{where}, which needs {needed} or later"
            f"{up_to(last_driver(gpu.capability for gpu in host.gpus))}."
        )
        older = _instead(release, working_releases(host, platform), "that this driver runs")
        update = Fix(f"Update the driver{where_drivers_go(host)}.")
        problems.append(Problem("driver-too-old", message, (update, *older)))
    if hopeless := check_gpu(release, platform, host, stack, build):
        problems.append(hopeless)
    if not hopeless:
        for gpu in host.gpus:
            if reason := card_problem(gpu, release, build, stack):
                message = _wont_work(release, gpu, reason)
                hide = Fix("Set CUDA_VISIBLE_DEVICES to the numbers of the other GPUs.")
                problems.append(Problem("gpu-partly-unsupported", message, (hide,)))
            elif not _has_machine_code(gpu, build):
                native = [
                    minor
                    for minor in working_releases(Host(platform, (gpu,)), platform)
                    if _has_machine_code(gpu, releases()[minor].cuda_builds[platform])
                ]
                message = (
                    f"TensorFlow {release.minor} has no machine code for {gpu}, so the driver "
                )
                message += "compiles it at first use. That can take half an hour, once."
                quick = _instead(release, native, "that start at once")
                problems.append(Problem("slow-first-run", message, quick))
    if host.wsl and release.wsl_problem:
        usable = [m for m in working_releases(host, platform) if not releases()[m].wsl_problem]
        fixes = _instead(release, usable, "with no such report")
        problems.append(Problem("wsl-uncertain", may_fail_in_wsl(release), fixes))
    return problems + (unsupported_in_wsl(host) if host.wsl else [])


def may_fail_in_wsl(release: Release) -> str:
    return f"TensorFlow {release.minor} may fail under WSL2: {release.wsl_problem}."


def unsupported_in_wsl(host: Host) -> list[Problem]:
    """A warning for each card, unless there is one that NVIDIA does support there."""
    if is_worth_offering(host):
        return []
    message = "NVIDIA doesn't support {} under WSL2, since it is {}."
    return [
        Problem("wsl-gpu-unsupported", message.format(gpu, why_not_in_wsl(gpu)))
        for gpu in dict.fromkeys(host.gpus)
    ]


def _instead(release: Release, minors: list[str], which: str) -> tuple[Fix, ...]:
    if not minors:
        return ()
    nearest = by_nearness(minors, release.minor)[0]
    summary = f"Use TensorFlow {nearest}, the nearest of those {which}, {spans(minors)}"
    return (Fix(summary, Edit({"tensorflow": nearest})),)


def where_drivers_go(host: Host) -> str:
    return " in Windows, not inside WSL2" if host.wsl else ""


def assess_system(host: Host, release: Release) -> list[Problem]:
    problems = []
    if not host.avx and release.needs_avx:
        working = [minor for minor, known in releases().items() if not known.needs_avx]
        message = f"This CPU has no AVX, so TensorFlow {release.minor} will crash at import."
        fixes = _instead(release, working, "that run without it")
        problems.append(Problem("cpu-no-avx", message, fixes))
    if host.glibc and version_key(host.glibc) < version_key(release.glibc):
        glibc = version_key(host.glibc)
        working = [m for m, known in releases().items() if version_key(known.glibc) <= glibc]
        message = f"This system has glibc {host.glibc}, and the packages for TensorFlow "
        message += f"{release.minor} need {release.glibc}."
        container = Fix("Use a container with a newer system.")
        fixes = (*_instead(release, working, "that run on it"), container)
        problems.append(Problem("system-runtime-too-old", message, fixes))
    return problems


def has_no_card(host: Host) -> bool:
    """A driver that fails to start is most likely there for a card."""
    is_quiet = not host.driver_crashed and host.driver_status in (None, 0, NO_DEVICE)
    return is_quiet and not (host.gpus or host.elsewhere)


def runs_without_card(release: Release, platform: str) -> bool:
    """Whether it has a GPU build that also imports with neither NVIDIA's libraries nor a driver."""
    build = release.cuda_builds.get(platform)
    return bool(build) and not (build and build.linked)


def missing_gpu(host: Host) -> Problem | None:
    """Why this machine offers no GPU, if it doesn't."""
    if host.gpus:
        return None
    meanwhile = "so TensorFlow will use the CPU here."
    if host.driver_status is None and not host.driver_crashed:
        return Problem(
            "driver-missing",
            f"This machine has no NVIDIA driver, {meanwhile} The lock works on machines with one.",
            (Fix(f"If there is an NVIDIA GPU here, install its driver{where_drivers_go(host)}."),),
        )
    doctor = (Fix("Find out why", Command("doctor")),)
    if host.driver_status in (0, NO_DEVICE):
        return Problem("gpu-missing", f"The NVIDIA driver reports no GPU, {meanwhile}", doctor)
    message = f"The NVIDIA driver doesn't start, {meanwhile}"
    return Problem("driver-not-initialised", message, doctor)
