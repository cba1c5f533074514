"""The project's own modules, and those of them that have to be built or installed."""

import os
from functools import cache
from pathlib import Path

from provisioner.catalog.modules import distributions_of
from provisioner.failure.causes import likely_mistake, own_error
from provisioner.failure.failure import Failure
from provisioner.failure.typos import module_meant
from provisioner.fix.environment import Environment
from provisioner.importers.code.source_tree import SourceTree, find_sources
from provisioner.problems import Command, Fix, Problem

_BUILD_FILES = ("setup.py", "pyproject.toml")
_COMPILED = (".pyx", ".c", ".cc", ".cpp", ".cu", ".i")


@cache
def _tree(root: Path) -> SourceTree:
    return find_sources(root)


def is_in_project(top: str, environment: Environment) -> bool:
    is_named_so = top.lower().replace("_", "-") == environment.root.name.lower().replace("_", "-")
    return (
        top in _tree(environment.root).modules or is_named_so or bool(sources_of(top, environment))
    )


def folders_with(top: str, environment: Environment) -> list[Path]:
    return sorted(_tree(environment.root).modules.get(top, ()))


def sources_of(
    module: str, environment: Environment, suffixes: tuple[str, ...] = _COMPILED
) -> list[Path]:
    """The files from which a module of that name would be built."""
    stem = module.rpartition(".")[2].removesuffix("_pb2")
    folders = {environment.root, *(file.parent for file in _tree(environment.root).files)}
    names = (name + suffix for name in {stem, stem.strip("_")} for suffix in suffixes)
    return sorted(f / name for name in names for f in folders if (f / name).is_file())


def packages_to_build(module: str, environment: Environment) -> list[Path]:
    """The folder of the build script that would make the module, or put it where Python looks."""
    top = module.partition(".")[0]
    starts = [source.parent for source in sources_of(module, environment)]
    starts += folders_with(top, environment) if top == module else []
    if not starts and _is_named_by_script(module, environment):
        starts = [environment.root]
    for start in starts:
        for folder in (start, *start.parents):
            has_script = any((folder / name).is_file() for name in _BUILD_FILES)
            if has_script and folder.is_relative_to(environment.root):
                return [folder]
    return []


def package_above(module: str, failure: Failure, environment: Environment) -> Path | None:
    """The project's only package of that name, if it lies in a folder above the failing file, or
    in that folder's `src`. One that lies elsewhere may belong to another of its programs."""
    folders = folders_with(module, environment)
    if len(folders) != 1 or not failure.own_frames or not (folders[0] / module).is_dir():
        return None
    home = folders[0].parent if folders[0].name == "src" else folders[0]
    is_above = Path(os.path.abspath(failure.own_frames[-1].file)).is_relative_to(home)
    return folders[0] / module if is_above else None


def _is_named_by_script(module: str, environment: Environment) -> bool:
    script, word = environment.root / "setup.py", module.rpartition(".")[2].encode()
    text = script.read_bytes() if script.is_file() else b""
    return b"Extension" in text and (word + b'"' in text or word + b"'" in text)


def meant_module(top: str, environment: Environment) -> str:
    """The module, well known or of this project, that this one is a slip for."""
    own = (file.stem for file in environment.root.glob("*.py"))
    return module_meant(top, [*environment.installed, *own])


def lost_module(module: str, failure: Failure, environment: Environment) -> Problem | None:
    """For a module that would be one of the project's files, or that is misspelt."""
    top = module.partition(".")[0]
    if not module or distributions_of(module):
        return None
    if is_in_project(top, environment):
        return _not_importable(module, failure, environment)
    if not (mistake := likely_mistake(failure)) and (meant := meant_module(top, environment)):
        return own_error(failure, f"{top} looks misspelt.", f"Write {meant}.")
    return mistake


def _not_importable(module: str, failure: Failure, environment: Environment) -> Problem:
    def shown(path: Path) -> str:
        relative = path.relative_to(environment.root)
        return str(relative) if relative.parts else "the project's folder"

    if protos := sources_of(module, environment, (".proto",)):
        command = Command("run", ("protoc", "--python_out=.", shown(protos[0])))
        message = f"{module} is generated from {shown(protos[0])}, which hasn't been done."
        return own_error(failure, message, Fix("Generate it", command))
    if sources := sources_of(module, environment):
        message = f"{module} is the project's own extension, and isn't built."
        return own_error(failure, message, f"Build {shown(sources[0])} as its README says.")
    if "." not in module and (folders := folders_with(module, environment)):
        message = f"{module} is in {shown(folders[0])}, where Python doesn't look."
        return own_error(failure, message, "Put that folder on PYTHONPATH.")
    fix = "Check its spelling, and that you have all of the project's files and submodules."
    return own_error(failure, f"The project has no module {module}.", fix)
