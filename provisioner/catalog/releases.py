"""TensorFlow's releases: their patches, Pythons and builds."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, wraps
from typing import Any, ParamSpec, TypeVar

from provisioner.catalog.builds import BUILD_ROWS, DEFAULT_BUILD, Build
from provisioner.catalog.data import as_fields, load

# Of a build's row, the keys that aren't fields of the build as they stand.
_PLACING_KEYS = ("platforms", "first", "last", "pythons", "facts")

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Patch:
    version: str
    date: datetime.date
    pythons: list[str]
    lacks: list[str] = field(default_factory=list)
    sm: dict[str, list[int]] = field(default_factory=dict)  # by platform, where it has its own
    is_verified: bool = True  # False: the catalog lacks it, and the index or a lock told of it

    def pythons_for(self, platform: str, accelerator: str) -> list[str]:
        wheel = f"{platform}:{accelerator}"
        return [p for p in self.pythons if not {wheel, f"{wheel}:{p}"} & set(self.lacks)]


class Release:
    """releases.toml explains the fields."""

    def __init__(self, minor: str, table: dict[str, Any], build_name: str = DEFAULT_BUILD) -> None:
        self.minor, self._table, self.build_name = minor, table, build_name
        self.is_patched: bool = table.get("is-patched", False)
        self.wsl_problem: str = table.get("wsl-problem", "")
        self.cuda: str = table["cuda"]
        self.stack: str = table["stack"]
        self.glibc: str = table["glibc"]
        self.needs_avx: bool = table.get("needs-avx", True)
        self.xla_flags_without_ptxas: list[str] = table.get("xla-flags-without-ptxas", [])
        patches = [Patch(version, **row) for version, row in reversed(table["patches"].items())]
        # The preferred patch first, and then the newest.
        preferred = table.get("preferred-patch")
        self.patches = sorted(patches, key=lambda p: (not p.is_verified, p.version != preferred))
        self.is_verified = any(patch.is_verified for patch in patches)

    @property
    def pythons(self) -> list[str]:
        found = {python for patch in self.patches for python in patch.pythons}
        return sorted(found, key=version_key)

    @cached_property
    def builds(self) -> list[Build]:
        key = version_key(self.minor)
        return [
            self._build(row, platform)
            for row in BUILD_ROWS
            if version_key(row["first"]) <= key <= version_key(row.get("last", self.minor))
            for platform in row["platforms"]
            if row["accelerator"] != "cuda" or platform in self._table
        ]

    @cached_property
    def cuda_builds(self) -> dict[str, Build]:
        """Its build, by each platform on which that uses CUDA."""
        return {b.platform: b for b in self.builds if b.uses_cuda and b.name == self.build_name}

    @property
    def is_cpu_only(self) -> bool:
        """Whether it is too old for any of its GPU builds to be installed."""
        return not self.cuda_builds

    def as_built(self, name: str = "", patch_kernels: bool = False) -> "Release":
        """The release as an environment holds it: with that build's CUDA, stack and libraries."""
        name, table = name or DEFAULT_BUILD, self._table
        table = table | next((b.release for b in self.builds if b.name == name), {})
        if patch_kernels and "patched-stack" in table:
            table |= {"stack": table["patched-stack"], "is-patched": True}
        is_same = (name, table) == (self.build_name, self._table)
        return self if is_same else Release(self.minor, table, name)

    def build(self, name: str, platform: str, *, cuda: bool) -> Build | None:
        wanted = (name, platform, cuda)
        return next((b for b in self.builds if (b.name, b.platform, b.uses_cuda) == wanted), None)

    def distribution(self, platform: str, *, cuda: bool) -> str:
        """The package that holds its build; "" where there is none."""
        build = self.build(self.build_name, platform, cuda=cuda)
        return build.distribution if build else ""

    def as_patched(self, build: Build, version: str) -> Build:
        """A few patches hold code for other cards than the rest of their release."""
        sm = next((p.sm.get(build.platform) for p in self.patches if p.version == version), None)
        return replace(build, sm=sm, ptx=sm) if sm and build.uses_cuda else build

    def cudnn_range(self, platform: str) -> str:
        """cuDNN must have the compiled major version and at least its minor."""
        compiled = self.cuda_builds[platform].cudnn
        major, minor = version_key(compiled)
        limit = f"{major}.{minor + 1}" if self._table.get("cudnn-exact") else major + 1
        return f">={compiled},<{limit}"

    def _build(self, row: dict[str, Any], platform: str) -> Build:
        accelerator = row["accelerator"]
        own = row.get("pythons")
        pythons = {
            patch.version: own.get(patch.version, [])
            if isinstance(own, dict)
            else own or patch.pythons_for(platform, accelerator)
            for patch in self.patches
        }
        fields = {key: value for key, value in row.items() if key not in _PLACING_KEYS}
        fields |= (self._table[platform] if accelerator == "cuda" else {}) | row.get("facts", {})
        return Build(platform=platform, pythons=pythons, **as_fields(fields))


def version_key(version: str) -> tuple[int, ...]:
    """The leading numbers of a dotted version, for sorting."""
    return tuple(int(part) for part in version.split(".") if part.isdigit())


def minor_of(version: str) -> str:
    return ".".join(version.split(".")[:2])


@cache
def releases() -> dict[str, Release]:
    """Every release by its minor version, oldest first."""
    return {minor: Release(minor, table) for minor, table in load("releases").items()}


def first_with_gpu_builds() -> Release:
    return next(release for release in releases().values() if not release.is_cpu_only)


def cached_per_releases(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`cache` for what follows from `releases()`, which an unverified one may join later."""
    kept: Callable[..., Result] = cache(lambda _count, *args, **named: function(*args, **named))

    @wraps(function)
    def current(*args: Arguments.args, **named: Arguments.kwargs) -> Result:
        return kept(len(releases()), *args, **named)

    return current


def by_nearness(minors: list[str], minor: str) -> list[str]:
    order = list(releases())
    return sorted(minors, key=lambda each: abs(order.index(each) - order.index(minor)))
