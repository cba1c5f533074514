"""How long `fix` takes beyond the program's own runs, once the cache is warm."""

import json
import os
import statistics
import sys
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

from tests.support.cli import REPOSITORY
from tools.bench.table import row
from tools.projects.command import Result
from tools.projects.fixing import programs

_SETS = ("unforeseen", "fixable", "own-errors")
_TARGETS = (("a cure", "runs", 30), ("`own-error`", "own-error", 45))  # seconds


def fixing(root: Path) -> None:
    os.environ["PROVISION_COMPILE_BYTECODE"] = "1"
    results = [result for name in _SETS for result in _twice_each(name, root)]
    for what, outcome, target in _TARGETS:
        ended_so = [each for each in results if each.get("outcome") == outcome]
        first = [each for each in ended_so if each["round"] == "cold"]
        timed = [each for each in ended_so if each["round"] == "warm"]
        label = f"`fix` to {what}, median of {len(timed)}, with {_median(timed, 'program-runs')}"
        label += f" runs and {_median(first, 'megabytes')} MB fetched the first time, "
        label += f"{_median(timed, 'megabytes')} MB now"
        row(label, _median(timed, "seconds-beyond"), target)


def _twice_each(name: str, root: Path) -> Iterator[Result]:
    """Runs each case of a set to fill the cache, and again to be timed.

    Each result also goes to standard error. One cache for all the sets would take 25 GB.
    """
    file = REPOSITORY / f"tests/data/{name}.toml"
    with tempfile.TemporaryDirectory(dir=root) as cache:
        os.environ["PROVISION_CACHE_DIR"] = cache
        for case in tomllib.loads(file.read_text("utf-8")):
            for label, result in zip(("cold", "warm"), programs(file, [case, case]), strict=True):
                result["round"] = label
                print(json.dumps(result), file=sys.stderr, flush=True)
                yield result


def _median(results: list[Result], key: str) -> float:
    return float(statistics.median(each[key] for each in results))
