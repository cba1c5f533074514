"""The programs that open NVIDIA's libraries, and what a version of one needs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from provisioner.catalog.components import component, component_of, cudnn_parts
from provisioner.catalog.data import load
from provisioner.catalog.platforms import platforms
from provisioner.catalog.releases import Release
from provisioner.catalog.stacks import stack_for

TENSORFLOW = "tensorflow"


@dataclass(frozen=True)
class Program:
    """programs.toml explains the fields."""

    name: str
    label: str
    modules: list[str] = field(default_factory=list)
    distributions: list[str] = field(default_factory=list)
    opener: str = ""
    native: str = ""
    fix: dict[str, Any] = field(default_factory=dict)
    opens: list[dict[str, Any]] = field(default_factory=list)

    def needs(self, version: str, platform: str, linked: Collection[str] = ()) -> "Needs | None":
        """`linked` names what the installed binary is linked to, which outranks its version."""
        from packaging.specifiers import SpecifierSet

        if not any(platform in series["files"] for series in load("series").values()):
            return None
        who = f"{self.label} {version}"
        rows = {n: _needs(who, platform, row) for n, row in enumerate(self.opens)}
        known = {name for needs in rows.values() for name in needs.libraries}.intersection(linked)
        usual = [n for n in rows if SpecifierSet(self.opens[n]["versions"]).contains(version, True)]
        tried = [*usual, *rows] if known else usual
        return next((rows[n] for n in tried if known <= set(rows[n].libraries)), None)


class Needs(NamedTuple):
    who: str  # "TensorFlow 2.10"
    platform: str
    libraries: list[str]  # the files that it opens by name
    cudnn: str  # the version that it was compiled with
    cudnn_range: str
    cuda: str = ""  # the version, or only the series, of the libraries that serve it
    optional: Sequence[str] = ()  # files that it does without
    aliases: Mapping[str, str] = {}  # by the name that it asks for, the file that stands in

    @property
    def cudnn_file(self) -> str:
        return next((name for name in self.libraries if component(name) == "cudnn"), "")

    @property
    def parts(self) -> dict[str, str]:
        return cudnn_parts(self.platform, self.cudnn)

    @property
    def calls(self) -> dict[str, str]:
        """Every file, with the function that gives its version or checks it."""
        return {name: component_of(name).probe for name in self.libraries} | self.parts


@cache
def programs() -> dict[str, Program]:
    return {name: Program(name, **row) for name, row in load("programs").items()}


def _needs(who: str, platform: str, row: dict[str, Any]) -> Needs:
    cuda, cudnn = row["cuda"], row["cudnn"]
    versions = load("series")[cuda]["files"][platform] | {"cudnn": cudnn}
    names = [*row["components"], "cudnn"] if cudnn else row["components"]
    files = [
        platforms()[platform].library.format(name=name, version=versions.get(name, cuda))
        for name in names
    ]
    return Needs(who, platform, files, cudnn, f"=={cudnn}.*" if cudnn else "", cuda)


def wheels_for(needs: Needs) -> dict[str, str]:
    """The versions, by name, of all the wheels of a program's CUDA series."""
    series = load("series")[needs.cuda]
    table = series if "pip" in series else load("stacks")[series["stack"][needs.cudnn]]["pip"]
    pins = [*table["pip"], *table.get(f"pip-{needs.platform}", [])]
    return {name: version for name, _, version in (pin.partition("==") for pin in pins)}


def needs_of(release: Release, platform: str, source: str = "system") -> Needs:
    build, stack = release.cuda_builds[platform], stack_for(release, platform, source)
    who, cudnn = f"{programs()[TENSORFLOW].label} {release.minor}", release.cudnn_range(platform)
    files = build.libraries
    return Needs(
        who, platform, files, build.cudnn, cudnn, stack.cuda, build.optional, stack.aliases
    )
