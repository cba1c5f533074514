"""How long `fix` takes beyond the program's own runs, once the cache is warm."""

import json
import os
import statistics
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from tests.support.cli import REPOSITORY
from tools.bench.table import row
from tools.projects.command import Result
from tools.projects.fixing import programs


def fixing(root: Path, cases: str, target: float) -> None:
    """`cases` names a set in tests/data, and `target` is in seconds."""
    os.environ |= {"PROVISION_CACHE_DIR": str(root), "PROVISION_COMPILE_BYTECODE": "1"}
    results = list(_twice_each(REPOSITORY / f"tests/data/{cases}.toml"))
    first, timed = results[::2], results[1::2]
    label = f"`fix` on {cases}, {sum(each['runs'] for each in timed)} of {len(timed)} right, "
    label += f"with {_median(timed, 'program-runs')} runs and {_median(first, 'megabytes')} MB "
    label += f"fetched the first time, {_median(timed, 'megabytes')} MB now"
    row(label, _median(timed, "seconds-beyond"), target)


def _twice_each(file: Path) -> Iterator[Result]:
    """Runs each case to fill the cache, and again to be timed. Each goes to standard error too."""
    for case in tomllib.loads(file.read_text("utf-8")):
        for label, result in zip(("cold", "warm"), programs(file, [case, case]), strict=True):
            print(json.dumps({"round": label} | result), file=sys.stderr, flush=True)
            yield result


def _median(results: list[Result], key: str) -> float:
    return float(statistics.median(each[key] for each in results))
