"""Imports run one way, and each outside engine is known to one module."""

import ast
import graphlib

from tests.support.cli import REPOSITORY

PACKAGE = REPOSITORY / "provisioner"
# Each may import those before it. The top-level modules and `system` come with `catalog`.
LAYERS = [
    "catalog",
    "project",
    "planning",
    "python_env",
    "importers",
    "engines",
    "locking",
    "cuda",
    "environment",
    "cache",
    "install",
    "launch",
    "export",
    "failure",
    "doctor",
    "explain",
    "repair",
    "wsl",
    "convert",
    "workflow",
    "fix",
    "commands",
    "cli",
]
OWNERS = {
    "rattler": "engines/conda.py",
    "uv": "engines/uv.py",
    "conda_lock": "locking/lockfile.py",
    "yaml": "system/yamlfile.py",
    "tomlkit": "project/editing.py",
    "indexed_bzip2": "cache/archives.py",
    "h5py": "importers/formats/models/hdf5_child.py",
    "google": "importers/formats/models/messages.py",
    "rich": "cli/render/output.py",
    "shellingham": "system/shells.py",
    "nbclient": "launch/notebook_client.py",
    "jupyter_client": "launch/notebook_client.py",
}


def imports():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            file = path.relative_to(PACKAGE).as_posix()
            if isinstance(node, ast.Import):
                yield from ((file, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level:
                # These run under other names.
                assert file.startswith(("runtime/converting/", "runtime/recorder/"))
            elif isinstance(node, ast.ImportFrom):
                yield from ((file, [*node.module.split("."), alias.name]) for alias in node.names)


def rank(name):
    return LAYERS.index(name) if name in LAYERS else 0


def layer_of(module):
    """The rank of one of our modules, given as its dotted parts. The package itself is lowest."""
    return rank(module[1]) if len(module) > 1 else 0


def test_imports_run_one_way():
    upward = [
        (file, module)
        for file, module in imports()
        if module[0] == "provisioner" and file != "__main__.py"
        if file.startswith("runtime/") or layer_of(module) > rank(file.split("/")[0])
    ]
    assert upward == []


def test_no_import_cycle():
    graph = {}
    for file, module in imports():
        named = ("/".join(module[1:end]) + ".py" for end in (len(module), len(module) - 1))
        if module[0] == "provisioner":
            graph.setdefault(file, set()).update(n for n in named if (PACKAGE / n).is_file())
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 100


def test_each_engine_is_known_to_one_module():
    ours = [(file, module) for file, module in imports() if not file.startswith("runtime/")]

    assert {(m[0], file) for file, m in ours if m[0] in OWNERS} == set(OWNERS.items())


def test_what_runs_inside_environments_is_python_3_6():
    for path in (PACKAGE / "runtime").rglob("*.py"):
        assert ast.parse(path.read_bytes(), feature_version=(3, 6)).body
