"""The versions of provision that are timed."""

import os
import shutil
import sys
from pathlib import Path

from provisioner.locking.lockfile import read_lock
from provisioner.locking.model import PlatformLock
from tests.support.cli import Folder
from tests.support.work import own_project
from tools.bench.measure import Usage, Variables, timed
from tools.bench.table import BASELINE_NAME

PROVISION = Path(sys.executable).with_name("provision")
ROUNDS = int(os.environ.get("BENCH_ROUNDS", 3))
WARM_ROUNDS = 4 * ROUNDS + 1
BASELINE = os.environ.get("BENCH_BASELINE")  # another version's `provision`
_AS_IT_COMES = dict.fromkeys(("PROVISION_COMPILE_BYTECODE", "PROVISION_NO_CUDA"))


def clear(*folders: Path) -> None:
    """Delete them and flush the disk, so that no tool pays for the one before it."""
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
    if sys.platform != "win32":
        os.sync()


class Contestant:
    """A provision with a project and a cache of its own."""

    def __init__(self, root: Path, program: Path, minor: str, variables: Variables) -> None:
        self.program, self.name = program, f"tf-{minor}"
        self.folder = Folder(
            root / "project", _AS_IT_COMES | {"PROVISION_CACHE_DIR": root / "cache", **variables}
        )
        self.lock_path = self.folder / f"{self.name}.conda-lock.yml"

    def run(self, *arguments: str, watch_memory: bool = False) -> Usage:
        folder, command = self.folder, [self.program, *arguments]
        return timed(list(map(str, command)), own_project(folder.path), folder.env, watch_memory)

    def locked(self) -> PlatformLock:
        return read_lock(self.lock_path).platforms["linux-64"]


def contestants(root: Path, minor: str) -> dict[str, Contestant]:
    programs = {"ours": PROVISION} | ({BASELINE_NAME: Path(BASELINE)} if BASELINE else {})
    return {key: Contestant(root / key, program, minor, {}) for key, program in programs.items()}
