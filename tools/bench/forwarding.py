"""What WSL2 costs that is ours: setting the tool up there, and forwarding a command.

It runs under Wine, with the tests' stand-in for wsl.exe.
"""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from provisioner.wsl.wsl_exe import INSIDE
from tests.support.wine import Wine
from tests.support.wsl import WslMachine
from tests.windows.registry import windows_registry
from tools.bench.table import medians, row

_ROUNDS = 21


def forwarding(root: Path) -> None:
    with Wine() as wine, WslMachine(wine) as machine:
        variables = machine.variables | {"PROVISION_CACHE_DIR": root / "cache"}
        before = _bytes_received()
        seconds = _timed(lambda: wine.provision("wsl", "run", "true", env=variables, check=True))
        megabytes = (_bytes_received() - before) / 1e6
        print(f"| setting the tool up in WSL2 | {seconds:.0f} s, {megabytes:.0f} MB | | | |")

        registry, folder = windows_registry(), wine.folder()
        variables |= registry.variables(wine.url(registry.root))

        def provision(*words: str) -> object:
            return wine.provision(*words, cwd=folder, env=variables, check=True)

        provision("create", "--tf", "2.4", "--source", "pip", "--name", "native")
        provision("create", "--tf", "2.4", "--wsl", "--name", "inside")
        commands: dict[str, Callable[[], object]] = {
            "forwarded": lambda: provision("run", "-n", "inside", "true"),
            "wsl.exe": lambda: wine.run([machine.program, *INSIDE, "true"], env=variables),
            "native": lambda: provision("run", "-n", "native", "hostname"),
            "program": lambda: wine.run(["hostname"]),
            "start": lambda: provision("--version"),
        }
        rounds = [{name: _timed(run) for name, run in commands.items()} for _ in range(_ROUNDS)]
        took = {name: 1000 * value for name, value in medians(rounds).items()}
        shutil.rmtree(folder.parent)
    beyond = took["forwarded"] - took["wsl.exe"]
    row(
        f"a forwarded `run true`, beyond wsl.exe's own {took['wsl.exe']:.0f} ms",
        beyond,
        150,
        unit="ms",
    )
    row("… and beyond `provision --version`", beyond - took["start"], 150, unit="ms")
    natively = {"a native `run`": took["native"] - took["program"]}
    row("… beside what `run` adds without WSL2", beyond, 1.0, natively, unit="ms")


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _bytes_received() -> int:
    cards = psutil.net_io_counters(pernic=True)
    return sum(counted.bytes_recv for name, counted in cards.items() if name != "lo")
