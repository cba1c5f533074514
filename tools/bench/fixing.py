"""How long `fix` takes beyond the program's own runs, once the cache is warm."""

import json
import os
import statistics
import sys
from pathlib import Path

from tests.support.cli import REPOSITORY
from tools.bench.table import row
from tools.projects.command import Result
from tools.projects.fixing import programs

_SETS = ("unforeseen", "fixable", "own-errors")
_TARGETS = (("a cure", "runs", 30), ("`own-error`", "own-error", 45))  # seconds


def fixing(root: Path) -> None:
    """Every case runs twice. The first round fills the cache, and the second is timed."""
    os.environ |= {"PROVISION_CACHE_DIR": str(root), "PROVISION_COMPILE_BYTECODE": "1"}
    cold, warm = _round("cold"), _round("warm")
    for what, outcome, target in _TARGETS:
        first, timed = ([r for r in each if r.get("outcome") == outcome] for each in (cold, warm))
        label = f"`fix` to {what}, median of {len(timed)}, with {_median(timed, 'program-runs')}"
        label += f" runs and {_median(first, 'megabytes')} MB fetched the first time, "
        label += f"{_median(timed, 'megabytes')} MB now"
        row(label, _median(timed, "seconds-beyond"), target)


def _round(label: str) -> list[Result]:
    """Each case's own result goes to standard error."""
    results = []
    for name in _SETS:
        for result in programs(REPOSITORY / f"tests/data/{name}.toml", []):
            print(json.dumps({"round": label} | result), file=sys.stderr, flush=True)
            results.append(result)
    return results


def _median(results: list[Result], key: str) -> float:
    return float(statistics.median(each[key] for each in results))
