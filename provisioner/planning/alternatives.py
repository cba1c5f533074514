"""What else would run a release's code on a machine's GPUs, the best first."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from provisioner.catalog import stacks
from provisioner.catalog.alternatives import description
from provisioner.catalog.caps import capped_packages
from provisioner.catalog.compat import KERAS2, V1, V1_OFFERED_FROM, own_keras2
from provisioner.catalog.gpus import architecture_of
from provisioner.catalog.platforms import LINUX, WINDOWS
from provisioner.catalog.releases import Release, by_nearness, releases, version_key
from provisioner.planning import compatibility, wsl
from provisioner.planning.api_usage import lacking, lacking_for_models, last_of_series, written_for
from provisioner.planning.moving import on_release
from provisioner.planning.release_spec import newest_meant, parse_release_spec
from provisioner.problems import Edit, Fix, InWsl, Retry
from provisioner.project.request import Request
from provisioner.project.requirements import Requirement
from provisioner.reporting import some_of
from provisioner.system.host import Host


@dataclass(frozen=True)
class Alternative:
    kind: str  # its row in alternatives.toml
    minor: str
    compat: str = ""
    build: str = ""
    source: str = ""
    in_wsl: bool = False
    fix: Fix = field(default=Fix(""), compare=False)

    @property
    def description(self) -> tuple[str, str, str]:
        """What it is, its cost and how it was tested."""
        what, cost, tested = description(self.kind, minor=self.minor, source=self.source)
        if self.in_wsl:
            where, effort, stand_in = description("wsl")
            costs = [effort, releases()[self.minor].wsl_problem, cost]
            return f"{what}, {where}", "; ".join(filter(None, costs)), f"{tested}; {stand_in}"
        return what, cost, tested

    @property
    def options(self) -> tuple[str, ...]:
        """What tells it from the others, in the words of `versions`."""
        named = {"tf": self.minor} | {k: getattr(self, k) for k in ("compat", "build", "source")}
        words = [word for key, value in named.items() if value for word in (f"--{key}", value)]
        return (*words, "--wsl") if self.in_wsl else tuple(words)


class Alternatives(NamedTuple):
    all: list[Alternative]  # the CPU is the last
    ruled_out: list[str]  # why the usual ones are missing; never empty if `on_gpu` is

    @property
    def on_gpu(self) -> list[Alternative]:
        return [each for each in self.all if each.kind != "cpu"]

    @property
    def fixes(self) -> tuple[Fix, ...]:
        return tuple(each.fix for each in self.all)


def alternatives(
    release: Release,
    platform: str,
    host: Host,
    request: Request | None = None,
    names: Collection[str] = (),
) -> Alternatives:
    """Each fix edits `request`, by default one for just that release. `names` are the code's.

    The driver isn't held against any of them, since it can be updated.
    """
    release, gpus = releases()[release.minor], Host(platform, host.gpus, wsl=host.wsl)
    request = request or Request(release.minor)
    search = _Search(release, platform, gpus, names, request.compat)
    found = list(search.candidates())
    is_native = any(each.minor == release.minor and not each.build for each in found)
    if platform == WINDOWS and not is_native and wsl.is_worth_offering(host):
        found = _with_those_in_wsl(found, release, gpus, request, names)
    if not found and not search.ruled_out:
        has_gpu_builds = any(platform in each.cuda_builds for each in releases().values())
        what = "this GPU" if has_gpu_builds else "NVIDIA's GPUs"
        search.ruled_out.append(f"No release that runs this code supports {what} on {platform}.")
    if release.distribution(platform, cuda=False):
        # With `latest`, the CPU's build needn't stop where the GPU's does.
        is_held_back = platform == WINDOWS and not parse_release_spec(request.tensorflow).named
        minor = newest_meant(request.tensorflow).minor if is_held_back else release.minor
        found.append(Alternative("cpu", minor, request.compat, source="none"))
    fixed = [replace(each, fix=as_fix(each, request, release, platform)) for each in found]
    return Alternatives(fixed, search.ruled_out)


def _with_those_in_wsl(
    native: list[Alternative],
    release: Release,
    gpus: Host,
    request: Request,
    names: Collection[str],
) -> list[Alternative]:
    """WSL2's come first, unless they are another vendor's build."""
    wanted = parse_release_spec(request.tensorflow)
    if not wanted.named:  # such as `latest`, which only native Windows holds to that release
        release = wsl.newest_for_wsl(wanted) or release
    search = _Search(release, LINUX, replace(gpus, wsl=True), names, request.compat)
    known = [each.options for each in native]
    # The same one is no better for being taken in another system.
    best = next((each for each in search.candidates() if each.options not in known), None)
    if not best or (best.minor != release.minor and not all(each.build for each in native)):
        return native
    inside = [best]
    if releases()[best.minor].wsl_problem:
        inside += filter(None, [search.nearest_other()])
    inside = [replace(each, in_wsl=True) for each in inside]
    return native + inside if best.build else inside + native


def as_fix(choice: Alternative, request: Request, release: Release, platform: str) -> Fix:
    """`request` is for `release`. What held only for that one is left behind."""
    there = LINUX if choice.in_wsl else platform
    stays = choice.minor == release.minor and not choice.build
    single = {"compat": choice.compat, "patch_kernels": stays and choice.kind == "mend"}
    by_platform = {"builds": {there: choice.build}, "sources": {there: choice.source}}
    wanted = request.updated(Edit(single, by_platform))
    if choice.in_wsl:
        wanted = wsl.linux_for_windows(replace(wanted, platforms=wanted.platforms or (platform,)))
    if not stays:
        capped = capped_packages()
        loose = (Requirement(r.name) if r.name in capped else r for r in request.requirements)
        wanted = replace(on_release(wanted, choice.minor), requirements=tuple(dict.fromkeys(loose)))
    if choice.build:  # another vendor's is made from the last patch, for Pythons of its own
        last = max(patch.date for patch in releases()[choice.minor].patches).isoformat()
        wanted = replace(wanted, python="", as_of=wanted.as_of and max(wanted.as_of, last))
    edit = request.diff(wanted)
    edit = edit._replace(
        set={**({} if stays else {"tensorflow": choice.minor}), **edit.set},
        retry=Retry(without=("--cuda-dir", "--prefix") if choice.in_wsl else ("--cuda-dir",)),
    )
    what, cost, tested = choice.description
    return Fix(f"Use {what}", InWsl(edit) if choice.in_wsl else edit, cost, tested)


class _Search:
    def __init__(
        self, release: Release, platform: str, gpus: Host, names: Collection[str], compat: str
    ) -> None:
        self.release, self.platform, self.gpus = release, platform, gpus
        self.names, self.compat = names, compat
        self.written_for = written_for(release, compat)
        working = compatibility.working_releases(gpus, platform)
        # An option installs with nothing by hand, and under no other terms.
        self.supported = [m for m in working if not stacks.needs_channel(releases()[m])]
        self.ruled_out: list[str] = []

    def candidates(self) -> Iterator[Alternative]:
        if self.release.minor in self.supported:
            yield self._as_asked()
            return
        if choice := self.nearest_other():
            yield choice
        elif version_key(self.written_for)[0] == 1:
            yield from filter(None, [self._as_v1()])
            yield from self._other_builds()

    def nearest_other(self) -> Alternative | None:
        """Of the releases in the same series, 1.x or 2.x."""
        major = version_key(self.written_for)[0]
        return self._nearest([m for m in self._others() if version_key(m)[0] == major])

    def _others(self) -> list[str]:
        """The releases that may be offered in its place."""
        doubtful = [m for m in self.supported if self.gpus.wsl and releases()[m].wsl_problem]
        return [minor for minor in self.supported if minor not in doubtful]

    def _as_asked(self) -> Alternative:
        built = compatibility.with_kernel_patch(self.gpus, self.release, self.platform)
        source = compatibility.best_source(self.gpus, built, self.platform, stacks.sources(built))
        if source not in stacks.automatic_sources(built):
            return Alternative("source", self.release.minor, self.compat, source=source)
        kind = "mend" if built.is_patched else "as-asked"
        return Alternative(kind, self.release.minor, self.compat)

    def _nearest(self, minors: list[str]) -> Alternative | None:
        is_keras2 = own_keras2(self.written_for)
        choices = []
        for minor in sorted(by_nearness(minors, self.written_for), key=self._needs_patch):
            compat = KERAS2 if is_keras2 and not own_keras2(minor) else ""
            choices.append(Alternative(compat or "release", minor, compat))
        return self._first_with_the_names(choices, "Even the best release for this GPU, {minor},")

    def _as_v1(self) -> Alternative | None:
        def rank(minor: str) -> tuple[bool, ...]:
            return self._needs_patch(minor), version_key(minor) < version_key(V1_OFFERED_FROM)

        later = sorted((m for m in self._others() if version_key(m)[0] > 1), key=rank)
        choices = [Alternative(V1, minor, V1) for minor in later]
        return self._first_with_the_names(choices, "Run as 1.x, TensorFlow {minor}")

    def _first_with_the_names(self, choices: list[Alternative], subject: str) -> Alternative | None:
        for_models = {c: lacking_for_models(self.names, c.minor, c.compat) for c in choices}
        if choices and all(for_models.values()):
            nearest = min(choices, key=lambda choice: len(for_models[choice]))
            who, needed = subject.format(minor=nearest.minor), some_of(for_models[nearest], 3)
            self.ruled_out.append(f"{who} lacks {needed}, which the model needs.")
        choices = [choice for choice in choices if not for_models[choice]]
        lacks = {
            choice: lacking(self.names, self.written_for, choice.minor, choice.compat)
            for choice in choices
        }
        best = min(choices, key=lambda choice: len(lacks[choice]), default=None)
        if best and lacks[best]:
            who = subject.format(minor=best.minor)
            self.ruled_out.append(f"{who} lacks {some_of(lacks[best], 3)}, which the code uses.")
            return None
        return best

    def _needs_patch(self, minor: str) -> bool:
        release = releases()[minor]
        return compatibility.with_kernel_patch(self.gpus, release, self.platform).is_patched

    def _other_builds(self) -> Iterator[Alternative]:
        last = releases()[last_of_series(1)]
        architectures = {architecture_of(gpu.capability).name for gpu in self.gpus.gpus}
        on_windows = self.gpus.wsl or self.platform == WINDOWS
        for build in last.builds:
            is_for_the_card = architectures.intersection(build.offered_for)
            reaches_it = on_windows or not build.needs_windows
            pythons = {python for each in build.pythons.values() for python in each}
            loads = not lacking_for_models(self.names, last.minor, pythons=pythons)
            if build.platform == self.platform and is_for_the_card and reaches_it and loads:
                yield Alternative(build.name, last.minor, build=build.name)
