"""Getting the packages that are to be installed into the cache."""

import errno
import shutil
import threading
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from provisioner.cache import conda_packages, pypi_packages
from provisioner.catalog.components import licences
from provisioner.engines.settings import OFFLINE_FIX
from provisioner.errors import ProvisionError
from provisioner.install import wheel_fetching
from provisioner.locking.model import Package, PlatformLock
from provisioner.problems import Command, Fix, Manual
from provisioner.reporting import Reporter, plural, size_text, some_of
from provisioner.system.cache import cache_dir, cache_part
from provisioner.system.folders import may_link_into
from provisioner.system.processes import in_background, run_together

# NVIDIA's libraries and TensorFlow unpack to a little over twice their download.
UNPACKED_PER_DOWNLOADED = 2.4
_BZIP2_SLOWNESS = 10  # how many times as long a `.tar.bz2` takes to unpack as a `.conda`


def missing_from_cache(conda: list[Package], pip: list[Package]) -> list[Package]:
    """Return those of the `conda` packages, and of the wheels among `pip`, that aren't cached."""
    missing = [package for package in conda if not conda_packages.is_cached(package)]
    return missing + [p for p in pip if p.is_wheel and not pypi_packages.is_cached(p)]


def require_space(prefix: Path, downloads: list[Package], installs: list[Package]) -> None:
    """Raise unless there is room to put `downloads` into the cache, and `installs` into `prefix`.

    The installs take room only where they have to be copies, and not hard links into the cache. It
    is an estimate, in which a package of unknown size counts as nothing.
    """
    cache = cache_part("pkgs")
    target = next(folder for folder in (prefix, *prefix.parents) if folder.exists())
    makes_copies = target.stat().st_dev != cache.stat().st_dev or not may_link_into(target)

    archives = sum(package.size for package in downloads if package.manager == "conda")
    needed = archives + _unpacked_size(downloads)
    require_free(cache, needed, "set PROVISION_CACHE_DIR to a folder on another disk")
    if makes_copies:
        needed = _unpacked_size(installs)
        require_free(target, needed, "set PROVISION_ENVS_DIR to a folder on another disk")


def require_free(folder: Path, needed: float, otherwise: str) -> None:
    """Raise unless the disk of `folder` has `needed` bytes free.

    `otherwise` is the advice that follows "Free some space, or".
    """
    free = shutil.disk_usage(folder).free
    if free < needed:
        message = f"About {size_text(needed)} is needed in {folder}, and {size_text(free)} is free."
        raise ProvisionError("disk-full", message, f"Free some space, or {otherwise}.")


def _unpacked_size(packages: list[Package]) -> float:
    """Estimate how many bytes these packages take once they are unpacked."""
    return UNPACKED_PER_DOWNLOADED * sum(package.size for package in packages)


def fetch_cuda_last(
    missing: list[Package],
    cuda: Collection[str],
    lock: PlatformLock,
    root: Path,
    reporter: Reporter,
) -> Callable[[], None]:
    """Download `missing`, and return as soon as all but the packages named in `cuda` are there.

    Those go on in the background, and the function that is returned waits for them. `root` is the
    project's folder.
    """
    nvidias = [package for package in missing if package.name in cuda]
    others = [package for package in missing if package.name not in cuda]
    # One wheel of NVIDIA's at a time keeps the link busy, and leaves TensorFlow half of it. All of
    # them wait their turn, so that the last to arrive are small, and soon unpacked.
    lanes = wheel_fetching.Lanes(threading.Semaphore(1), least_size=0)
    finish = in_background(
        partial(fetch_all, nvidias, lock, root, reporter, offline=False, lanes=lanes)
    )
    fetch_all(others, lock, root, reporter, offline=False)
    lanes.free.release()  # the link is all theirs now, so allow a second
    return finish


def fetch_all(
    missing: list[Package],
    lock: PlatformLock,
    root: Path,
    reporter: Reporter,
    *,
    offline: bool,
    lanes: wheel_fetching.Lanes = wheel_fetching.USUAL_LANES,
) -> None:
    """Download `missing` into the cache, after naming any licences that come with them.

    `root` is the project's folder. `lanes` limits how many large wheels download at once. If
    `offline`, only local channels are read, and any other missing conda package is an error. Wheels
    are then left to the install.
    """
    for licence in licences(package.name for package in missing):
        reporter.say(licence)
    conda = [package for package in missing if package.manager == "conda"]
    pip = [package for package in missing if package.manager == "pip"]
    if offline:
        _require_local_channels(conda)

    # Offline, wheels are left to the install: uv may have one that we never fetched.
    if pip and not offline:
        fetch_wheels = partial(wheel_fetching.fetch, pip, lock, root, reporter, lanes)
        fetch_conda(conda, reporter, fetch_wheels)
    else:
        fetch_conda(conda, reporter)


def _require_local_channels(missing: list[Package]) -> None:
    """Raise the `offline` error if any of the `missing` conda packages needs the network."""
    absent = [package.name for package in missing if not package.url.startswith("file:")]
    if absent:
        raise ProvisionError(
            "offline",
            f"The cache lacks {plural(len(absent), 'package')} of the lock: {some_of(absent)}.",
            OFFLINE_FIX,
            Fix(
                "Or give --bundle what this writes on a machine with the network",
                Manual(then=Command("export", ("bundle",))),
            ),
        )


def fetch_conda(packages: list[Package], reporter: Reporter, *beside: Callable[[], None]) -> None:
    """Download conda packages into the cache, several at once, and run the jobs in `beside` too.

    The package that is slowest to unpack starts first, then the jobs in `beside`, then the rest.
    """
    ordered = sorted(packages, key=_unpacking_cost, reverse=True)
    jobs = [partial(conda_packages.fetch, package, reporter) for package in ordered]
    slowest, others = jobs[:1], jobs[1:]
    try:
        run_together([*slowest, *beside, *others], conda_packages.CONNECTIONS)
    except (OSError, ProvisionError) as error:
        cause = error.errno if isinstance(error, OSError) else error.code
        if cause not in (errno.ENOSPC, errno.EDQUOT, "disk-full"):
            raise
        raise ProvisionError(
            "disk-full",
            f"The disk that holds the cache, {cache_dir()}, filled up. The downloads are kept.",
            "Free some space and run the command again, or set PROVISION_CACHE_DIR to a folder "
            "on another disk.",
        ) from error


def _unpacking_cost(package: Package) -> int:
    """Return a number that grows with the time that a conda package takes to unpack."""
    if package.url.endswith(".bz2"):
        return package.size * _BZIP2_SLOWNESS
    return package.size


def link_from_cache(packages: list[Package], folder: Path) -> None:
    """Link conda packages from the cache into a new `folder`, which is no environment of ours."""
    from provisioner.engines import conda

    linkable = []
    for package in packages:
        index = conda_packages.folder_of(package) / "info/index.json"
        linkable.append(conda.Linkable(index, package.url, package.sha256, package.md5, depends=[]))
    conda.link(linkable, folder, cache_part("pkgs"), relink=set(), leave=set())
