"""The modules that protoc has yet to generate from a project's .proto files, and how it would."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from provisioner.importers.code.source_tree import SourceTree
from provisioner.problems import Command, Fix, Manual
from provisioner.system.paths import dotted_path

_GENERATED = re.compile(r"(\w+)_pb2(?:_grpc)?")


class Ungenerated(NamedTuple):
    """A module that is missing because its .proto file hasn't been compiled."""

    module: str  # with any dots
    proto: Path
    folder: Path  # where Python looks for the module's file


def protos_for(module: str, tree: SourceTree) -> list[Path]:
    """Return the project's .proto files of which protoc would make a module with this last name."""
    generated = _GENERATED.fullmatch(module.rpartition(".")[2])
    if not generated:
        return []
    return [proto for proto in tree.protos if proto.stem.replace("-", "_") == generated[1]]


def find_ungenerated(
    module: str, tree: SourceTree, root: Path, first_on_path: Path
) -> Ungenerated | None:
    """Return the module with its .proto file, or None if it has none or has been generated.

    `root` is the project's folder, and `first_on_path` the one in which Python looks first. Of
    several .proto files, one that lies where the module belongs is taken.
    """
    protos = protos_for(module, tree)
    *packages, name = module.split(".")
    if not protos or (not packages and name in tree.modules):
        return None

    folder = first_on_path
    if packages:
        starts = [first_on_path, root, *sorted(tree.modules.get(packages[0], ()))]
        candidates = (start.joinpath(*packages) for start in starts)
        folder = next(filter(os.path.isdir, candidates), first_on_path.joinpath(*packages))
    if not folder.is_dir() or (folder / f"{name}.py").exists():
        return None
    proto = next((each for each in protos if each.parent == folder), protos[0])
    return Ungenerated(module, proto, folder)


def fix_by_generating(missing: Ungenerated) -> Fix:
    """Return the fix whose command, typed in the current folder, generates the module."""
    start, output = missing.proto.parent, missing.folder
    if start == output:
        # Imports between .proto files are taken to start above the top package, as Python's do.
        start = output = missing.proto.parents[missing.module.count(".")]

    to_start = dotted_path(start, Path.cwd())
    to_output = dotted_path(output, Path.cwd())
    options = (f"--proto_path={to_start}", f"--python_out={to_output}")
    # protoc compares paths as text, so the file's has to start with --proto_path.
    file = f"{to_start}/{missing.proto.relative_to(start).as_posix()}"
    if not missing.module.endswith("_grpc"):
        return Fix("Generate it", Command("run", ("protoc", *options, file)))

    words = ("python", "-m", "grpc_tools.protoc", *options, f"--grpc_python_out={to_output}", file)
    summary = "Add the package grpcio-tools, if the environment lacks it, and generate it"
    return Fix(summary, Manual(then=Command("run", words)))
