"""Which of a folder's files list packages, and for what purpose their names say that they do."""

import re
from pathlib import Path

from provisioner.system.files import read_text

PACKAGE_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
# In these two, the groups hold what stands before and after the usual name: the file's variant.
_REQUIREMENTS = re.compile(r"(.*?)(?:requirements?|reqs|spec-file|package-list)(.*)\.(?:txt|in)")
_ENVIRONMENT = re.compile(r"(.*?)(?:environment|(?<![a-z])env|conda)(.*)\.ya?ml")
_README = re.compile(r"readme(\.(md|rst|txt|markdown))?")
# The variants that are a project's main list, as in requirements-base.txt.
MAIN_VARIANTS = {"", "base", "common", "conda", "core", "env", "main", "pip", "prod"}
NVIDIA = re.compile(r"gpu|nvidia|cuda", re.I)


def files_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.is_file())


def is_package(folder: Path) -> bool:
    """Whether a folder has a setup.py that uses setuptools or distutils, or a `[build-system]`.

    A pyproject.toml without that table may hold nothing but tools' settings. A file is no package.
    """
    signs = {"setup.py": r"\b(setuptools|distutils)\b", "pyproject.toml": r"^\[build-system\]"}
    for name, sign in signs.items():
        file = folder / name
        if file.is_file() and re.search(sign, read_text(file), re.M):
            return True
    return False


def has_lists(folder: Path) -> bool:
    """Whether a folder has a file of a kind that lists packages, such as setup.py or a Pipfile.

    The file may list none. A Dockerfile or a README doesn't count.
    """
    files = files_in(folder)
    if any(file.name.lower() in (*PACKAGE_FILES, "pipfile") for file in files):
        return True
    return bool(environment_files(files) or requirement_files(folder, files))


def readmes_in(folder: Path) -> list[Path]:
    return [file for file in files_in(folder) if _README.fullmatch(file.name.lower())]


def environment_files(files: list[Path]) -> dict[Path, str]:
    """Return conda's environment files among `files`, each with its variant, such as `gpu`."""
    variants = {}
    for file in files:
        variant = _variant(_ENVIRONMENT, file.name)
        if variant is None:
            continue
        # `env.yml` may also be a model's configuration.
        if file.stem.lower() == "environment" or "dependencies" in read_text(file).lower():
            variants[file] = variant
    return variants


def requirement_files(folder: Path, files: list[Path]) -> dict[Path, str]:
    """Return pip's lists among `files` and in `requirements/`, each with its variant: `dev`."""
    candidates = {file: _variant(_REQUIREMENTS, file.name) for file in files}
    for file in sorted((folder / "requirements").glob("*.txt")):
        if file.is_file():
            candidates[file] = _variant(_REQUIREMENTS, file.name) or file.stem.lower()

    variants = {}
    for file, variant in candidates.items():
        # pip-compile makes the .txt from the .in, and then the .txt is the one to read.
        is_compiled = file.suffix == ".in" and file.with_suffix(".txt") in candidates
        if variant is not None and not is_compiled:
            variants[file] = variant.removeprefix("requirements")
    return variants


def _variant(pattern: re.Pattern[str], name: str) -> str | None:
    """Return the words around the usual name in a file's name, or None if `pattern` doesn't match.

    That is `dev` for requirements-dev.txt or dev-requirements.txt, and "" for requirements.txt.
    """
    match = pattern.fullmatch(name.lower())
    return "-".join(re.findall(r"[a-z0-9]+", f"{match[1]} {match[2]}")) if match else None
