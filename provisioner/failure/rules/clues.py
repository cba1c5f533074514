"""Working back from a log's file names, paths and versions to TensorFlow's releases."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from provisioner.catalog.gpus import capability_of_card, last_driver
from provisioner.catalog.platforms import platform_of_library
from provisioner.catalog.programs import TENSORFLOW, needs_of, programs
from provisioner.catalog.releases import cached_per_releases, first_with_gpu_builds, releases
from provisioner.failure.rules.rulebook import terms
from provisioner.failure.rules.scan import Hit
from provisioner.planning.compatibility import working_sources
from provisioner.system.host import Gpu, Host


class Clues(NamedTuple):
    platform: str = ""  # "" when the log doesn't show it
    stated: Sequence[str] = ()  # the releases that the log names
    hints: Sequence[set[str]] = ()  # each allows some releases; the most reliable first
    capabilities: Sequence[int] = ()
    wsl: bool = False
    is_examined: bool = False  # then there are no other GPUs than those it has
    last_driver: str | None = None  # the last series for its GPUs; "": none, None: no GPU is named

    def narrow(self, candidates: Iterable[str]) -> list[str]:
        """A hint that would leave nothing is passed over: other builds than PyPI's differ."""
        left = list(candidates)
        for hint in self.hints:
            left = [minor for minor in left if minor in hint] or left
        return left


def program_of(hit: Hit, hits: list[Hit]) -> str:
    """The one that the log names nearest to a hit; "" for TensorFlow."""
    signs = [hit] if hit.rule.program else [each for each in hits if each.rule.program]
    # Programs that `repair` serves often run beside PyTorch, which brings its own libraries.
    served = [each for each in signs if not programs()[each.rule.program].fix]
    if any(each.rule.program != TENSORFLOW for each in served):
        signs = served
    nearest = min(signs, key=lambda each: abs(each.position - hit.position), default=None)
    return nearest.rule.program if nearest and nearest.rule.program != TENSORFLOW else ""


def gather(hits: list[Hit]) -> Clues:
    def values(name: str) -> list[str]:
        return list(dict.fromkeys(hit.values[name] for hit in hits if name in hit.values))

    direct = [hit.values.get("library", "") for hit in hits if hit.rule.id == "library"]
    files = [*values("opened"), *direct]
    platforms = [platform_of_library(name) for name in files + values("library") if name]
    platforms += [hit.rule.platform for hit in hits if hit.rule.platform]
    stated = [minor for minor in values("version") if minor in releases()]
    pythons = {f"3.{python[1:].lstrip('.')}" for python in values("python")}
    hints = [
        set(stated),
        *(set(releases_wanting(name)) for name in files),
        *(set(matching(hit.rule.releases)) for hit in hits if hit.rule.releases),
        *(_compiled_with(cudnn) for cudnn in values("compiled")),
        {minor for minor, release in releases().items() if pythons & set(release.pythons)},
    ]
    capabilities = [int(re.sub(r"\D", "", text)) for text in values("capability")]
    names = (hit.evidence for hit in hits if hit.rule.id == "gpu-name")
    gpus = [*capabilities, *filter(None, map(capability_of_card, names))]
    last = next(iter(values("series")), last_driver(gpus) if gpus else None)
    wsl, is_examined = (any(hit.rule.id == name for hit in hits) for name in ("wsl", "examined"))
    platform = next(iter(platforms), "")
    return Clues(platform, stated, list(filter(None, hints)), capabilities, wsl, is_examined, last)


@cached_per_releases
def matching(specifier: str) -> list[str]:
    return list(SpecifierSet(specifier).filter(releases()))


@cached_per_releases
def wanted_files() -> dict[str, list[str]]:
    """The releases that open each file, by the file's name."""
    wanted: dict[str, list[str]] = {}
    for entry in terms()["older"]:
        for name in entry["libraries"]:
            wanted.setdefault(name, []).extend(entry["releases"])
    for minor, release in releases().items():
        for platform, build in release.cuda_builds.items():
            for name in (*needs_of(release, platform).calls, *build.optional):
                wanted.setdefault(name, []).append(minor)
    return wanted


def releases_wanting(file_name: str) -> list[str]:
    """Windows ignores case, and cuDNN 9 tries its parts under their full version first."""
    name = re.sub(r"(cudnn_\w+\.so\.\d+)\..*", r"\1", file_name.lower())
    return next((found for key, found in wanted_files().items() if key.lower() == name), [])


def runs_on(minor: str, capability: int, platform: str = "") -> bool:
    """With the best libraries that it accepts. One with no GPU build counts as the first with."""
    release = first_with_gpu_builds() if releases()[minor].is_cpu_only else releases()[minor]
    platform = platform or next(iter(release.cuda_builds))
    return bool(working_sources(Host(platform, (Gpu("", capability),)), release, platform))


def describe(minors: list[str]) -> str:
    """`2.4`, `1.15 or 2.0`, `2.4 to 2.10`."""
    order = list(releases())
    if len(minors) > 2 and order.index(minors[-1]) - order.index(minors[0]) == len(minors) - 1:
        return f"{minors[0]} to {minors[-1]}"
    return either(minors)


def either(words: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _compiled_with(cudnn: str) -> set[str]:
    """`cudnn` is a major and a minor version, with or without the dot."""
    cudnn = cudnn if "." in cudnn else ".".join(cudnn)
    older = [entry["releases"] for entry in terms()["older"] if entry.get("cudnn") == cudnn]
    builds = ((m, b) for m, release in releases().items() for b in release.cuda_builds.values())
    return {minor for minor, build in builds if build.cudnn == cudnn}.union(*older)
