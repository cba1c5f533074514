"""Timing commands, and what they use."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tests.support.cli import environment

Command = Sequence[str | Path]
Variables = Mapping[str, object]


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float  # of the largest process, but for those that load TensorFlow or CUDA


def timed(
    command: Command, cwd: Path, env: Variables | None = None, watch_memory: bool = False
) -> Usage:
    peak, cpu = 0.0, _childrens_cpu()
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=environment(env), stdout=log, stderr=log
        )
        while watch_memory and process.poll() is None:
            peak = max(peak, _largest_process(process.pid))
            time.sleep(0.1)
        process.wait()
        seconds = time.perf_counter() - started
        log.seek(0)
        assert process.returncode == 0, log.read().decode(errors="replace")[-3000:]
    return Usage(seconds, _childrens_cpu() - cpu, peak)


def _childrens_cpu() -> float:
    return os.times().children_user + os.times().children_system


def median(command: Command, cwd: Path, env: Variables | None = None, runs: int = 5) -> float:
    return statistics.median(timed(command, cwd, env).seconds for _ in range(runs))


def _largest_process(pid: int | str) -> float:
    """The kernel's own high-water mark, so a short peak isn't missed."""
    with suppress(OSError, IndexError):
        proc = Path("/proc", str(pid))
        own = int((proc / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
        command = (proc / "cmdline").read_bytes()
        is_probe = b"loadcheck" in command or b"import tensorflow" in command
        children = [c for path in proc.glob("task/*/children") for c in path.read_text().split()]
        return max([0 if is_probe else own, *map(_largest_process, children)])
    return 0


def disk_bytes(*folders: Path) -> int:
    """A file with several hard links counts once."""
    if sys.platform == "win32":
        raise SystemExit("The benchmark runs on Linux.")
    statuses = (path.lstat() for folder in folders for path in folder.rglob("*"))
    return sum({status.st_ino: status.st_blocks * 512 for status in statuses}.values())
