"""Exact versions for an environment that has no lock, installed into a folder of their own."""

from functools import partial
from pathlib import Path

from provisioner.cache import large_wheels
from provisioner.cache.conda_packages import CONNECTIONS
from provisioner.catalog.releases import version_key
from provisioner.engines import uv_installing
from provisioner.engines.uv import Interpreter
from provisioner.engines.uv_resolving import pylock_entries
from provisioner.errors import tolerating
from provisioner.install.wheel_fetching import fetch_large
from provisioner.locking.pylock import files_in, package_from
from provisioner.python_env.distributions import installed_in, is_as_unpacked
from provisioner.reporting import Reporter
from provisioner.system.files import remove_tree
from provisioner.system.host import glibc_version
from provisioner.system.prefix import this_platform
from provisioner.system.processes import run_together


def stage_wheels(
    versions: dict[str, str],
    python: Path,
    python_version: str,
    prefix: Path,
    into: Path,
    reporter: Reporter,
    *,
    as_prefix: bool,
) -> None:
    """Install these `versions`, by name, into the folder `into`, without their dependencies.

    `python`, `python_version` and `prefix` are those of the environment that the packages are for.
    With `as_prefix` the folder is laid out like an environment, and otherwise like site-packages.
    If uv's cache turns out to be damaged, the packages are fetched again.
    """
    if not versions:
        return
    pins = [f"{name}=={version}" for name, version in versions.items()]
    stage = partial(
        uv_installing.stage, pins, python, prefix, into, as_prefix=as_prefix, say=reporter.say
    )
    indexes = _fetch_large(pins, python_version, reporter)

    # uv fails on a cache entry that has lost files, so if it fails, any of them may be damaged.
    damaged = list(versions)
    with tolerating("uv-failed", "network" if indexes else ""):
        stage(first_indexes=indexes)
        damaged = _damaged_in(into)
    if damaged:
        uv_installing.forget(damaged)
        remove_tree(into)
        stage()


def _damaged_in(staged: Path) -> list[str]:
    """Return the names of the packages in a staged folder whose files differ from their records."""
    folders = [staged, *staged.glob("[Ll]ib*/site-packages"), *staged.glob("lib*/*/site-packages")]
    installed = [each for folder in folders for each in installed_in(folder).values()]
    return [each.name for each in installed if not is_as_unpacked(each)]


def _fetch_large(pins: list[str], python_version: str, reporter: Reporter) -> list[str]:
    """Download the large wheels among `pins` into our cache, and return local indexes of them.

    uv is to search those indexes first. What can't be found here is left to uv.
    """
    # uv knows only some versions of the C library.
    glibc = "2.28" if version_key(glibc_version()) >= version_key("2.28") else "2.17"
    interpreter = Interpreter(this_platform(), python_version, glibc)
    with tolerating("unsolvable", "package-unavailable", "build-failed"):
        entries = [entry for entry in pylock_entries(pins, interpreter) if entry.get("wheels")]
        packages = [package_from(entry, Path.cwd()) for entry in entries]
        addresses = large_wheels.addresses_of_large(packages, files_in(entries))
        packages = [package for package in packages if package.name in addresses]

        jobs = [
            partial(fetch_large, package, addresses[package.name], interpreter, reporter)
            for package in packages
        ]
        run_together(jobs, CONNECTIONS)
        indexes = [large_wheels.index_of(package) for package in packages]
        return [index for index in indexes if index]
    return []
