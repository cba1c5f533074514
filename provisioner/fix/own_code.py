"""The project's own modules, and those of them that have to be built or installed."""

import os
from functools import cache
from pathlib import Path

from provisioner.catalog.modules import distributions_of
from provisioner.failure.causes import likely_mistake, own_error
from provisioner.failure.failure import Failure
from provisioner.failure.symptoms import missing_name_of
from provisioner.failure.typos import module_meant
from provisioner.fix.environment import Environment
from provisioner.fix.protos import find_ungenerated, fix_by_generating, protos_for
from provisioner.importers.code.source_tree import SourceTree, find_sources
from provisioner.problems import Problem

_BUILD_FILES = ("setup.py", "pyproject.toml")
_COMPILED_SUFFIXES = (".pyx", ".c", ".cc", ".cpp", ".cu", ".i")


@cache
def _source_tree(root: Path) -> SourceTree:
    """Return the source files of the project in `root`, which is walked only once."""
    return find_sources(root)


def is_in_project(module: str, environment: Environment) -> bool:
    """Whether a module, which may be dotted, seems to be the project's own.

    It does if the project has its .proto file. It also does if the project has its top-level module
    or the sources of that, or if the project's folder has that name.
    """
    tree = _source_tree(environment.root)
    top = module.partition(".")[0]
    if top in tree.modules or protos_for(module, tree):
        return True
    if top.lower().replace("_", "-") == environment.root.name.lower().replace("_", "-"):
        return True
    return bool(_sources_of(top, environment))


def _folders_with(top: str, environment: Environment) -> list[Path]:
    """Return the project's folders that hold a module or a package named `top`."""
    return sorted(_source_tree(environment.root).modules.get(top, ()))


def _sources_of(module: str, environment: Environment) -> list[Path]:
    """Return the project's files from which the module would be compiled as an extension.

    `_name` may come from `name.c`.
    """
    stem = module.rpartition(".")[2]
    names = [name + suffix for name in {stem, stem.strip("_")} for suffix in _COMPILED_SUFFIXES]
    folders = {environment.root, *(file.parent for file in _source_tree(environment.root).files)}
    candidates = (folder / name for name in names for folder in folders)
    return sorted(file for file in candidates if file.is_file())


def package_to_build(module: str, environment: Environment) -> Path | None:
    """Return the project's folder whose build script would make the module importable, or None.

    That is the nearest with a setup.py or pyproject.toml, at or above the module or its sources.
    Whether that script really compiles or installs the module isn't checked.
    """
    starts = [source.parent for source in _sources_of(module, environment)]
    if "." not in module:
        starts += _folders_with(module, environment)
    if not starts and _is_an_extension_in_setup_py(module, environment):
        starts = [environment.root]

    for start in starts:
        for folder in (start, *start.parents):
            has_script = any((folder / name).is_file() for name in _BUILD_FILES)
            if has_script and folder.is_relative_to(environment.root):
                return folder
    return None


def package_above(module: str, failure: Failure, environment: Environment) -> Path | None:
    """Return the folder of the project's only package named `module`, if the failing file is below.

    The package must lie in a folder above that file, or in such a folder's `src`. One that lies
    elsewhere may belong to another of the project's programs.
    """
    folders = _folders_with(module, environment)
    if len(folders) != 1 or not failure.own_frames:
        return None
    parent = folders[0]
    if not (parent / module).is_dir():
        return None

    home = parent.parent if parent.name == "src" else parent
    failing_file = Path(os.path.abspath(failure.own_frames[-1].file))
    return parent / module if failing_file.is_relative_to(home) else None


def _is_an_extension_in_setup_py(module: str, environment: Environment) -> bool:
    """Whether the project's setup.py builds extensions, and has a string that ends in this name."""
    script = environment.root / "setup.py"
    if not script.is_file():
        return False
    text = script.read_bytes()
    name = module.rpartition(".")[2].encode()
    return b"Extension" in text and (name + b'"' in text or name + b"'" in text)


def intended_module(top: str, environment: Environment) -> str:
    """Return the well-known, installed or project's module for which `top` is a typo, or ""."""
    own = (file.stem for file in environment.root.glob("*.py"))
    return module_meant(top, [*environment.installed, *own])


def own_module_problem(module: str, failure: Failure, environment: Environment) -> Problem | None:
    """Return why a module that failed to import is the program's own fault, or None if it isn't.

    It may be one of the project's files, or be misspelt. `module` is "" if none is missing. A
    module that our table knows a package for is never the program's fault.
    """
    # `from api import box_pb2` lacks no module, but a name.
    imported = module or (missing_name_of(failure) if failure.kind == "ImportError" else "")
    if not imported or distributions_of(imported):
        return None
    if problem := _not_generated(imported, failure, environment):
        return problem
    if not module:
        return None

    top = module.partition(".")[0]
    if is_in_project(module, environment):
        return _not_importable(module, failure, environment)
    if mistake := likely_mistake(failure):
        return mistake
    if intended := intended_module(top, environment):
        return own_error(failure, f"{top} looks misspelt.", f"Write {intended}.")
    return None


def _shown(path: Path, environment: Environment) -> str:
    """Return a path inside the project, as a message spells it."""
    relative = path.relative_to(environment.root)
    return str(relative) if relative.parts else "the project's folder"


def _not_generated(module: str, failure: Failure, environment: Environment) -> Problem | None:
    """Return the problem if the import failed because protoc hasn't been run, or else None."""
    root = environment.root
    missing = find_ungenerated(module, _source_tree(root), root, _first_on_path(failure, root))
    if not missing:
        return None
    proto = _shown(missing.proto, environment)
    message = f"{module} is generated from {proto}, which hasn't been done."
    return own_error(failure, message, fix_by_generating(missing))


def _first_on_path(failure: Failure, root: Path) -> Path:
    """Return the folder of the project `root` in which the failing Python looked for modules first.

    That is the current one under `python -m`, and otherwise that of the script.
    """
    if any(frame.function == "_run_module_as_main" for frame in failure.frames):
        folders = [Path.cwd()]
    else:
        folders = [Path(os.path.abspath(frame.file)).parent for frame in failure.own_frames]
    return next((folder for folder in folders if folder.is_relative_to(root)), root)


def _not_importable(module: str, failure: Failure, environment: Environment) -> Problem:
    """Return the problem that says why one of the project's own modules can't be imported."""
    if sources := _sources_of(module, environment):
        message = f"{module} is the project's own extension, and isn't built."
        return own_error(
            failure, message, f"Build {_shown(sources[0], environment)} as its README says."
        )

    folders = _folders_with(module, environment)
    if folders and "." not in module:
        message = f"{module} is in {_shown(folders[0], environment)}, where Python doesn't look."
        return own_error(failure, message, "Put that folder on PYTHONPATH.")

    fix = "Check its spelling, and that you have all of the project's files and submodules."
    return own_error(failure, f"The project has no module {module}.", fix)
