"""Writing a lock as requirements.txt, or as pylock.toml."""

import re
from typing import Any
from urllib.parse import quote, unquote

from packaging.pylock import Pylock

from provisioner.catalog.conda_names import pypi_name
from provisioner.catalog.names import canonical
from provisioner.catalog.platforms import platforms
from provisioner.catalog.releases import minor_of
from provisioner.dependencies import with_dependencies
from provisioner.errors import ProvisionError, tolerating
from provisioner.export.subject import ExportContext
from provisioner.locking.model import GitSource, Package, python_distributions
from provisioner.locking.pylock import entries_for, package_from
from provisioner.problems import Problem
from provisioner.project.editing import render_toml

_PLAIN_PATH = re.compile(r"[\w./+-]+", re.ASCII)


def requirement_line(package: Package, subject: ExportContext) -> str:
    """Return the line of a requirements file that installs a locked PyPI package, without hash.

    A local package is given by its path from the folder that the file is for.
    """
    if not package.folder:
        pin = f" @ {package.url}" if package.direct else f"=={package.version}"
        return package.name + pin

    path = subject.path_to(package)
    if not _PLAIN_PATH.fullmatch(path):
        # pip and uv disagree about quotes, and both would expand `${NAME}` or cut at ` #`.
        path = f"file:{quote(path, safe='/:')}"
    return f"-e {path}" if package.editable else path


def requirements(subject: ExportContext) -> str:
    """Return the text of a requirements.txt for the lock, with hashes if every package has one.

    If one hasn't, a warning says so. Python packages that conda supplies are looked up on the
    user's index, so this may use the network.
    """
    packages = _packages_for_pip(subject)
    lines = [requirement_line(package, subject) for package in packages]
    unhashed = [package.name for package in packages if not package.sha256]
    if unhashed:
        message = (
            f"pip checks every hash or none, and {', '.join(unhashed)} (from git or a folder) "
            "can't have one, so the file has none."
        )
        subject.warn("export-without-hashes", message, "To keep them", "pylock")
    else:
        lines = [
            f"{line} --hash=sha256:{package.sha256}"
            for line, package in zip(lines, packages, strict=True)
        ]
    return subject.header("python -m pip install --no-deps -r FILE") + "\n".join(lines) + "\n"


def pylock(subject: ExportContext) -> str:
    """Return the text of a pylock.toml (PEP 751) for the lock.

    It is for the one platform, and pins one file of each package. Python packages that conda
    supplies are looked up on the user's index, so this may use the network.
    """
    packages = _packages_for_pip(subject)
    document = {
        "lock-version": "1.0",
        "environments": [platforms()[subject.locked.platform].selector],
        "requires-python": f"=={minor_of(subject.locked.python)}.*",
        "created-by": "provision",
        "packages": [_pylock_entry(package, subject) for package in packages],
    }
    text = render_toml(Pylock.from_dict(document).to_dict())
    return subject.header("uv pip install -r FILE") + text


def _pylock_entry(package: Package, subject: ExportContext) -> dict[str, Any]:
    """Return a package's table in pylock.toml: a commit, a folder, an archive, wheel or sdist."""
    name = canonical(package.name)
    if package.git:
        return {"name": name, "vcs": _vcs_table(package.git)}

    place = {"path": subject.path_to(package)} if package.folder else {"url": package.url}
    if not package.sha256:
        return {"name": name, "directory": {**place, "editable": package.editable}}

    entry = {"name": name, "version": package.version}
    hashes = {"sha256": package.sha256}
    if package.subdirectory:
        place = {"url": package.url.partition("#")[0], "subdirectory": package.subdirectory}
    if package.direct:
        return {**entry, "archive": {**place, "hashes": hashes}}
    file = {"name": unquote(package.file_name), **place, "hashes": hashes}
    if package.is_wheel:
        return {**entry, "wheels": [file]}
    return {**entry, "sdist": file}


def _vcs_table(git: GitSource) -> dict[str, str]:
    """Return pylock.toml's `vcs` table for a locked commit."""
    table = {"type": "git", "url": git.repository, "commit-id": git.commit}
    if git.subdirectory:
        table["subdirectory"] = git.subdirectory
    return table


def _packages_for_pip(subject: ExportContext) -> list[Package]:
    """Return the lock's PyPI packages, and PyPI's builds of those that conda supplies to them.

    A virtual environment needs both; in a conda environment the latter are there already. A warning
    names those that the index lacks, the request's other conda packages, and a CUDA from conda. If
    the index can't be asked, that is only a warning too.
    """
    from_conda = _supplied_by_conda(subject)
    on_pypi: list[Package] = []
    try:
        on_pypi = _from_index(from_conda, subject)
    except ProvisionError as error:
        reason = error.message.partition("\n")[0].rstrip(".:")
        message = f"The index couldn't be asked: {reason}."
        subject.reporter.warn(Problem("index-unavailable", message))

    found = {package.name for package in on_pypi}
    left_out = sorted(name for name in from_conda if name not in found)
    for spec in subject.stored.request.conda_requirements:
        is_accounted_for = canonical(pypi_name(spec.name)) in from_conda
        if not is_accounted_for:
            left_out.append(spec)
    if subject.locked.source == "conda":
        left_out.append("CUDA and cuDNN")
    if left_out:
        message = f"The file lacks what comes from conda: {', '.join(left_out)}."
        subject.warn("export-partial", message, "To list those", "explicit")

    packages = [*subject.locked.of("pip").values(), *on_pypi]
    return sorted(packages, key=lambda package: package.name)


def _supplied_by_conda(subject: ExportContext) -> dict[str, str]:
    """Return the versions, by name on PyPI, of the needed Python packages that conda supplies.

    Those are needed that the request or the lock's PyPI packages depend on, directly or not.
    """
    from_conda = python_distributions(subject.locked.packages)
    pypi_names = {package.name: name for name, package in from_conda.items()}
    needs = {}
    for name, package in from_conda.items():
        needs[name] = [pypi_names[each] for each in package.dependencies if each in pypi_names]

    asked = [name for package in subject.locked.of("pip").values() for name in package.dependencies]
    asked += [requirement.name for requirement in subject.stored.request.requirements]
    needed = sorted(with_dependencies(asked, needs))
    return {name: from_conda[name].version for name in needed if name in from_conda}


def _from_index(versions: dict[str, str], subject: ExportContext) -> list[Package]:
    """Look up these versions, by name, in the user's index, and return those that it has.

    Each comes with its best file for the exported platform, and without its dependencies. Any
    failure but a missing version is raised.
    """
    with tolerating("unsolvable"):
        entries = entries_for(versions, subject.locked)
        return [package_from(entry, subject.stored.project.root) for entry in entries]

    # One that is missing fails them all, so each is asked for alone.
    found = []
    if len(versions) > 1:
        for name, version in versions.items():
            found += _from_index({name: version}, subject)
    return found
