"""A lock in memory, and when it is stale."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.catalog.conda_names import pypi_name
from provisioner.catalog.names import canonical
from provisioner.dependencies import with_dependencies
from provisioner.project.local_packages import metadata_digest
from provisioner.project.request import Request
from provisioner.project.requirements import as_local_line, normalised
from provisioner.system.files import sha256_of

# Only sizes from here up are recorded: they decide whether the disk has room.
LARGE_FILE = 5_000_000
# From here up, a download is worth starting by itself.
HUGE_FILE = 100_000_000


@dataclass(frozen=True)
class Package:
    manager: str  # conda or pip
    name: str
    version: str
    url: str  # pip: also `git+URL@COMMIT`, or `file:FOLDER` relative to the project
    sha256: str = ""
    md5: str = ""
    dependencies: dict[str, str] = field(default_factory=dict)
    size: int = 0
    direct: bool = False  # installed from its URL, not by name
    editable: bool = False
    requested: str = ""  # the requirement that a git entry came from
    metadata: str = ""  # a folder's `metadata_digest` when it was locked

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def build(self) -> str:
        """A conda package's build string."""
        return self.file_name.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]

    @property
    def record(self) -> str:
        """Where a prefix notes that a conda package is installed."""
        return f"conda-meta/{self.name}-{self.version}-{self.build}.json"

    @property
    def folder(self) -> str:
        """The path from the project to the folder or archive that it is installed from, if any."""
        is_relative = self.url.startswith("file:") and not self.url.startswith("file:/")
        return self.url.removeprefix("file:") if is_relative else ""

    @property
    def identity(self) -> str:
        """Changes whenever the package must be installed again."""
        return self.sha256 or f"{self.url} {self.version} {self.editable}"

    @property
    def local(self) -> str:
        """Its folder or archive as a request spells it, or ""."""
        return as_local_line(self.folder, self.editable)

    def has_changed(self, root: Path) -> bool:
        """Whether its folder or archive is no longer what was locked."""
        if not self.folder:
            return False
        if self.sha256:
            return (
                not (root / self.folder).is_file()
                or sha256_of(root / self.folder).hex() != self.sha256
            )
        is_same = self.metadata in ("", metadata_digest(root / self.folder))
        return not (is_same and (root / self.folder).is_dir())


@dataclass(frozen=True)
class PlatformLock:
    platform: str
    request_digest: str
    source: str
    glibc: str  # the oldest that its files run on; "" on Windows
    packages: list[Package]
    build: str = ""  # empty for the default one
    # conda's packages for `--compiler`. They get a prefix of their own, so names may recur.
    compiler: list[Package] = field(default_factory=list)

    @property
    def files(self) -> list[Package]:
        """All that it installs, each once."""
        held = {package.identity for package in self.packages}
        return [*self.packages, *(p for p in self.compiler if p.identity not in held)]

    def of(self, manager: str) -> dict[str, Package]:
        return {package.name: package for package in self.packages if package.manager == manager}

    @property
    def python(self) -> str:
        return self.of("conda")["python"].version

    @property
    def versions(self) -> dict[str, str]:
        return {package.name: package.version for package in self.packages}

    def needed_by(self, asked: Iterable[str], manager: str = "pip") -> set[str]:
        """These packages, by name, folder or git address, and all that they depend on."""
        pip = self.of(manager)
        names = {p.folder or p.requested: p.name for p in pip.values() if p.direct}
        needs = {name: package.dependencies for name, package in pip.items()}
        return with_dependencies((names.get(name, name) for name in asked), needs) & pip.keys()

    def gap(self, request: Request | None) -> str:
        entries = Counter((package.manager, package.name) for package in self.packages)
        for (_, name), count in entries.items():
            if count > 1:
                return f"it has {name} twice for {self.platform}"
        held = {canonical(name) for _, name in entries} | python_distributions(self.packages).keys()
        held |= {"TensorFlow"} if held & DISTRIBUTIONS else set()
        needs = {"TensorFlow": "the request"}
        needs |= {
            canonical(name): p.name
            for p in self.packages
            for name in p.dependencies
            if name[:2] != "__"
        }
        if request and self.request_digest == request_digest(request, self.platform):
            unconditional = [
                r.name for r in request.requirements if r.parsed and not r.parsed.marker
            ]
            asked = [*unconditional, *(spec.name for spec in request.conda_requirements)]
            needs |= dict.fromkeys(map(canonical, asked), "the request")
        tools = {package.name for package in self.compiler}
        if lost := {n for p in self.compiler for n in p.dependencies if n[:2] != "__"} - tools:
            return f"it lacks {min(lost)}, which the compiler needs on {self.platform}"
        lacking = (
            f"it lacks {n}, which {needs[n]} needs on {self.platform}"
            for n in needs
            if n not in held
        )
        return next(lacking, "")


@dataclass(frozen=True)
class Lock:
    tensorflow: str
    channels: list[str]
    platforms: dict[str, PlatformLock]

    def is_current(self, request: Request) -> bool:
        locked = {name: platform.request_digest for name, platform in self.platforms.items()}
        wanted = {name: request_digest(request, name) for name in request.platforms}
        return locked == wanted and not self.gaps(request)

    def gaps(self, request: Request | None = None) -> dict[str, str]:
        """By platform, what shows that entries were lost or doubled."""
        found = {name: locked.gap(request) for name, locked in self.platforms.items()}
        return {name: gap for name, gap in found.items() if gap}

    def stale_where_damaged(self, request: Request) -> "Lock":
        """Its pins still count, but those platforms are solved again."""
        stale = {
            name: replace(self.platforms[name], request_digest="") for name in self.gaps(request)
        }
        return replace(self, platforms=self.platforms | stale)


@dataclass(frozen=True)
class LockOptions:
    upgrade: bool = False
    upgrade_packages: tuple[str, ...] = ()
    offline: bool = False
    is_a_trial: bool = False  # `fix` may never save it, so hints and checks are left for later
    movable: frozenset[str] = frozenset()  # requirements from a project's files, which may give way
    droppable: frozenset[str] = frozenset()  # those of them that may be left out altogether


def python_distributions(packages: list[Package]) -> dict[str, Package]:
    """The conda packages that install a Python distribution, by its name on PyPI."""
    return {
        canonical(pypi_name(package.name)): package
        for package in packages
        if package.manager == "conda" and "python" in package.dependencies
    }


def request_digest(request: Request, platform: str) -> str:
    """Part of the lock's format: changing what is hashed would make every user's lock stale."""
    asked = {
        "tensorflow": "".join(request.tensorflow.lower().split()),
        "python": request.python,
        "source": request.sources.get(platform),
        "build": request.builds.get(platform),
        "platform": platform,
        "requirements": sorted(set(map(normalised, request.requirements))),
        "conda-requirements": sorted(
            {"".join(s.lower().split()) for s in request.conda_requirements}
        ),
        "channels": list(request.channels),
        "as-of": request.as_of,
        "compat": request.compat,
        "mend-kernels": request.patch_kernels,
        "overrides": sorted(set(map(normalised, request.overrides))),
        "importable": sorted(request.importable),
        "compiler": request.compiler,
        "ignore-caps": sorted(set(map(canonical, request.ignore_caps))),
    }
    present = {key: value for key, value in asked.items() if value}
    return hashlib.sha256(json.dumps(present, sort_keys=True).encode()).hexdigest()
