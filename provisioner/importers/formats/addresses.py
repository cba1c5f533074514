"""Requirements that name a place: a repository, an archive or a folder."""

import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from provisioner.catalog.conda_names import is_on_pypi
from provisioner.catalog.names import canonical
from provisioner.importers.listing import Entry, Listing
from provisioner.importers.rules import is_tensorflow, reason_to_drop
from provisioner.problems import Fix
from provisioner.system.urls import without_credentials

# The folders that conda's builders work in, which `pip freeze` reports for conda's packages.
_CONDA_BUILD = re.compile(r"/work(/dist/[^/]+)?/?$|/(ci|ci_\w+|croot|conda-bld|feedstock_root)/")
_NAME_AND_EXTRAS = re.compile(r"(?P<name>[A-Za-z0-9][\w.-]*)(?:\[(?P<extras>[^\]]*)\])?")
_VERSION_AFTER_NAME = re.compile(r"-(\d+\.[\w.]*|dev)$")
# The `git@host:` of git's short form for SSH.
_SHORT_SSH_ADDRESS = re.compile(r"^(?:git\+)?(\w+@[\w.-]+):(?!//)/?")
_GIT_OR_WEB_URL = re.compile(r"(git\+\w+|https?)://\S+$")
_GITHUB_ARCHIVE = re.compile(
    r"https://github\.com/(?P<repository>[^/]+/[^/]+)/archive/(?P<ref>.+)\.(zip|tar\.gz)$"
)


def split_extras(text: str | None) -> frozenset[str]:
    """Return the names in a list of extras, however it is punctuated."""
    return frozenset(re.findall(r"[A-Za-z0-9][\w.-]*", text or ""))


def from_address(entry: Entry, address: str, listing: Listing) -> Entry | None:
    """Return `entry` as it comes from `address`, which is a URL, a repository or a path.

    Return None if that can't be followed, and say why in the listing's report. TensorFlow never
    comes from an address: only the version in its wheel's name is kept. A URL loses its login. A
    path is taken from the folder of the entry's file, and if it isn't there, PyPI's package may
    take its place.
    """
    address = _SHORT_SSH_ADDRESS.sub(r"git+ssh://\1/", address)
    address, _, fragment = address.partition("#")
    options = dict(parse_qsl(fragment))
    egg = _NAME_AND_EXTRAS.match(options.get("egg", ""))
    if egg and not entry.name:
        name = canonical(_VERSION_AFTER_NAME.sub("", egg["name"]))
        entry = replace(entry, name=name, extras=entry.extras | split_extras(egg["extras"]))

    url = without_credentials(address)
    entry = replace(entry, written=f"{entry.name} @ {url}" if entry.name else url)
    by_name = _from_wheel_name(entry, url, listing) or entry
    if is_tensorflow(by_name.name):
        return by_name
    if "://" not in address or _is_file_url(address):
        if path := _find_on_this_machine(_as_path(address), entry.file.parent):
            return replace(entry, path=path)
        return _in_place_of_missing_path(by_name, address, listing)

    if url != address:
        reason = "it would be committed; let git's credential helper or a .netrc file supply it"
        listing.report.change(entry.written, "removed the login from its address", reason)
    if "subdirectory" in options:
        url += f"#subdirectory={options['subdirectory'].replace(' ', '%20')}"
    return _from_url(replace(entry, name=by_name.name), url, listing)


def _from_wheel_name(entry: Entry, address: str, listing: Listing) -> Entry | None:
    """Return `entry` with the name and version of the wheel at `address`, or None if it is none.

    If the wheel is for one version of Python, that is recorded in `listing`.
    """
    file_name = unquote(re.split(r"[/\\]", _without_query(address))[-1])
    try:
        name, version, _, tags = parse_wheel_filename(file_name)
    except InvalidWheelFilename:
        return None
    for tag in tags:
        python = re.fullmatch(r"cp(?P<major>\d)(?P<minor>\d+)", tag.interpreter)
        if python and tag.abi != "abi3":  # which later Pythons load too
            versions = SpecifierSet(f"=={python['major']}.{python['minor']}.*")
            listing.recorded.append(Entry("python", entry.written, entry.file, versions))
    return replace(entry, name=name, versions=SpecifierSet(f"=={version.public}"))


def _from_url(entry: Entry, url: str, listing: Listing) -> Entry | None:
    """Return `entry` with `url` in a form that can be locked, or None if it has no such form.

    It is never editable, and GitHub's archive without a name becomes its repository. The listing's
    report says what was changed or dropped.
    """
    report = listing.report
    url = re.sub(r"^git://", "git+git://", url)
    if not _GIT_OR_WEB_URL.match(url):
        report.lose(entry.written, "only git and web addresses can be locked")
        return None
    if "${" in url:
        report.lose(entry.written, "its address depends on an environment variable")
        return None

    if url.startswith("git+git://github.com/"):
        url = url.replace("git+git:", "git+https:", 1)
        report.change(entry.written, "fetched over https", "GitHub no longer serves git://")
    if not entry.name and not url.startswith("git+"):
        archive = _GITHUB_ARCHIVE.match(_without_query(url))
        if not archive:
            report.lose(entry.written, "it has no name; add it with --with 'NAME @ ADDRESS'")
            return None
        ref = re.sub(r"^refs/[a-z]+/", "", archive["ref"])
        url = f"git+https://github.com/{archive['repository']}@{ref}"
        report.change(entry.written, f"swapped for {url}", "a commit can be locked")
    if entry.editable:
        reason = "the lock pins a commit; to edit it, clone it and add the folder"
        report.change(entry.written, "no longer editable", reason)
    return replace(entry, url=url, editable=False)


def _without_query(address: str) -> str:
    """Return a URL without its query, such as `?download=1`. A path stays as it is."""
    return re.sub(r"\?[^#]*", "", address, count=1) if "://" in address else address


def _is_file_url(address: str) -> bool:
    return address.lower().startswith("file:")


def _as_path(address: str) -> str:
    """Return a path or a `file:` URL as a path with forward slashes."""
    path = address.replace("\\", "/")
    if not _is_file_url(path):
        return path
    path = unquote(path[len("file:") :].removeprefix("//"))
    return re.sub(r"^/(?=[A-Za-z]:)", "", path)  # `/C:/folder` is `C:/folder`


def _find_on_this_machine(path: str, folder: Path) -> Path | None:
    """Return the absolute form of a `path` that a file in `folder` names, or None if it is gone."""
    bases = [folder]
    # pip starts from where it is run, which for requirements/base.txt is the folder above.
    if folder.name.lower() == "requirements":
        bases.insert(0, folder.parent)
    for base in bases:
        target = base / path
        # A request can't name another drive, and a look at `//server/share` contacts the server.
        if target.drive.lower() == base.drive.lower() and os.path.exists(target):
            return Path(os.path.abspath(target))
    return None


def _in_place_of_missing_path(entry: Entry, address: str, listing: Listing) -> Entry | None:
    """Return `entry` as a package from PyPI, since its path, `address`, isn't on this machine.

    Return None unless PyPI's is likely to be the same package: the path is in a build folder of
    conda's, or the catalog knows the name. The listing's report says which happened.
    """
    entry = replace(entry, editable=False)
    if reason_to_drop(entry.name):  # a later step drops it, and gives that reason
        return entry

    is_built_by_conda = _is_file_url(address) and bool(_CONDA_BUILD.search(_as_path(address)))
    # An unknown name may be a private package's, and a stranger's on PyPI.
    if not entry.name or not (is_built_by_conda or is_on_pypi(entry.name)):
        listing.report.lose(entry.written, "that path isn't on this machine")
        return None

    action = f"swapped for {entry.name}{entry.versions} from PyPI"
    listing.report.change(entry.written, action, "that path is on someone else's machine")
    if not is_built_by_conda:
        listing.report.warn(
            "package-swapped",
            f"{entry} isn't on this machine, so PyPI's {entry.name} is taken in its place.",
            Fix("If it differs, give its path with --with."),
        )
    return entry
