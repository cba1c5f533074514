"""Which patch and Python a request means, or why there is none."""

import datetime
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from provisioner.catalog.builds import DEFAULT_BUILD, Build, ever_uses_cuda
from provisioner.catalog.compat import V1, V1_OFFERED_FROM, compat_for
from provisioner.catalog.platforms import WINDOWS
from provisioner.catalog.releases import (
    Patch,
    Release,
    by_nearness,
    minor_of,
    releases,
    version_key,
)
from provisioner.errors import ProvisionError, UsageError
from provisioner.planning.alternatives import Alternative, as_fix
from provisioner.planning.compatibility import NO_GPU_BUILD, NO_WINDOWS_BUILD
from provisioner.planning.release_spec import ReleaseSpec, newest_meant, parse_release_spec
from provisioner.problems import Edit, Fix
from provisioner.project.request import Request


class ReleaseChoice(NamedTuple):
    release: Release
    patch: Patch
    builds: dict[str, Build]  # by platform
    pythons: list[str]  # those that work, the default first


def choose(request: Request, wanted: ReleaseSpec, python_range: str, keep: str) -> ReleaseChoice:
    """`keep` is the locked version, which stays while the request allows it."""
    if request.python.startswith("2."):
        message = "Only Python 3 can be installed, so Python 2 code has to be converted."
        raise ProvisionError(
            "python-unsupported", message, Fix("Use Python 3", Edit({"python": ""}))
        )
    if not (matching := wanted.patches(keep)):
        raise _unknown_release(request.tensorflow, wanted)
    matching.sort(key=lambda pair: pair[1].version != keep)
    if request.as_of:
        matching = _published_by(request.as_of, matching)
    choices = [choice for pair in matching if (choice := as_built(request, *pair))]
    if not choices:
        raise _no_build(matching[0][0], request)
    allowed = SpecifierSet(f"=={minor_of(request.python)}" if request.python else python_range)
    for choice in choices:
        # `>=3.6.1` admits the minor 3.6.
        usable = [p for p in choice.pythons if p in allowed or f"{p}.99" in allowed]
        if compat := compat_for(request.compat, choice.release.minor):
            usable.sort(key=lambda python: python != compat.python)
        if usable:
            return choice._replace(pythons=usable)
    raise _no_wheel(request, request.python or python_range, choices)


def known_release(text: str) -> Release:
    """The newest that `text` means, on any platform."""
    if not (wanted := parse_release_spec(text)).patches():
        raise _unknown_release(text, wanted)
    return newest_meant(text)


def _build_for(request: Request, release: Release, platform: str) -> Build | None:
    name = request.builds.get(platform, DEFAULT_BUILD)
    source = request.sources.get(platform) or ("none" if release.is_cpu_only else "")
    cuda = source != "none" and ever_uses_cuda(name, platform)
    return release.build(name, platform, cuda=cuda)


def as_built(request: Request, release: Release, patch: Patch) -> ReleaseChoice | None:
    """None unless the release has the build that the request asks for on each platform."""
    builds = {}
    for platform in request.platforms:
        if not (build := _build_for(request, release, platform)):
            return None
        builds[platform] = release.as_patched(build, patch.version)
    shared = set.intersection(*(set(build.pythons[patch.version]) for build in builds.values()))
    return ReleaseChoice(release, patch, builds, sorted(shared, key=version_key, reverse=True))


def _published_by(as_of: str, pairs: list[tuple[Release, Patch]]) -> list[tuple[Release, Patch]]:
    try:
        date = datetime.date.fromisoformat(as_of)
    except ValueError as error:
        raise UsageError("date-invalid", f"{as_of!r} isn't a date.", "Use YYYY-MM-DD.") from error
    if published := [pair for pair in pairs if pair[1].date <= date]:
        return published
    first = min((patch for _, patch in pairs), key=lambda patch: patch.date)
    raise ProvisionError(
        "release-after-date",
        f"TensorFlow {first.version} came out on {first.date}, after {as_of}.",
        Fix(f"Take the packages as of {first.date}", Edit({"as_of": first.date.isoformat()})),
    )


def _unknown_release(typed: str, wanted: ReleaseSpec) -> ProvisionError:
    minors = list(releases())
    span = f"provision knows {minors[0]} to {minors[-1]}"
    bounds = [specifier.version.removesuffix(".*") for specifier in wanted.versions]
    near = wanted.named or max(map(Version, bounds))
    minor = f"{near.major}.{near.minor}"
    older = [known for known in minors if Version(known) < near]
    nearest = older[-2:] + minors[len(older) :][:2]
    code, instead = "unknown-release", (older or minors[:1])[-1]
    if wanted.named and minor in minors:
        patches = ", ".join(sorted((p.version for p in releases()[minor].patches), key=Version))
        message = f"provision knows no TensorFlow {near}. The patches of {minor}: {patches}."
        instead = minor
    elif older == minors:
        code = "release-too-new"
        message = f"TensorFlow {typed} is newer than any release in the catalog"
        if wanted.named:
            message += " or on the index"
        message += f": {span}. The nearest are {' and '.join(nearest)}."
    else:
        message = f"No supported release matches TensorFlow {typed}: {span}. "
        message += f"The nearest are {', '.join(nearest)}."
    return ProvisionError(code, message, _use(instead))


def _use(minor: str) -> Fix:
    return Fix(f"Use TensorFlow {minor}", Edit({"tensorflow": minor}))


class NoGpuPackages(ProvisionError):
    """A refusal that another release or build may get round."""

    def __init__(self, release: Release, code: str, message: str, *fixes: Fix) -> None:
        super().__init__(code, message, *fixes)
        self.release = release


def _no_build(release: Release, request: Request) -> ProvisionError:
    platform = next(name for name in request.platforms if not _build_for(request, release, name))
    built = [minor for minor, known in releases().items() if _build_for(request, known, platform)]
    name = request.builds.get(platform, DEFAULT_BUILD)
    has_cpu_build = bool(release.build(name, platform, cuda=False))
    if has_cpu_build and release.is_cpu_only:
        return NoGpuPackages(release, NO_GPU_BUILD, "")  # `check_gpu` words it
    if has_cpu_build and built and platform == WINDOWS:
        return NoGpuPackages(release, NO_WINDOWS_BUILD, "")  # `check_gpu` words it
    if name == DEFAULT_BUILD and built:
        nearest = Alternative("release", by_nearness(built, release.minor)[0], request.compat)
        if version_key(release.minor)[0] < version_key(nearest.minor)[0]:
            nearest = Alternative(V1, by_nearness(built, V1_OFFERED_FROM)[0], V1)
        message = f"TensorFlow {release.minor} has no build for {platform}."
        fix = as_fix(nearest, request, release, platform)
        return ProvisionError("platform-unsupported", message, fix)
    others = [Alternative(name, minor, build=name) for minor in built[-1:]]
    on_cpu = " without a GPU" if request.sources.get(platform) == "none" else ""
    return ProvisionError(
        "build-unavailable",
        f"TensorFlow {release.minor} has no {name} build for {platform}{on_cpu}.",
        *(as_fix(other, request, release, platform) for other in others),
        Fix(f"Use the usual build on {platform}", Edit(add={"builds": {platform: ""}})),
    )


def _no_wheel(request: Request, python: str, choices: list[ReleaseChoice]) -> ProvisionError:
    available = sorted({p for choice in choices for p in choice.pythons}, key=version_key)
    where = " and ".join(request.platforms)
    if not available:
        builds = [platform for platform in request.platforms if platform in request.builds]
        return ProvisionError(
            "package-unavailable",
            f"TensorFlow {request.tensorflow} has no wheel for {where}.",
            _use(choices[0].release.minor),
            *(Fix(f"Use the usual build on {p}", Edit(add={"builds": {p: ""}})) for p in builds),
        )
    others = [minor for minor, release in releases().items() if minor_of(python) in release.pythons]
    instead = (
        f" Python {python} goes with TensorFlow {others[0]} to {others[-1]}." if others else ""
    )
    return ProvisionError(
        "python-unsupported",
        f"TensorFlow {request.tensorflow} has no wheel for Python {python} on {where}. "
        f"The Pythons you can have with it: {', '.join(available)}.{instead}",
        Fix(f"Use Python {available[-1]}, which comes with it", Edit({"python": available[-1]})),
        *map(_use, by_nearness(others, choices[0].release.minor)[:1]),
    )
