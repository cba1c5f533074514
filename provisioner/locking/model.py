"""A lock in memory, and when it is stale."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable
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
class GitSource:
    """The commit of a git repository that a package is locked at."""

    repository: str  # its address, without `git+`
    commit: str
    subdirectory: str = ""  # the package's folder in it, unless that is the top

    @classmethod
    def from_url(cls, url: str) -> "GitSource":
        """Split a locked `git+URL@COMMIT`, which may end in `#subdirectory=FOLDER`."""
        address, _, subdirectory = url.removeprefix("git+").partition("#subdirectory=")
        repository, _, commit = address.rpartition("@")
        return cls(repository, commit, subdirectory)

    @property
    def url(self) -> str:
        """The URL that stands for it in a lock."""
        fragment = f"#subdirectory={self.subdirectory}" if self.subdirectory else ""
        return f"git+{self.repository}@{self.commit}{fragment}"


@dataclass(frozen=True)
class Package:
    """One locked package of conda's or PyPI's, for one platform."""

    manager: str  # conda or pip
    name: str
    version: str
    # pip: also `git+URL@COMMIT`, or `file:FOLDER` relative to the project. The address of a direct
    # one may have a query, and end in `#subdirectory=FOLDER`.
    url: str
    sha256: str = ""
    md5: str = ""
    dependencies: dict[str, str] = field(default_factory=dict)  # name -> versions; pip's are "*"
    # Bytes to download; 0 if unknown. A lock's file keeps only whole megabytes, of large files.
    size: int = 0
    direct: bool = False  # installed from its URL, not by name
    editable: bool = False
    requested: str = ""  # the requirement that a git entry came from
    metadata: str = ""  # a folder's `metadata_digest` when it was locked

    @property
    def file_name(self) -> str:
        """The last part of its URL's path, still quoted."""
        may_have_query = self.direct and not self.folder
        path = re.split("[?#]", self.url)[0] if may_have_query else self.url
        return path.rpartition("/")[2]

    @property
    def is_wheel(self) -> bool:
        return self.file_name.endswith(".whl")

    @property
    def needs_building(self) -> bool:
        """Whether it is a source package, a commit or a folder, from which a wheel is built."""
        return self.manager == "pip" and not self.is_wheel

    @property
    def subdirectory(self) -> str:
        """Its folder in the archive or repository that it is built from; "" for the top."""
        return "" if self.folder else self.url.partition("#subdirectory=")[2]

    @property
    def build(self) -> str:
        """A conda package's build string."""
        return self.file_name.removesuffix(".conda").removesuffix(".tar.bz2").rpartition("-")[2]

    @property
    def record(self) -> str:
        """The file, relative to an environment, that notes that this conda package is installed."""
        return f"conda-meta/{self.name}-{self.version}-{self.build}.json"

    @property
    def folder(self) -> str:
        """The path from the project to the folder or archive that it is installed from, or ""."""
        is_relative = self.url.startswith("file:") and not self.url.startswith("file:/")
        return self.url.removeprefix("file:") if is_relative else ""

    @property
    def git(self) -> GitSource | None:
        """The repository and commit that it is installed from, or None if it isn't from git."""
        return GitSource.from_url(self.url) if self.url.startswith("git+") else None

    @property
    def identity(self) -> str:
        """A text that tells it from any other package: its sha256, or else where it comes from.

        It stays the same when the files in a local folder change.
        """
        if self.sha256 and self.subdirectory:  # one archive may hold several packages
            return f"{self.sha256} {self.subdirectory}"
        return self.sha256 or f"{self.url} {self.version} {self.editable}"

    @property
    def local(self) -> str:
        """Its folder or archive as a request spells it, or ""."""
        return as_local_line(self.folder, self.editable)

    def has_changed(self, root: Path) -> bool:
        """Whether its folder or archive, in the project at `root`, is no longer what was locked.

        One that is gone has changed. Of a folder only the build files count, such as setup.py, and
        not its code. It is False for any other package.
        """
        if not self.folder:
            return False
        path = root / self.folder
        if self.sha256:  # an archive
            return not path.is_file() or sha256_of(path).hex() != self.sha256
        is_same = self.metadata in ("", metadata_digest(path))
        return not (is_same and path.is_dir())


@dataclass(frozen=True)
class PlatformLock:
    """The part of a lock that is for one platform."""

    platform: str
    request_digest: str  # of the request that it was solved for; "" marks it as stale
    source: str  # where NVIDIA's libraries come from
    glibc: str  # the version that it was solved for, such as "2.17"; "" off Linux
    packages: list[Package]
    build: str = ""  # empty for the default one
    # conda's packages for `--compiler`. They get a prefix of their own, so names may recur.
    compiler: list[Package] = field(default_factory=list)

    @property
    def files(self) -> list[Package]:
        """Every package that it installs, the compiler's included, each once."""
        held = {package.identity for package in self.packages}
        return [*self.packages, *(p for p in self.compiler if p.identity not in held)]

    def of(self, manager: str) -> dict[str, Package]:
        """Return the packages of one manager, "conda" or "pip", by name, without the compiler's."""
        return {package.name: package for package in self.packages if package.manager == manager}

    @property
    def python(self) -> str:
        """The full version of its Python, such as 3.8.18."""
        return self.of("conda")["python"].version

    @property
    def versions(self) -> dict[str, str]:
        """Each package's version, by name, without the compiler's.

        Where conda and PyPI both have a name, it is PyPI's.
        """
        return {package.name: package.version for package in self.packages}

    def with_dependencies(self, asked: Iterable[str], manager: str = "pip") -> set[str]:
        """Return the names of the `asked` packages and of all that they depend on.

        One may be asked for by name, folder or git address. Only `manager`'s packages count. A name
        must be spelt as in the lock, and one that it lacks is silently left out.
        """
        packages = self.of(manager)
        name_at = {p.folder or p.requested: p.name for p in packages.values() if p.direct}
        names = [name_at.get(each, each) for each in asked]
        needs = {name: package.dependencies for name, package in packages.items()}
        return with_dependencies(names, needs) & packages.keys()

    def gap(self, request: Request | None) -> str:
        """Return the first sign that entries were lost or doubled, as by a bad merge, or "".

        It is a phrase such as "it lacks six, which h5py needs on linux-64". If it was solved for
        `request`, the request's own packages must be there too.
        """
        entries = Counter((package.manager, package.name) for package in self.packages)
        for (_, name), count in entries.items():
            if count > 1:
                return f"it has {name} twice for {self.platform}"

        tools = {package.name for package in self.compiler}
        tools_need = {name for package in self.compiler for name in _real_dependencies(package)}
        if lost := tools_need - tools:
            return f"it lacks {min(lost)}, which the compiler needs on {self.platform}"

        held = {canonical(package.name) for package in self.packages}
        held.update(python_distributions(self.packages))
        if held.isdisjoint(DISTRIBUTIONS):
            return f"it lacks TensorFlow, which the request needs on {self.platform}"
        for name, dependant in self._required(request).items():
            if name not in held:
                return f"it lacks {name}, which {dependant} needs on {self.platform}"
        return ""

    def _required(self, request: Request | None) -> dict[str, str]:
        """Return the names that must be locked, each with a package that needs it.

        If it was solved for `request`, those that it always asks for come with "the request".
        """
        required = {}
        for package in self.packages:
            for name in _real_dependencies(package):
                required[canonical(name)] = package.name

        if request and self.request_digest == request_digest(request, self.platform):
            from_pypi = [r.name for r in request.requirements if r.parsed and not r.parsed.marker]
            from_conda = [spec.name for spec in request.conda_requirements]
            for name in from_pypi + from_conda:
                required[canonical(name)] = "the request"
        return required


@dataclass(frozen=True)
class Lock:
    """The exact packages of one environment, for each of its platforms."""

    tensorflow: str  # the exact version
    channels: list[str]  # names or URLs, in order, from "conda-forge" on
    platforms: dict[str, PlatformLock]

    def is_current(self, request: Request) -> bool:
        """Whether it was solved for this request, on exactly its platforms, and is undamaged.

        It doesn't look at whether a local package has changed since.
        """
        locked = {name: platform.request_digest for name, platform in self.platforms.items()}
        wanted = {name: request_digest(request, name) for name in request.platforms}
        return locked == wanted and not self.damage(request)

    def damage(self, request: Request | None = None) -> dict[str, str]:
        """Return, for each damaged platform, a phrase that says which entry is lost or doubled."""
        found = {name: locked.gap(request) for name, locked in self.platforms.items()}
        return {name: gap for name, gap in found.items() if gap}

    def stale_where_damaged(self, request: Request) -> "Lock":
        """Return the lock with its damaged platforms marked as stale.

        Those platforms are then solved again, and their pins still count.
        """
        stale = {
            name: replace(self.platforms[name], request_digest="") for name in self.damage(request)
        }
        return replace(self, platforms=self.platforms | stale)


@dataclass(frozen=True)
class LockOptions:
    """How to lock, besides what the plan says."""

    upgrade: bool = False  # forget the old lock's pins; the verified ones are still preferred
    upgrade_packages: tuple[str, ...] = ()  # forget only these packages' pins, verified ones too
    offline: bool = False
    is_a_trial: bool = False  # `fix` may never save it, so hints and checks are left for later
    movable: frozenset[str] = frozenset()  # requirements from a project's files, which may give way
    droppable: frozenset[str] = frozenset()  # those of them that may be left out altogether


def _real_dependencies(package: Package) -> list[str]:
    """Return the names that a package depends on, less conda's virtual ones, such as `__glibc`."""
    return [name for name in package.dependencies if not name.startswith("__")]


def python_distributions(packages: list[Package]) -> dict[str, Package]:
    """Return the conda packages that install a Python distribution, by its name on PyPI."""
    return {
        canonical(pypi_name(package.name)): package
        for package in packages
        if package.manager == "conda" and "python" in package.dependencies
    }


def request_digest(request: Request, platform: str) -> str:
    """Return a hash of all in the request that bears on one platform's lock.

    It is part of the lock's format: changing what is hashed would make every user's lock stale.
    """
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
        "ignore-caps": sorted(request.ignored_caps),
    }
    present = {key: value for key, value in asked.items() if value}
    return hashlib.sha256(json.dumps(present, sort_keys=True).encode()).hexdigest()


def version_changes(
    old: Collection[Package], new: Collection[Package]
) -> list[tuple[str, str | None, str | None]]:
    """Return the name, old version and new version of each package that differs, sorted by name.

    A version is None where the package is absent. One that moves between conda and PyPI is one
    package. But where a list has a name from both, as with tzdata, those are two different things.
    """
    twice: set[str] = set()
    for packages in (old, new):
        from_conda = {package.name for package in packages if package.manager == "conda"}
        twice |= {p.name for p in packages if p.manager == "pip" and p.name in from_conda}

    def by_key(packages: Collection[Package]) -> dict[tuple[str, str], str]:
        """Return each version by its package's name and, where that isn't enough, its manager."""
        return {(p.name, p.manager if p.name in twice else ""): p.version for p in packages}

    before, after = by_key(old), by_key(new)
    differing = [key for key in sorted(before | after) if before.get(key) != after.get(key)]
    return [(key[0], before.get(key), after.get(key)) for key in differing]
