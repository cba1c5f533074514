"""Asking the index about a TensorFlow that is newer than the catalog. Planning does no I/O."""

from functools import cache

from packaging.specifiers import SpecifierSet

from provisioner.catalog.releases import minor_of, releases, version_key
from provisioner.catalog.unverified import add_unverified, is_newer, newest_verified
from provisioner.errors import tolerating
from provisioner.planning.release_spec import parse_release_spec
from provisioner.problems import Edit, Fix, Problem
from provisioner.project.request import Request

_UNREACHABLE = ("network", "not-authorised", "certificate", "login-page")


@cache
def look_up(tensorflow: str) -> None:
    """If that names a newer patch or release which the index has, the catalog gets it."""
    wanted = parse_release_spec(tensorflow or "latest")
    if not (wanted.named and is_newer(str(wanted.named))):
        return
    from provisioner.engines.wheel_metadata import requirements_of

    # A lock may have told of it already.
    harmless = _UNREACHABLE if wanted.patches() else ()
    with tolerating(*harmless):
        if found := newer_on_index(wanted.versions):
            version, wheels = found.popitem()
            release = releases().get(minor_of(version))
            is_patch = release and release.is_verified
            add_unverified(
                version, wheels, [] if is_patch else requirements_of(max(wheels.values()))
            )


def newer_on_index(wanted: SpecifierSet) -> dict[str, dict[str, str]]:
    """By version, the oldest first: the address of its wheel for each Python, on x86 Linux."""
    from provisioner.engines.index import published

    found = {}
    for version, files in published(newest_verified().builds[0].distribution).items():
        wheels = {
            f"3.{tag.interpreter[3:]}": url
            for tag, url in files.wheels.items()
            if tag.abi == tag.interpreter and "linux" in tag.platform and "x86_64" in tag.platform
        }
        if wheels and version in wanted and is_newer(str(version)):
            found[str(version)] = wheels
    return found


def passed_over(request: Request) -> list[Problem]:
    """`latest` and ranges keep to verified releases. This names a newer one that they allow."""
    wanted, newest = parse_release_spec(request.tensorflow), newest_verified()
    ends_earlier = any(release is not newest for release, _ in wanted.patches()[:1])
    if wanted.named or request.as_of or ends_earlier:
        return []
    found: dict[str, dict[str, str]] = {}
    with tolerating(*_UNREACHABLE):
        found = newer_on_index(wanted.versions)
    usable = [v for v, wheels in found.items() if minor_of(request.python) in (*wheels, "")]
    if not usable or version_key(version := usable[-1]) < version_key(newest.minor):
        return []
    message = f"TensorFlow {version} is out, but only verified versions are taken unasked."
    fix = Fix("Take it", Edit({"tensorflow": version}), "unverified")
    return [Problem("newer-release", message, (fix,))]
