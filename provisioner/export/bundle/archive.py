"""The bundle as a file: an uncompressed zip, since its packages are compressed already.

provision-bundle.json   the format's version, the name, the platform, the wheels we built
provision.toml          the request
conda-lock.yml          the lock
conda/FILE, pip/FILE    the packages
"""

import hashlib
import json
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from packaging.utils import parse_wheel_filename

from provisioner.catalog.names import canonical
from provisioner.errors import ProvisionError, require_known_format
from provisioner.locking.lockfile import read_lock
from provisioner.locking.model import Package
from provisioner.problems import Command, Fix, Manual
from provisioner.project import manifest
from provisioner.project.editing import render_toml
from provisioner.project.request import Request
from provisioner.project.root import MANIFEST_NAME
from provisioner.system.files import MAX_TEXT_BYTES, read_text, sha256_of

PackageFile = tuple[Package, Path]  # for a source package, the wheel built from it
FORMAT_VERSION = 1
_INDEX = "provision-bundle.json"
_LOCK = "conda-lock.yml"
_PACKAGE_MEMBER = re.compile(r"(conda|pip)/\w[\w.+!=-]*\.(conda|tar\.bz2|whl)", re.ASCII)
_CHUNK_BYTES = 1 << 20
_EXPORT = Command("export", ("bundle",))
_COPY_AGAIN = Fix("Copy it again, or make a new one where it came from", Manual(then=_EXPORT))


def is_bundle(path: Path) -> bool:
    """Whether the file is a zip with a bundle's index in it. Nothing else is checked."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _INDEX in archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return False


def write_bundle(
    path: Path, name: str, platform: str, request: Request, lock: str, files: list[PackageFile]
) -> None:
    """Write to `path` the bundle of the environment `name` for one platform.

    `lock` is the text of its whole lock, with every platform. `files` pairs each locked package
    with its downloaded file, or with the wheel that was built from it.
    """
    built = {
        package.name: {"file": file.name, "sha256": sha256_of(file).hex(), "from": package.identity}
        for package, file in files
        if package.needs_building
    }
    index = {"version": FORMAT_VERSION, "name": name, "platform": platform, "built": built}
    tables = {"version": manifest.FORMAT_VERSION, "environments": {name: request.to_table()}}
    texts = {
        _INDEX: json.dumps(index, indent=1, sort_keys=True),
        MANIFEST_NAME: render_toml(tables),
        _LOCK: lock,
    }

    with zipfile.ZipFile(path, "w") as archive:
        for member_name, text in texts.items():
            archive.writestr(zipfile.ZipInfo(member_name), text)
        for package, file in files:
            member = zipfile.ZipInfo(f"{package.manager}/{file.name}")
            with file.open("rb") as source, archive.open(member, "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target, _CHUNK_BYTES)


@contextmanager
def open_bundle(path: Path, scratch: Path) -> Iterator["Bundle"]:
    """Open and check the bundle at `path` for the block. Members are unpacked into `scratch`.

    The packages' hashes are checked only as each is unpacked. Raise an error if the file is
    missing, damaged, unsafe or of a newer format.
    """
    if not path.is_file():
        message = f"There is no file {path}."
        raise ProvisionError("bundle-missing", message, "Give the file that `export bundle` wrote.")
    with ExitStack() as closing:
        with _reporting_damage(path):
            archive = closing.enter_context(zipfile.ZipFile(path))
            bundle = Bundle(path, archive, scratch)
        yield bundle


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Turn what a bad zip or index raises in the block into the error that `path` is damaged."""
    try:
        yield
    except (zipfile.BadZipFile, EOFError, RuntimeError) as error:
        raise _damaged(path, f"it was cut short or changed ({error})") from error
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise _damaged(path, f"its list of contents is wrong ({error})") from error


def _damaged(path: Path, problem: str) -> ProvisionError:
    """Return the error for a bundle that can't be used. `problem` is a clause that says why."""
    return ProvisionError(
        "bundle-invalid", f"{path} isn't a usable bundle: {problem}.", _COPY_AGAIN
    )


class Bundle:
    """An open bundle.

    It may come from anyone, so its members' names are checked, and none can lead out of the folder
    that it is unpacked into.
    """

    def __init__(self, path: Path, archive: zipfile.ZipFile, scratch: Path) -> None:
        """Read and check the index, request and lock of `archive`, the open file at `path`.

        Members are unpacked into the folder `scratch`.
        """
        self.path = path
        self._archive = archive
        self._scratch = scratch

        index = json.loads(read_text(self._unpack_text(_INDEX)))
        require_known_format("bundle", path, index["version"], FORMAT_VERSION)
        self._refuse_unknown_members()
        self.name: str = index["name"]
        self.platform: str = index["platform"]

        request_file = self._unpack_text(MANIFEST_NAME)
        lock_file = self._unpack_text(_LOCK)
        try:
            self.request = manifest.read_manifest(request_file)[self.name]
            self.lock = read_lock(lock_file)
            self.lock_text = read_text(lock_file)
        except ProvisionError as error:
            if error.code.endswith("-too-new"):
                raise
            raise _damaged(path, error.message.rstrip(".")) from error
        if not self.lock.is_current(self.request):
            raise _damaged(path, "its lock doesn't match its request")

        self.packages = self.lock.platforms[self.platform].files
        self._members = {
            (package.name, package.identity): self._member_and_hash(package, index["built"])
            for package in self.packages
        }

    def _refuse_unknown_members(self) -> None:
        """Raise an error if the archive holds any path but a bundle's three texts and packages."""
        for member in self._archive.namelist():
            is_text = member in (_INDEX, MANIFEST_NAME, _LOCK)
            if not is_text and not _PACKAGE_MEMBER.fullmatch(member):
                raise ProvisionError(
                    "bundle-unsafe",
                    f"{self.path} holds {member!r}, a path that no bundle has, and was refused.",
                    Fix("Make a new one where it came from", Manual(then=_EXPORT)),
                )

    def _member_and_hash(
        self, package: Package, built: dict[str, dict[str, str]]
    ) -> tuple[str, str]:
        """Return the name of the member that holds a locked package, and the sha256 it must have.

        The lock decides both, except for the wheels that we built. `built` is the index's record of
        those, by package. Raise an error if the member is missing or is another package's.
        """
        name = unquote(package.file_name)
        sha256 = package.sha256
        if package.needs_building:
            wheel = built[package.name]
            name, sha256 = wheel["file"], wheel["sha256"]
            if wheel["from"] != package.identity:
                raise _damaged(self.path, f"{name} wasn't built from the lock's {package.name}")
        if package.manager == "pip" and parse_wheel_filename(name)[0] != canonical(package.name):
            raise _damaged(self.path, f"{name} isn't a wheel of {package.name}")
        return self._member(f"{package.manager}/{name}").filename, sha256

    def _member(self, name: str) -> zipfile.ZipInfo:
        """Return the zip's record of a member, or raise an error if it is missing or compressed."""
        if name not in self._archive.NameToInfo:
            raise _damaged(self.path, f"it has no {name}")
        member = self._archive.getinfo(name)
        # Stored bytes can't unpack to more than the bundle's own size.
        if member.compress_type != zipfile.ZIP_STORED or member.header_offset < 0:
            raise _damaged(self.path, "another program has packed it anew")
        return member

    def _unpack_text(self, name: str) -> Path:
        """Unpack the index, the request or the lock, by its name, and return the file's path."""
        if self._member(name).file_size > MAX_TEXT_BYTES:
            raise _damaged(self.path, f"its {name} is over 10 MB")
        target = self._scratch / name
        self._copy(name, target)
        return target

    def _copy(self, name: str, target: Path) -> str:
        """Write the member `name` to the file `target`, and return its sha256."""
        digest = hashlib.sha256()
        with (
            _reporting_damage(self.path),
            self._archive.open(name) as source,
            target.open("wb") as file,
        ):
            while chunk := source.read(_CHUNK_BYTES):
                digest.update(chunk)
                file.write(chunk)
        return digest.hexdigest()

    def unpack(self, package: Package) -> Path:
        """Unpack a locked package's file, check its hash, and return its path.

        It is safe to call from any thread.
        """
        member, sha256 = self._members[package.name, package.identity]
        target = self._scratch / member.partition("/")[2]
        if self._copy(member, target) != sha256:
            message = f"{target.name} in {self.path} differs from the file in the lock."
            raise ProvisionError("hash-mismatch", f"{message} Nothing was installed.", _COPY_AGAIN)
        return target

    def unpack_wheel(self, package: Package) -> Package:
        """Unpack a PyPI package's wheel, and return a package that installs from that file.

        The installer takes it in place of the lock's entry.
        """
        wheel = self.unpack(package)
        _, version, _, _ = parse_wheel_filename(wheel.name)
        _, sha256 = self._members[package.name, package.identity]
        return replace(
            package,
            version=str(version),
            url=wheel.as_uri(),
            sha256=sha256,
            direct=True,
            editable=False,
        )
