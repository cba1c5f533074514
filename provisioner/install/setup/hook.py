"""Placing the hook, its settings, and the files that it points TensorFlow at."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from provisioner.catalog.compat import Compat, compat_for
from provisioner.catalog.releases import Release
from provisioner.cuda.binaries import forwarding_library
from provisioner.cuda.toolkit import Toolkit
from provisioner.planning.gpu_guard import GpuGuard
from provisioner.system.files import link_or_copy, remove_tree, write_atomic
from provisioner.system.host import RUNTIME_DIR
from provisioner.system.prefix import COMPILER_FOLDER, OWN_FOLDER
from provisioner.system.processes import run_child
from provisioner.system.quoting import quoted

MODULE = "_provision_hook"
_COMPAT_MODULE = "_provision_compat"
_GUARD_MODULES = {"_provision_gpu_guard.py": "gpu_guard.py", "_provision_driver.py": "driver.py"}
_VERSION = "version=2"
_CXX_RUNTIME = "lib/libstdc++.so.6"
_MSVC_RUNTIME = ("vcruntime140_1.dll", "msvcp140.dll")  # the second needs the first
_MARK = "# Written by provision."
_PTH = f"import {MODULE}; {MODULE}.install()\n"
_SITECUSTOMIZE = f"""\
{_MARK} A sitecustomize on PYTHONPATH hides this one, so a .pth file does the same.
import {MODULE}

{MODULE}.install()
{MODULE}.run_next_sitecustomize(__file__)
"""
# Printed by the user's program, where nothing of ours runs that could spell a fix.
_NOT_IN_CONTRIB = (
    "isn't among the parts of tf.contrib that --compat v1 serves. All of it is in 1.15: add "
    "--build nvidia (RTX 30 or 40 on Linux), --build directml (Windows) or --source none (the "
    "CPU) to: provision create --tf 1.15 --from ."
)
# Asking for a module's code caches its bytecode, in less time than py_compile takes to import.
_COMPILE = """\
import sys
from importlib.machinery import SourceFileLoader
for name in sys.argv[2:]:
    SourceFileLoader(name, sys.argv[1] + "/" + name + ".py").get_code(name)
"""


def place_hook(
    python: Path,
    prefix: Path,
    site_packages: Path,
    toolkit: Toolkit,
    *,
    isolate: bool,
    release: Release | None = None,
    compat: str = "",
    own_packages: Sequence[str] = (),
    has_compiler: bool = False,
    guard: GpuGuard | None = None,
    idle_gpu_way: Sequence[str] = (),
    others: Mapping[str, Sequence[Path]] | None = None,
    msvc_folder: Path | None = None,
) -> list[Path]:
    """Returns the files that must stay for it to work. `isolate` hides the user's site-packages.

    `own_packages` are the installed modules that `compat` takes for the project's code.
    `idle_gpu_way` is the command to print where a GPU is found that this environment can't use.
    `others` gives the libraries of modules other than TensorFlow, dependencies first.
    `msvc_folder` may hold a Visual C++ runtime, which is then loaded before any other.
    """
    theirs = [(module, path) for module, paths in (others or {}).items() for path in paths]
    cuda = prefix / OWN_FOLDER / "cuda"
    remove_tree(cuda)
    libraries = [_under_name(name, path, cuda) for name, path in toolkit.libraries.items()]
    # XLA wants both in one folder with the toolkit's layout, which no package has.
    tools = [
        _linked(source, cuda / folder / source.name)
        for source, folder in ((toolkit.ptxas, "bin"), (toolkit.libdevice, "nvvm/libdevice"))
        if source
    ]
    folders = [cuda / "bin"] if toolkit.ptxas else []
    folders += [prefix / COMPILER_FOLDER / "bin"] if has_compiler else []
    if os.name == "nt":
        folders += [path.parent for path in libraries]
        folders += [path.parent for _, path in theirs]
        folders += [folder for folder in [prefix / "Library" / "bin"] if folder.is_dir()]
    entries = [("path", folder) for folder in dict.fromkeys(folders)]
    entries += [("xla", cuda)] if tools else []
    entries += [("cuda-home", prefix / COMPILER_FOLDER)] if has_compiler else []
    entries += [("library", path) for path in libraries]
    entries += [(f"library-{module}", path) for module, path in theirs]
    runtime = [msvc_folder / name for name in _MSVC_RUNTIME] if msvc_folder else []
    entries += [("msvc-runtime", path) for path in runtime if path.exists()]
    # Someone else's environment may hold one that is older than the system's.
    if isolate and sys.platform == "linux":
        entries.append(("cxx-runtime", prefix / _CXX_RUNTIME))
    if guard or idle_gpu_way:
        entries.append(("guard-python", python))
    settings = [_VERSION, f"prefix={os.path.relpath(prefix, site_packages)}"]
    settings += ["isolate="] if isolate else []
    settings += [f"{key}={_relative(path, prefix)}" for key, path in entries]
    settings += [f"program={module}" for module in others or ()]
    if release and toolkit.libraries and not toolkit.ptxas:
        settings += [f"xla-flag={flag}" for flag in release.xla_flags_without_ptxas]
    layer = release and compat_for(compat, release.minor)
    if layer:
        settings += [f"variable={line}" for line in layer.variables]
        settings += [f"compat={name}" for name in layer.sources if "." not in name]
        settings += [f"compat-package={name}" for name in own_packages]
    if guard:
        settings.append(f"guard-build={guard.build}")
        settings += [f"guard-ops={value}" for value in guard.ops or ()]
        for capability, command in guard.ways.items():
            settings.append(f"guard-way={capability} {' '.join(map(quoted, command))}")
    if idle_gpu_way:
        settings.append(f"idle-gpu-way={' '.join(map(quoted, idle_gpu_way))}")
    for stale in _optional_paths(site_packages):
        stale.unlink(missing_ok=True)
    files = {
        f"{MODULE}.py": (RUNTIME_DIR / "hook.py").read_text(encoding="utf-8"),
        f"{MODULE}.cfg": "\n".join(settings) + "\n",
        f"{MODULE}.pth": _PTH,
        **(_compat_files(layer) if layer and layer.sources else {}),
    }
    if guard or idle_gpu_way:
        for name, source in _GUARD_MODULES.items():
            files[name] = (RUNTIME_DIR / source).read_text(encoding="utf-8")
    if not _has_foreign_sitecustomize(site_packages):
        files["sitecustomize.py"] = _SITECUSTOMIZE
    for name, text in files.items():
        write_atomic(site_packages / name, text)
    # Compiled now: where Python may not write bytecode, it would compile at every start.
    modules = [name.removesuffix(".py") for name in files if name.endswith(".py")]
    run_child([python, "-I", "-S", "-c", _COMPILE, site_packages, *modules], timeout=120)
    ours = [site_packages / name for name in files if name != "sitecustomize.py"]
    return libraries + tools + ours


def _compat_files(layer: Compat) -> dict[str, str]:
    table = {
        "sources": layer.sources,
        "aliases": layer.aliases,
        "calls": layer.calls,
        "absent": {"tensorflow.contrib": _NOT_IN_CONTRIB},
    }
    return {
        f"{_COMPAT_MODULE}.py": (RUNTIME_DIR / "compat.py").read_text(encoding="utf-8"),
        f"{_COMPAT_MODULE}.json": json.dumps(table, indent=1),
    }


def _optional_paths(site_packages: Path) -> list[Path]:
    names = (f"{_COMPAT_MODULE}.py", f"{_COMPAT_MODULE}.json", *_GUARD_MODULES)
    return [site_packages / name for name in names]


def hook_paths(prefix: Path, site_packages: Path) -> list[Path]:
    """All that `place_hook` may write or replace, bytecode aside."""
    names = [f"{MODULE}.{kind}" for kind in ("pth", "py", "cfg")]
    names += [] if _has_foreign_sitecustomize(site_packages) else ["sitecustomize.py"]
    files = [site_packages / name for name in names] + _optional_paths(site_packages)
    return [*files, prefix / OWN_FOLDER / "cuda"]


def has_older_hook(site_packages: Path) -> bool:
    """Whether it has a hook whose settings lack what this provision writes."""
    settings = site_packages / f"{MODULE}.cfg"
    return settings.is_file() and not settings.read_bytes().startswith(f"{_VERSION}\n".encode())


def _has_foreign_sitecustomize(site_packages: Path) -> bool:
    path = site_packages / "sitecustomize.py"
    foreign_file = path.exists() and not path.read_bytes().startswith(_MARK.encode())
    return foreign_file or (site_packages / "sitecustomize").is_dir()


def _under_name(name: str, path: Path, cuda: Path) -> Path:
    if path.name == name:
        return path
    if os.name == "nt":
        return _linked(path, cuda / "bin" / name)
    write_atomic(cuda / "lib" / name, forwarding_library(name, _soname(path)))
    return cuda / "lib" / name


def _soname(path: Path) -> str:
    """NVIDIA's SONAME is the shortest versioned name that the file goes by."""
    stem = path.name.partition(".so")[0]
    names = [other.name for other in path.parent.glob(f"{stem}.so.*") if other.samefile(path)]
    return min(names, key=len, default=path.name)


def _linked(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    link_or_copy(source.resolve(), target)
    return target


def _relative(path: Path, prefix: Path) -> Path:
    return path.relative_to(prefix) if path.is_relative_to(prefix) else path
