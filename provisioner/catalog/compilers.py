"""The nvcc and the C++ compiler that fit a release."""

from dataclasses import dataclass
from typing import Any

from provisioner.catalog.data import load
from provisioner.catalog.releases import Release, version_key


@dataclass(frozen=True)
class Compiler:
    """compilers.toml explains the fields."""

    nvcc: str
    gcc: str  # "" where the C++ compiler is the system's
    sm: list[int]
    standards: list[str]
    packages: list[str]
    cuda: str
    programs: dict[str, str]
    later_fields: list[str]  # of `cudaDeviceProp`, which the release's own CUDA lacks

    def __str__(self) -> str:
        return f"nvcc {self.nvcc} and g++ {self.gcc}" if self.gcc else f"nvcc {self.nvcc}"


def compiler_for(release: Release, platform: str) -> Compiler | None:
    """None on a platform without CUDA."""
    if not (row := load("compilers")["platforms"].get(platform)):
        return None
    nvcc, cxx = (
        _reached("nvcc", "cuda", release.stack),
        _reached("cxx", "tensorflow", release.minor),
    )
    if "nvcc" in row:
        nvcc = _reached("nvcc", "version", row["nvcc"])
    version = row.get("nvcc", nvcc["version"])
    by_cuda = load("compilers")["device-record"].items()
    later = (names for cuda, names in by_cuda if version_key(cuda) > version_key(release.cuda))
    return Compiler(
        version,
        cxx["gcc"] if "g++" in row["programs"] else "",
        nvcc["sm"],
        cxx["standards"],
        [spec.format(nvcc=version, gcc=cxx["gcc"]) for spec in row["packages"]],
        row["cuda"],
        row["programs"],
        [name for added in later for name in added],
    )


def has_compiler(platform: str) -> bool:
    return platform in load("compilers")["platforms"]


def oldest_capability() -> int:
    """Below this, none of the compilers has a card."""
    return int(min(row["sm"][0] for row in load("compilers")["nvcc"]))


def _reached(table: str, key: str, version: str) -> dict[str, Any]:
    rows: list[dict[str, Any]] = load("compilers")[table]
    return [row for row in rows if version_key(row[key]) <= version_key(version)][-1]
