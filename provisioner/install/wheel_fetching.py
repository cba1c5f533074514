"""Downloading the lock's wheels into uv's cache."""

import os
import threading
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import NamedTuple

from provisioner.cache import large_wheels, pypi_packages
from provisioner.cache.conda_packages import CONNECTIONS
from provisioner.cache.pypi_packages import is_cached, record_cached
from provisioner.engines import uv_installing
from provisioner.engines.uv import Interpreter
from provisioner.engines.uv_failures import UvFailure
from provisioner.install.requirement_lines import as_offered, requirement_line
from provisioner.locking.model import HUGE_FILE, Package, PlatformLock
from provisioner.reporting import Reporter
from provisioner.system.cache import download_lock
from provisioner.system.processes import run_together


class Lanes(NamedTuple):
    """A limit on how many wheels download at once, which they pass largest first.

    Without one they would all end together, and nothing could be unpacked till then.
    """

    free: threading.Semaphore
    least_size: int  # in bytes; smaller wheels don't wait for a lane


USUAL_LANES = Lanes(threading.Semaphore(2), HUGE_FILE)
# How many such wheels are downloaded or unpacked at once: one for each core, and one that keeps the
# link busy. More would only wait, and fill memory until they are written to disk.
_IN_WORK_AT_ONCE = max(2, os.cpu_count() or 2) + 1


def fetch_large(
    package: Package,
    url: str,
    interpreter: Interpreter,
    reporter: Reporter,
    lanes: Lanes = USUAL_LANES,
) -> None:
    """Download a large wheel ourselves, and have uv unpack it into its cache.

    It may have to wait for one of the `lanes` before its download begins. If our download gets no
    byte, uv downloads it instead.
    """
    with download_lock(package.sha256):
        if is_cached(package):  # another command was faster
            return
        with lanes.free if package.size >= lanes.least_size else nullcontext():
            large_wheels.download(package, url, reporter)
        line = requirement_line(as_offered(package), Path())
        uv_installing.fill_cache([line], interpreter, large_wheels.index_of(package))
        record_cached([package])


def fetch(
    packages: list[Package],
    lock: PlatformLock,
    root: Path,
    reporter: Reporter,
    lanes: Lanes,
) -> None:
    """Download the wheels `packages` into uv's cache, which needs no Python to install into yet.

    We download the large ones ourselves, and uv the rest. `root` is the project's folder, and
    `lanes` limits how many of the largest are downloaded at once.
    """
    from provisioner.engines import http
    from provisioner.locking.pylock import files_of

    interpreter = Interpreter(lock.platform, lock.python, lock.glibc)
    files = files_of(packages, lock)
    large = large_wheels.addresses_of_large(packages, files)

    def fetch_small(small: list[Package]) -> None:
        """Have uv download these wheels into its cache, and record that it has them."""
        try:
            uv_installing.fill_cache([requirement_line(p, root) for p in small], interpreter)
        except UvFailure as failure:
            for package in small:  # to uv, a login page in a wheel's place is a damaged file
                if failure.mentions(package.name, package.version) and package.sha256 in files:
                    http.refuse_login_page(files[package.sha256][0])
            raise
        record_cached(small)

    lane_jobs = []
    large_jobs = []
    for package in sorted(packages, key=lambda each: each.size, reverse=True):
        if package.name not in large:
            continue
        job = partial(fetch_large, package, large[package.name], interpreter, reporter, lanes)
        if package.size >= lanes.least_size:
            lane_jobs.append(job)
        else:
            large_jobs.append(job)
    small = [package for package in packages if package.name not in large]

    # The largest start first, as one job with a limit of its own.
    jobs = [partial(run_together, lane_jobs, _IN_WORK_AT_ONCE)]
    if small:
        jobs.append(partial(fetch_small, small))
    jobs += large_jobs
    run_together(jobs, CONNECTIONS)


def fetch_again(packages: list[Package], lock: PlatformLock, reporter: Reporter) -> None:
    """Forget that `packages` are cached, and download the large wheels among them again.

    uv fetches the others when they are installed.
    """
    from provisioner.locking.pylock import files_of

    wheels = [package for package in packages if package.is_wheel]
    large = large_wheels.addresses_of_large(wheels, files_of(wheels, lock))
    for package in packages:
        if not package.sha256:
            continue
        with download_lock(package.sha256):
            pypi_packages.forget(package)
            if package.name in large:
                large_wheels.download(package, large[package.name], reporter)
