"""Counts the projects that run. Linux, as root.

After `provision create --from` alone:
python -m tools.projects repositories FOLDER [SET | OWNER/NAME]...   clones named OWNER+NAME
python -m tools.projects cards FOLDER [SET | OWNER/NAME]...          the same, for an RTX 4090

After `provision create --with`:
python -m tools.projects add-ons FILE [PACKAGE | RELEASE]...         as in tests/data/add-ons.toml

Through `provision fix`:
python -m tools.projects clones FOLDER [SET | OWNER/NAME]...
python -m tools.projects gists FOLDER [ID]...                        HG2.9K, unpacked
python -m tools.projects programs FILE [NAME]...                     as in tests/data/fixable.toml

Each line of output is one project's result, as JSON.
"""

import json
import re
import statistics
import sys
import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from tools.projects import fixing
from tools.projects.add_ons import add_ons
from tools.projects.command import Result, provision, scratch_project
from tools.projects.sandbox import run_isolated


def create(source: Path, project: Path) -> Result:
    return provision(project, "create", "--from", str(source), "--source", "none", "--force")


def create_for_card(source: Path, project: Path) -> Result:
    """By the command of the first option that is offered."""
    planned = provision(project, "create", "--from", str(source), "--gpu", "RTX 4090", "--dry-run")
    return provision(project, *planned["warnings"][-1]["fixes"][0]["command"][1:])


def described(created: Result) -> Result:
    warnings = [f"{each['code']}: {each['message']}" for each in created.get("warnings", [])]
    return {key: created.get(key) for key in ("tensorflow", "python", "compat", "error")} | {
        "said": warnings
    }


def _cases(chosen: list[str]) -> dict[str, dict[str, str]]:
    sets = tomllib.loads(Path(__file__).with_name("repositories.toml").read_text("utf-8"))
    return {
        n: case
        for key in sets
        for n, case in sets[key].items()
        if not chosen or {key, n} & {*chosen}
    }


def repositories(
    folder: Path, chosen: list[str], make: Callable[[Path, Path], Result] = create
) -> Iterator[Result]:
    for name, case in _cases(chosen).items():
        clone = folder / name.replace("/", "+")
        with scratch_project() as project:
            created = make(clone, project)
            result = {"name": name, "runs": False} | described(created)
            if "error" not in created:
                python = Path(created["prefix"], "bin", "python")
                ending = run_isolated(python, ["-c", case["program"]], clone, 120)
                lacks_data = "data" in case and bool(re.match(case["data"], ending.exception))
                result |= {"runs": ending.status == 0 or lacks_data, "status": ending.status}
                result |= {
                    "exception": ending.exception,
                    "output": ending.output[-600:] * bool(ending.status),
                }
        yield result


def _print_medians(results: list[Result]) -> None:
    for outcome in ("runs", "own-error"):
        timed = [e for e in results if e.get("outcome") == outcome and "seconds-beyond" in e]
        if timed:
            keys = ("seconds-beyond", "program-runs", "megabytes")
            seconds, runs, size = (statistics.median(e[key] for e in timed) for key in keys)
            said = f"{seconds} s beyond the program's own runs, {runs} runs and {size} MB"
            print(f"Medians of {len(timed)} that end in {outcome}: {said}.", file=sys.stderr)


def main(arguments: list[str]) -> int:
    measures: dict[str, Callable[[Path, list[str]], Iterator[Result]]] = {
        "repositories": repositories,
        "cards": partial(repositories, make=create_for_card),
        "clones": lambda folder, chosen: fixing.clones(folder, _cases(chosen)),
        "add-ons": add_ons,
        "gists": fixing.gists,
        "programs": fixing.programs,
    }
    if len(arguments) < 2 or arguments[0] not in measures:
        print(__doc__, file=sys.stderr)
        return 2
    results = []
    for result in measures[arguments[0]](Path(arguments[1]).absolute(), arguments[2:]):
        print(json.dumps(result), flush=True)
        results.append(result)
    print(f"{sum(each['runs'] for each in results)} of {len(results)} run.", file=sys.stderr)
    _print_medians(results)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
