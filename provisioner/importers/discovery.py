"""Which of a folder's files to read, and with which reader."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from provisioner.errors import ProvisionError
from provisioner.importers.formats import (
    dockerfile,
    environment_yml,
    installed_environment,
    pipfile,
    project_lock,
    pyproject,
    readme,
    requirements_txt,
    setup_cfg,
    setup_py,
)
from provisioner.importers.formats.models.recognition import read_model
from provisioner.importers.formats.pip_lines import python_entry
from provisioner.importers.listing import Entry, Listing, reading
from provisioner.importers.rules import is_listed, is_tensorflow
from provisioner.importers.versions import as_series, intersect, overlap
from provisioner.reporting import some_of
from provisioner.system.files import read_text

Reader = Callable[[Path, Listing], None]

PACKAGE_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_REQUIREMENTS = re.compile(r"(.*?)(?:requirements?|reqs|spec-file|package-list)(.*)\.(?:txt|in)")
_ENVIRONMENT = re.compile(r"(.*?)(?:environment|(?<![a-z])env|conda)(.*)\.ya?ml")
_README = re.compile(r"readme(\.(md|rst|txt|markdown))?")
_MAIN_VARIANTS = {"", "base", "common", "conda", "core", "env", "main", "pip", "prod"}
_NVIDIA = re.compile(r"gpu|nvidia|cuda", re.I)
_PYTHON_FILES = (".python-version", "runtime.txt")
_BY_SUFFIX: dict[str, Reader] = {
    ".yml": environment_yml.read,
    ".yaml": environment_yml.read,
    ".cfg": setup_cfg.read,
    ".py": setup_py.read,
}


def read_path(path: Path, skipped_locks: Collection[Path] = ()) -> Listing:
    listing = Listing(path)
    if place := installed_environment.locate(path):
        installed_environment.read(place, listing)
        return listing
    if path.is_dir():
        _read_folder(path, listing, skipped_locks)
    elif model := read_model(path):
        listing.models.append(model)
    elif path.is_file():
        if not _is_code(path):
            _read_file(path, listing)
    else:
        raise ProvisionError(
            "project-not-found",
            f"There is no file or folder at {path}.",
            "Give --from the project's folder, or a file such as its requirements.txt.",
        )
    # `-e .` leaves it to the package to name TensorFlow.
    for folder in [entry.path for entry in listing.entries if entry.path]:
        for file in (folder / name for name in PACKAGE_FILES):
            if file.is_file() and not listing.tensorflow:
                _read_file(file, inner := Listing(file, listing.report))
                listing.entries += inner.tensorflow
    _choose_extras(listing)
    return listing


def require_something(listing: Listing, *, has_code: bool) -> None:
    if not (listing.report.files or listing.models or has_code):
        raise ProvisionError(
            "project-not-found",
            f"{listing.source} has no Python code, notebook, saved model or Dockerfile, and no "
            "requirements*.txt, environment.yml, pyproject.toml, Pipfile, setup.py or lock.",
            "Give --from the project's folder, or name the release with --tf.",
        )


def is_package(folder: Path) -> bool:
    """Whether pip could install it. A pyproject.toml may hold nothing but tools' settings."""
    signs = {"setup.py": r"\b(setuptools|distutils)\b", "pyproject.toml": r"^\[build-system\]"}
    files = {folder / name: sign for name, sign in signs.items() if (folder / name).is_file()}
    return any(re.search(sign, read_text(file), re.M) for file, sign in files.items())


def has_lists(folder: Path) -> bool:
    """Whether it has a file that lists packages."""
    files = _files_in(folder)
    is_named = any(file.name.lower() in (*PACKAGE_FILES, "pipfile") for file in files)
    return is_named or bool(_environments(files) or _requirement_files(folder, files))


def readmes_in(folder: Path) -> list[Path]:
    return [file for file in _files_in(folder) if _README.fullmatch(file.name.lower())]


def offered_by_readmes(*folders: Path) -> list[Entry]:
    listing = Listing(folders[0])
    for file in (file for folder in dict.fromkeys(folders) for file in readmes_in(folder)):
        with suppress(ProvisionError):
            readme.read(file, listing)
    return listing.offered


def optional_groups(folder: Path) -> dict[str, list[Entry]]:
    """Its extras and dependency groups, and its files such as requirements-dev.txt, by name."""
    listing = Listing(folder)
    for file in (folder / name for name in PACKAGE_FILES):
        if file.is_file():
            _read_file(file, listing)
    files = _requirement_files(folder, _files_in(folder))
    files |= dict.fromkeys(folder.glob("test*/requirements.txt"), "test")
    for file, variant in files.items():
        if variant not in _MAIN_VARIANTS:
            _read_file(file, inner := Listing(file))
            own = (entry for entry in inner.entries if entry.file == file)  # not what it includes
            listing.extras.setdefault(variant, []).extend(own)
    return listing.extras


def _files_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.is_file())


def _is_code(path: Path) -> bool:
    if path.suffix.lower() != ".py" or path.name.lower() == "setup.py":
        return path.suffix.lower() == ".ipynb"
    return not re.search(r"\binstall_requires\b", read_text(path))


def _read_python_version(path: Path, listing: Listing) -> None:
    if version := re.match(r"\s*(?:python-)?([23]\.\d+)", read_text(path), re.I):
        listing.recorded.append(python_entry(version[1], path))


def _read_file(path: Path, listing: Listing) -> None:
    listing.report.files.setdefault(path)
    _reader_for(path)(path, listing)


def _reader_for(path: Path) -> Reader:
    name = path.name.lower()
    if project_lock.recognises(name):
        return project_lock.read
    if name in _PYTHON_FILES:
        return _read_python_version
    if dockerfile.recognises(name):
        return dockerfile.read
    if path.suffix.lower() in _BY_SUFFIX:
        return _BY_SUFFIX[path.suffix.lower()]
    text = read_text(path)
    if name == "pipfile" or re.search(r"^\[packages\]", text, re.M):
        return pipfile.read
    if name.endswith(".toml"):
        return pyproject.read
    if re.search(r"^(dependencies|package):", text, re.M | re.I):
        return environment_yml.read
    return requirements_txt.read


def _read_folder(folder: Path, listing: Listing, skipped_locks: Collection[Path]) -> None:
    files = _files_in(folder)
    locks = [file for file in files if re.search(r"conda-lock\.ya?ml$", file.name.lower())]
    files = [file for file in files if file not in locks]
    locks = [lock for lock in locks if lock.resolve() not in skipped_locks]
    main = [file for file in files if file.name.lower() in (*PACKAGE_FILES, "pipfile")]
    others: list[Path] = []
    for file, variant in (_environments(files) | _requirement_files(folder, files)).items():
        is_main = variant in _MAIN_VARIANTS or _NVIDIA.fullmatch(variant)
        (main if is_main else others).append(file)
    if not (main or others or locks):
        below = sorted(file for file in folder.glob("[!.]*/requirements.txt") if file.is_file())
        below = [f for f in below if not is_listed(f.parent.name.lower(), "side-folders")]
        main = below if len(below) == 1 else []
    others += (rivals := _rivals_of_nvidias(main, listing))
    for file in main:
        if file not in rivals and file not in listing.report.files:
            _read_file(file, listing)
    _read_fallback([file for file in others if file not in listing.report.files], listing)
    if not listing.tensorflow:
        _read_fallback(locks, listing)
    elif len(locks) == 1:
        locked = read_path(locks[0]).entries
        listing.report.files.setdefault(locks[0])
        listing.recorded += [e for e in locked if e.name == "python" or is_tensorflow(e.name)]
    for file in files:
        if project_lock.recognises(file.name) or file.name.lower() in _PYTHON_FILES:
            _read_file(file, listing)
    _read_statements(folder, files, listing)


def _rivals_of_nvidias(files: list[Path], listing: Listing) -> list[Path]:
    """Files that name another TensorFlow than the one for NVIDIA's GPUs, pip's if it has two."""
    if len(files) < 2 or not any(_NVIDIA.search(file.name) for file in files):
        return []
    named = {}
    for file in files:
        _read_file(file, trial := Listing(file))
        named[file] = [as_series(entry) for entry in trial.tensorflow]
    taken = [file for file in files if named[file] and _NVIDIA.search(file.name)][-1:]
    rivals = [
        f for t in taken for f in files if f != t and not overlap(intersect(named[f] + named[t]))
    ]
    if rivals:
        listing.report.warn(
            "tensorflow-named-twice",
            f"{taken[0].name} is read, and not {some_of([f.name for f in rivals])}: they name "
            "different TensorFlows.",
            reading("To read another instead", rivals[0]),
        )
    return rivals


def _read_statements(folder: Path, files: list[Path], listing: Listing) -> None:
    """One Dockerfile, NVIDIA's if there are several, and then the README."""
    below = sorted(file for file in folder.glob("[Dd]ocker/*") if file.is_file())
    dockerfiles = [file for file in (*files, *below) if dockerfile.recognises(file.name)]
    if dockerfiles:
        _read_file(min(dockerfiles, key=lambda file: not _NVIDIA.search(file.name)), listing)
    for file in readmes_in(folder):
        with suppress(ProvisionError):
            readme.read(file, listing)


def _variant(pattern: re.Pattern[str], name: str) -> str | None:
    """`dev` for requirements-dev.txt or dev-requirements.txt; None for another kind of file."""
    match = pattern.fullmatch(name.lower())
    return "-".join(re.findall(r"[a-z0-9]+", f"{match[1]} {match[2]}")) if match else None


def _environments(files: list[Path]) -> dict[Path, str]:
    found = {file: _variant(_ENVIRONMENT, file.name) for file in files}
    return {
        file: variant
        for file, variant in found.items()
        # `env.yml` may also be a model's configuration.
        if variant is not None
        and (file.stem.lower() == "environment" or "dependencies" in read_text(file).lower())
    }


def _requirement_files(folder: Path, files: list[Path]) -> dict[Path, str]:
    found = {file: _variant(_REQUIREMENTS, file.name) for file in files}
    for file in sorted((folder / "requirements").glob("*.txt")):
        if file.is_file():
            found[file] = _variant(_REQUIREMENTS, file.name) or file.stem.lower()
    return {
        file: variant.removeprefix("requirements")
        for file, variant in found.items()
        if variant is not None and not (file.suffix == ".in" and file.with_suffix(".txt") in found)
    }


def _read_fallback(files: list[Path], listing: Listing) -> None:
    """Files for other purposes count only if the main ones don't name TensorFlow."""
    candidates, is_alone = [], len(files) == 1 and not listing.entries
    if not listing.tensorflow:
        for file in files:
            _read_file(file, trial := Listing(file))
            if is_alone or trial.tensorflow:
                candidates.append(file)
    candidates = _preferred(candidates)
    if len(candidates) > 1:
        raise ProvisionError(
            "project-files-disagree",
            f"{', '.join(file.name for file in candidates)} each describe an environment.",
            *(reading(f"For {file.name}", file) for file in candidates),
        )
    for file in candidates:
        _read_file(file, listing)
    for file in files:
        if file not in listing.report.files:
            reason = "it is a variant for another purpose; --from FILE reads it"
            listing.report.drop(file.name, reason, "not read")


def _preferred(files: list[Path]) -> list[Path]:
    """Of one file for each vendor, NVIDIA's, or else the CPU's, which names the same TensorFlow."""
    nvidia = [file for file in files if _NVIDIA.search(file.name)]
    # With one for each CUDA as well, the highest number sorts last.
    return nvidia[-1:] or [file for file in files if "cpu" in file.name.lower()] or files


def _choose_extras(listing: Listing) -> None:
    """Packages often keep TensorFlow in an extra, so that users can pick the CPU or GPU build."""
    for group in sorted(listing.extras, key=lambda name: (not _NVIDIA.search(name), len(name))):
        entries = listing.extras[group]
        subject = f"the optional group `{group}`"
        if any(is_tensorflow(entry.name) for entry in entries) and not listing.tensorflow:
            if group in ("all", "dev", "docs", "optional", "test", "tests"):
                implied = {e.name for e in entries if is_listed(e.name, "implies-tensorflow")}
                entries = [e for e in entries if is_tensorflow(e.name) or e.name in implied]
            listing.entries += entries
            action = f"took {', '.join(entry.written for entry in entries)}"
            listing.report.change(subject, action, "TensorFlow is named only there")
        elif entries:
            listing.report.drop(subject, "add what you need of it with --with", "left out")
