"""Having uv install and build packages. Requirements are lines in pip's format."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from provisioner.catalog.releases import version_key
from provisioner.engines.uv import COPYING, Interpreter, options_for, uv
from provisioner.errors import tolerating
from provisioner.python_env.distributions import installed_in
from provisioner.system.cache import scratch_folder
from provisioner.system.folders import may_link_into

_LARGEST_POINTER = 10_000  # bytes
_READS_EXTRA_CONFIG = (65, 3)  # the first setuptools that does
_INSTALL = ("pip", "install", "-r", "-")


class CleanBuild(NamedTuple):
    options: list[str]
    variables: dict[str, str]


@contextmanager
def clean_build(site_packages: Path | None) -> Iterator[CleanBuild]:
    """What makes setuptools build one folder's package in a new place of its own.

    In its usual one, the folder's `build`, it keeps files that were deleted or that look newer,
    and puts them into the next wheel. `site_packages` has the setuptools that builds, if known.
    """
    with scratch_folder() as scratch:
        base, settings = scratch / "build", scratch / "setup.cfg"
        settings.write_text(f"[build]\nbuild_base = {str(base).replace('%', '%%')}\n", "utf-8")
        tool = installed_in(site_packages).get("setuptools") if site_packages else None
        is_old = tool and version_key(tool.version) < _READS_EXTRA_CONFIG
        words = ["build", f"--build-base={base}"] if is_old else []
        options = [f"--config-setting=--global-option={word}" for word in words]
        yield CleanBuild(options, {"DIST_EXTRA_CONFIG": str(settings)})


def install(
    lines: Sequence[str],
    python: Path,
    *,
    asking: Path | None = None,
    only_from: Sequence[str] = (),
    first_indexes: Sequence[str] = (),
    fetch_build_tools: bool = False,
    rebuild: Sequence[str] = (),
    build: CleanBuild | None = None,
    afresh: bool = False,
    offline: bool = False,
) -> None:
    """Exactly these. `only_from` holds the URLs of folders that take the index's place.

    uv would take its earlier build of a folder, unless the package is among `rebuild`.
    """
    options = ["--no-deps", f"--python={asking or python}"]  # a program that answers for it
    options += [f"--find-links={url}" for url in only_from]
    options += ["--no-index"] if only_from else []
    options += ["--require-hashes"] if all("--hash=" in line for line in lines) else []
    options += [] if fetch_build_tools else ["--no-build-isolation"]
    options += ["--refresh", "--reinstall"] if afresh else []
    options += [] if may_link_into(python.parent) else [COPYING]
    options += [f"--reinstall-package={name}" for name in rebuild]
    options += build.options if build else []
    uv(
        *_INSTALL,
        *options,
        lines=lines,
        first_indexes=first_indexes,
        offline=offline,
        variables=build.variables if build else None,
    )


def fill_cache(lines: Sequence[str], interpreter: Interpreter, index: str = "") -> None:
    """uv has no command for this. It checks each hash that a line gives."""
    with scratch_folder() as scratch:
        unpack(lines, interpreter, scratch, index=index)


def unpack(
    lines: Sequence[str],
    interpreter: Interpreter,
    into: Path,
    *,
    wheels_only: bool = False,
    index: str = "",
) -> None:
    options = ["--no-deps", f"--target={into}", *options_for(interpreter)]
    options += ["--only-binary=:all:"] if wheels_only else []
    uv(*_INSTALL, *options, lines=lines, first_indexes=[index] if index else [])


def install_into(lines: Sequence[str], python: Path, into: Path, *, offline: bool = False) -> None:
    """For that Python, which isn't changed. A source is built with its own tools if it can be."""
    command = (*_INSTALL, "--no-deps", f"--python={python}", f"--target={into}")
    with tolerating("build-failed"):
        uv(*command, "--no-build-isolation", lines=lines, offline=offline)
        return
    uv(*command, lines=lines, offline=offline)


def stage(
    pins: Sequence[str],
    python: Path,
    prefix: Path,
    into: Path,
    *,
    as_prefix: bool,
    say: Callable[[str], None],
    first_indexes: Sequence[str] = (),
) -> None:
    """Install for the environment at `prefix`, but into a folder of their own."""

    def watch(line: str) -> None:
        if line.startswith("Downloading "):
            say(f"  d{line[1:]}")

    where = f"--prefix={into}" if as_prefix else f"--target={into}"
    with _leaving_no_lock(prefix), _leaving_no_lock(into):
        command: tuple[str, ...] = (*_INSTALL, "--no-deps", f"--python={python}", where)
        command += () if may_link_into(into) else (COPYING,)
        uv(*command, lines=pins, first_indexes=first_indexes, on_line=watch)


def planned_changes(
    names: Sequence[str], bounds: Sequence[str], python: Path, prefix: Path
) -> dict[str, str]:
    """The versions that installing `names` would bring. What is installed stays if it can."""
    with scratch_folder() as scratch, _leaving_no_lock(prefix):
        (scratch / "bounds.txt").write_text("\n".join(bounds), "utf-8")
        command = [*_INSTALL, f"--python={python}", "--dry-run", "--output-format=json"]
        command.append(f"--constraints={(scratch / 'bounds.txt').as_uri()}")
        answer = ""
        with tolerating("unsolvable"):  # an older wheel is better than compiling
            answer = uv(*command, "--only-binary=:all:", lines=names)
        answer = answer or uv(*command, lines=names)
    changes = json.loads(answer)["changes"]
    return {each["name"]: each["version"] for each in changes if each["action"] == "installed"}


@contextmanager
def _leaving_no_lock(folder: Path) -> Iterator[None]:
    """uv leaves its lock file in an environment that it only looked at."""
    was_there = (folder / ".lock").exists()
    try:
        yield
    finally:
        if not was_there:
            with suppress(OSError):
                (folder / ".lock").unlink()


def build_wheel(
    source: Path, output: Path, python: Path, build: CleanBuild, *, fetch_build_tools: bool
) -> None:
    options = ["--wheel", "--no-sources", f"--out-dir={output}", f"--python={python}"]
    options += [] if fetch_build_tools else ["--no-build-isolation"]
    uv("build", *options, *build.options, source, variables=build.variables)


def forget(names: Sequence[str]) -> None:
    """Drop these packages from uv's cache."""
    uv("cache", "clean", "--force", *names)


def unpacked_wheels(cache: Path) -> list[Path]:
    """A folder for each. uv's own commands can drop only all versions of a package."""
    return [folder for folder in cache.glob("uv/archive-v*/*") if folder.is_dir()]


def pointers_to(wheels: list[Path], cache: Path) -> Iterator[Path]:
    """The links and notes by which uv finds those folders. It fails on one that leads nowhere."""
    names = {os.fsencode(folder.name) for folder in wheels}
    if names:
        for top in (*cache.glob("uv/wheels-v*"), *cache.glob("uv/sdists-v*")):
            for parent, folders, files in os.walk(top):
                folders[:] = [name for name in folders if name != "src"]
                for path in (Path(parent, name) for name in (*folders, *files)):
                    if path.is_symlink():
                        target = os.fsencode(os.readlink(path))
                    elif path.is_file() and path.stat().st_size < _LARGEST_POINTER:
                        target = path.read_bytes()
                    else:
                        continue
                    if any(name in target for name in names):
                        yield path


def leftovers_in(cache: Path) -> list[Path]:
    """What uv was unpacking or building when it was stopped."""
    return [*cache.glob("uv/.tmp*"), *cache.glob("uv/builds-v*/*")]
