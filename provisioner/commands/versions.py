"""`versions`: the releases, and which work on a machine."""

from dataclasses import dataclass

from provisioner.catalog import stacks
from provisioner.catalog.pins import pins_for
from provisioner.catalog.platforms import WINDOWS
from provisioner.catalog.releases import Release, releases
from provisioner.planning import compatibility
from provisioner.planning.alternatives import alternatives
from provisioner.planning.wsl import is_worth_offering
from provisioner.system.host import Host

_STILL_WORKS = {
    "slow-first-run",
    "gpu-partly-unsupported",
    "cpu-only",
    "wsl-uncertain",
    "wsl-gpu-unsupported",
}


@dataclass(frozen=True)
class VersionRow:
    release: str
    patches: list[str]
    pythons: list[str]
    cuda: str
    cudnn: str
    sources: list[str]
    platforms: list[str]  # those with a GPU build
    verified: dict[str, str]  # by platform: real, stand-ins, locked or no
    suits: bool | None  # None: there is no GPU or driver to judge by
    problems: list[str]  # warning codes
    way: str | None  # the best that runs its code on the GPU, if it doesn't work as it is


def version_rows(host: Host, platform: str) -> list[VersionRow]:
    return [_row(release, host, platform) for release in releases().values()]


def _row(release: Release, host: Host, platform: str) -> VersionRow:
    problems = [warning.code for warning in compatibility.assess_system(host, release)]
    if platform not in release.cuda_builds:
        other = "cpu-only" if release.distribution(platform, cuda=False) else "platform-unsupported"
        needs_wsl = platform == WINDOWS and is_worth_offering(host) and not release.is_cpu_only
        problems.append(compatibility.NO_WINDOWS_BUILD if needs_wsl else other)
    else:
        release = compatibility.with_kernel_patch(host, release, platform)
        source = compatibility.best_source(host, release, platform, stacks.sources(release))
        stack = stacks.stack_for(release, platform, source)
        build = release.cuda_builds[platform]
        warnings = compatibility.assess(host, platform, release, build, stack)
        problems += dict.fromkeys(warning.code for warning in warnings)
    # Where other releases use the GPU, one that can't doesn't suit the machine.
    wastes_the_gpu = (
        bool(host.gpus) and "cpu-only" in problems and (release.is_cpu_only or platform == WINDOWS)
    )
    fails = wastes_the_gpu or set(problems) - _STILL_WORKS
    gpu_build = release.cuda_builds.get(platform) or next(iter(release.cuda_builds.values()), None)
    return VersionRow(
        release.minor,
        [patch.version for patch in release.patches],
        release.pythons,
        release.cuda,
        gpu_build.cudnn if gpu_build else "",
        _sources(release),
        list(release.cuda_builds),
        {name: pins_for(release.minor, name).level for name in release.cuda_builds},
        False if fails else True if host.gpus or host.driver else None,
        problems,
        _alternative(release, host, platform),
    )


def _sources(release: Release) -> list[str]:
    if release.is_cpu_only:
        return ["none"]
    return ["channel", "system"] if stacks.needs_channel(release) else stacks.sources(release)


def _alternative(release: Release, host: Host, platform: str) -> str | None:
    best = next(iter(alternatives(release, platform, host).on_gpu), None)
    if not best or (best.kind == "as-asked" and not best.in_wsl):
        return None
    note = " (patched kernels)" if best.kind == "mend" else ""
    return " ".join(best.options) + note
