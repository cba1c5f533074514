"""Keeping a long run from filling the disk: each TensorFlow adds gigabytes to the caches."""

import shutil

from tests.support.cli import COMMAND, run
from tests.support.work import work_folder

SPARE_BYTES = 20e9  # a test may install a few releases, each with its CUDA


def make_room(spare_bytes=SPARE_BYTES):
    """If less than that is free, drop from the work folder's caches what no environment uses."""
    work = work_folder()
    for cache in (work / "cache", work / "windows-cache"):
        if cache.exists() and shutil.disk_usage(work).free < spare_bytes:
            variables = {"PROVISION_CACHE_DIR": cache}
            run([*COMMAND, "cache", "prune"], cwd=work, env=variables, check=True)
