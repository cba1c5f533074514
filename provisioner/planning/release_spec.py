"""Every spelling of `--tf`."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from provisioner.catalog.releases import Patch, Release, releases
from provisioner.errors import UsageError
from provisioner.problems import Command, Fix, Problem
from provisioner.project.request import Request, default_name

# A package's name before the version: `tensorflow-gpu`, `tf-nightly`, `tensorflow[and-cuda]`.
_DISTRIBUTION = re.compile(r"(tensorflow|tf)([-_]nightly)?([-_][gc]pu)?(\[.*\])?[\s-]*")
# One version and no range: `2.4`, `==2.4.1`, `v2.4`, `2.x`, `2.4.*`.
_ONE_VERSION = re.compile(r"(?:={1,3}\s*)?v?(\d[^,\s]*?)((?:\.[x*])*)")
# The space in `>=2.4 <2.7`, which stands for a comma.
_SPACE_BETWEEN_CLAUSES = re.compile(r"(?<=[\d*])\s+(?=[<>!])")


@dataclass(frozen=True)
class ReleaseSpec:
    """A value of `--tf`, parsed."""

    versions: SpecifierSet
    named: Version | None = None  # the minor or patch; None for a range, `2.x` or `latest`
    cpu_only: bool = False  # it was spelled as `tensorflow-cpu`
    warning: Problem | None = None  # set if a final release stands in for a pre-release

    @property
    def is_one_patch(self) -> bool:
        """Whether it names a patch, as `2.4.1` does, and `2.4.*` and `>=2.4.1` don't."""
        return self.named is not None and len(self.named.release) >= 3

    def patches(self, keep: str = "") -> list[tuple[Release, Patch]]:
        """Return the patches that it allows, each with its release, the newest release first.

        Within a release, the preferred patch is first and then the newest. An unverified patch
        counts only if a minor or a patch was named, or if it is `keep`, the locked one.
        """
        allowed = []
        for release in reversed(releases().values()):
            for patch in release.patches:
                is_eligible = patch.is_verified or self.named or patch.version == keep
                if is_eligible and self.versions.contains(patch.version):
                    allowed.append((release, patch))
        return allowed


def parse_release_spec(text: str) -> ReleaseSpec:
    """Parse a value of `--tf`: a version, a range or `latest`, perhaps after a package's name.

    Raise `UsageError` if it is none of these, or is empty. The version needn't exist. `nightly`
    means `latest`, and a pre-release its final release, each with a warning in the result.
    """
    typed = text.strip().lower()
    distribution = _DISTRIBUTION.match(typed)
    rest = typed[distribution.end() :] if distribution else typed
    cpu_only = bool(distribution and "cpu" in distribution[0])

    newest = ReleaseSpec(SpecifierSet(), cpu_only=cpu_only)
    if rest == "nightly" or (not rest and "nightly" in typed):
        return replace(newest, warning=_prerelease_warning(text, "the newest release"))
    if rest == "latest" or (distribution and not rest):
        return newest

    with suppress(InvalidSpecifier, InvalidVersion):
        if single := _ONE_VERSION.fullmatch(rest):
            return _one_version(text, Version(single[1]), cpu_only)
        if rest and "===" not in rest:  # `===` would admit any text
            clauses = _SPACE_BETWEEN_CLAUSES.sub(",", rest)
            return ReleaseSpec(SpecifierSet(clauses), cpu_only=cpu_only)
    raise UsageError(
        "release-invalid",
        f"{text!r} isn't a TensorFlow version.",
        'Write it like 2.4, 2.4.1, ">=2.4,<2.7" or latest.',
        Fix("List the releases", Command("versions")),
    )


def newest_meant(text: str) -> Release:
    """Return the newest release that a value of `--tf` allows, whatever its platforms and builds.

    The caller must know that `text` matches a release.
    """
    release, _ = parse_release_spec(text).patches()[0]
    return release


def usual_name(request: Request) -> str:
    """Return the default name of a request's environment, or "" where only planning can tell it."""
    with suppress(UsageError):
        if named := parse_release_spec(request.tensorflow).named:
            return default_name(f"{named.major}.{named.minor}")
    return ""


def _one_version(text: str, version: Version, cpu_only: bool) -> ReleaseSpec:
    """Return the spec for one patch, minor or major version, which the user typed as `text`.

    A pre-release is replaced by its final release, with a warning.
    """
    warning = None
    if version.is_prerelease:
        minor = f"{version.major}.{version.minor}"
        patches = releases()[minor].patches if minor in releases() else []
        is_published = any(patch.version == version.base_version for patch in patches)
        version = Version(version.base_version if is_published else minor)
        warning = _prerelease_warning(text, f"the final release {version}")

    parts = len(version.release)  # 1 for a major version, 2 for a minor and 3 for a patch
    if parts >= 3:
        return ReleaseSpec(SpecifierSet(f"=={version.public}"), version, cpu_only, warning)
    named = version if parts == 2 else None
    return ReleaseSpec(SpecifierSet(f"=={version.base_version}.*"), named, cpu_only, warning)


def _prerelease_warning(text: str, final: str) -> Problem:
    """Return the warning that `final`, a phrase, is taken for the pre-release typed as `text`."""
    return Problem(
        "prerelease-replaced",
        f"{text} is a nightly or release candidate, and those vanish from the index; "
        f"{final} stands in for it.",
    )
