"""Keeping releases.toml true.

python -m tools.catalog drift    where the catalog differs from PyPI
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from packaging.version import Version

from provisioner.catalog.builds import Build
from provisioner.catalog.releases import Release, minor_of, releases, version_key
from provisioner.engines.http import download
from provisioner.engines.uv import default_index
from provisioner.system.cache import scratch_folder
from tools.wheel_facts import TAGS, platform_of

_WHEEL = re.compile(
    r">\s*\w+-(?P<version>[\d.]+(\.post\d+)?)(-\d+)?-cp3(?P<python>\d+)-\w+-[\w.]+\.whl"
)
_LEFT_OUT = {"1.2.0"}  # releases.toml says why
Wheels = dict[tuple[str, str], set[str]]  # (version, platform) -> Pythons


@cache
def published(distribution: str) -> Wheels:
    with scratch_folder() as scratch:
        download(
            f"{default_index().rstrip('/')}/{distribution}/", scratch / "page", lambda *_: None
        )
        page = (scratch / "page").read_text("utf-8")
    wheels: Wheels = defaultdict(set)
    for wheel in _WHEEL.finditer(page):
        if int(wheel["python"]) >= 6 and (platform := platform_of(wheel[0])):
            wheels[wheel["version"], platform.name].add(f"3.{wheel['python']}")
    return wheels


def drift() -> Iterator[str]:
    known = releases()
    names = {build.distribution for release in known.values() for build in on_pypi(release)}
    listings = {name: published(name) for name in sorted(names)}
    newest = max(known, key=version_key)
    for version in sorted(
        {v for v, _ in listings[known[newest].builds[0].distribution]}, key=Version
    ):
        if version_key(minor_of(version)) > version_key(newest):
            yield f"{version}: a new release"
    for release in known.values():
        for build in on_pypi(release):
            name, platform = build.distribution, build.platform
            listed = {v for v, _ in listings[name] if minor_of(v) == release.minor} - _LEFT_OUT
            for version in sorted(listed | build.pythons.keys(), key=Version):
                ours = set(build.pythons.get(version, ()))
                theirs = listings[name].get((version, platform), set())
                if ours != theirs:
                    where = f"{name} {version} on {platform}"
                    yield f"{where}: the catalog has {sorted(ours)}, the index {sorted(theirs)}"


def on_pypi(release: Release) -> list[Build]:
    return [build for build in release.builds if not build.index and build.platform in TAGS]


def main(arguments: list[str]) -> int:
    if arguments == ["drift"]:
        differences = list(drift())
        print("\n".join(differences) or "The catalog agrees with the index.")
        return 1 if differences else 0
    print(__doc__, file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
