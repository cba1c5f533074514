"""The Linux rows."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from uv import find_uv_bin

from provisioner.catalog import stacks
from provisioner.catalog.components import library_name
from provisioner.catalog.releases import releases
from tests.support import cli, verify
from tests.support.cli import Folder
from tests.support.packages import build_conda_package, index_channel
from tests.support.standins import SOURCES, build_driver
from tests.support.toolkits import LIBDEVICE, stand_in_toolkit
from tools.matrix.case import Case, Python

LINUX = "linux-64"
BOTH_SOURCES = ("2.4", "2.10", "2.13", "2.19")
OTHER_PATCHES = (("2.1.0", "3.6"), ("2.6.0", ""), ("2.16.1", ""))


def cases() -> Iterator[Case]:
    for minor, release in releases().items():
        if release.is_cpu_only:
            continue
        if stacks.needs_channel(release):
            yield Case(LINUX, minor, "conda", run_on_stand_ins, "stand-ins")
            if minor in ("1.5", "1.12"):
                yield Case(LINUX, minor, "system", run_on_stand_ins, "stand-ins")
            continue
        default, *others = stacks.sources(release)
        for source in (default, *(others if minor in BOTH_SOURCES else ())):
            yield Case(LINUX, minor, source, run)
        for patch, python in OTHER_PATCHES:
            if patch.startswith(f"{minor}."):
                yield Case(LINUX, patch, default, run, python=python)


def create(case: Case, path: Path, cache: Path, *options: str | Path) -> Python:
    driver = path.parent / "driver"
    build_driver(driver)
    folder = Folder(
        path, {"PROVISION_CACHE_DIR": cache, "LD_LIBRARY_PATH": driver, **verify.RTX_20}
    )
    folder.provision("create", *case.arguments, *options)
    return lambda *arguments: folder.python(*arguments, name=f"tf-{case.minor}")


def run(case: Case, path: Path, cache: Path) -> list[str]:
    python = create(case, path, cache)
    if releases()[case.minor].cuda_builds[LINUX].linked:
        complete_driver(path.parent / "driver", undefined_symbols(path))
    return list(verify.verify(python, case.minor, LINUX))


def run_on_stand_ins(case: Case, path: Path, cache: Path) -> list[str]:
    """No registry that the matrix may use has CUDA 9.0."""
    symbols = linked_symbols(case.minor, path.parent / "wheel", cache)
    toolkit, cudnn, libraries = linkable_toolkit(path.parent / "toolkit", case.minor, symbols)
    options: list[str | Path] = ["--cuda-dir", toolkit, "--cuda-dir", cudnn]
    if case.source == "conda":
        options = ["--channel", channel_of(path.parent / "channel", case.minor, libraries)]
    python = create(case, path, cache, *options)
    complete_driver(path.parent / "driver", symbols)
    verify.lists_gpu(python, case.minor)
    verify.toolkit_works(python, case.minor, LINUX)
    verify.dependencies_agree(python)
    return ["import", "libraries", "pip check"]


def linkable_toolkit(root: Path, minor: str, symbols: set[str]) -> tuple[Path, Path, list[Path]]:
    """Stand-ins that have these symbols: the two folders for --cuda-dir, and their libraries."""
    toolkit, cudnn = stand_in_toolkit(root, minor, LINUX)
    libraries = [*toolkit.glob("lib64/*"), *cudnn.glob("cuda/lib64/*")]
    for library in libraries:
        part = library_name(library.name)
        prefix = "(__)?cuda[A-Z]" if part == "cudart" else part
        # NVIDIA gives each symbol its library's SONAME as a version.
        build_stubs(library, prefix, symbols, 0, "-Wl,--default-symver")
    return toolkit, cudnn, libraries


def linked_symbols(minor: str, folder: Path, cache: Path) -> set[str]:
    """Through 1.13 TensorFlow links to NVIDIA's libraries, so stand-ins need every symbol."""
    wheel = f"tensorflow-gpu=={releases()[minor].patches[0].version}"
    command = [find_uv_bin(), "pip", "install", "--no-deps", wheel, "--target", folder]
    command += ["--python", sys.executable, "--python-version=3.6", "--cache-dir", cache / "uv"]
    cli.run(command, check=True)
    return undefined_symbols(folder)


def undefined_symbols(folder: Path) -> set[str]:
    names = ("libtensorflow_framework.so", "_pywrap_tensorflow_internal.so")
    binaries = [path for name in names for path in folder.rglob(name)]
    listing = cli.run(["nm", "-D", "--undefined-only", *binaries], check=True).stdout
    return set(re.findall(r" U (_*cu\w+)", listing))


def complete_driver(folder: Path, symbols: set[str]) -> None:
    """The functions that the stand-in driver lacks answer CUDA_ERROR_NOT_SUPPORTED."""
    build_stubs(folder / "libcuda.so.1", "cu[A-Z]", symbols, 801, SOURCES / "driver.c")


def build_stubs(
    library: Path, pattern: str, symbols: set[str], result: int, *options: str | Path
) -> None:
    stubs = [
        f"__attribute__((weak)) long {symbol}(void) {{ return {result}; }}"
        for symbol in symbols
        if re.match(pattern, symbol)
    ]
    command = ["gcc", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", "-o", library, *options]
    cli.run([*command, "-xc", "-"], input="\n".join(stubs), check=True)


def channel_of(channel: Path, minor: str, libraries: list[Path]) -> Path:
    files = {f"lib/{path.name}": path for path in libraries}
    cudnn = {name: files.pop(name) for name in list(files) if "cudnn" in name}
    build_conda_package(channel, "cudatoolkit", "9.0", files | {"lib/libdevice.10.bc": LIBDEVICE})
    version = f"{releases()[minor].cuda_builds[LINUX].cudnn}.5"
    build_conda_package(channel, "cudnn", version, cudnn, ["cudatoolkit 9.0.*"])
    index_channel(channel)
    return channel
