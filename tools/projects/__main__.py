"""Counts the projects that run after `provision create --from` alone. Linux, as root.

python -m tools.projects repositories FOLDER [SET | OWNER/NAME]...   clones named OWNER+NAME
python -m tools.projects cards FOLDER [SET | OWNER/NAME]...          the same, on an RTX 4090's way
python -m tools.projects gists FOLDER [ID]...                        HG2.9K, unpacked

Each line of output is one project's result, as JSON.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from provisioner.errors import ProvisionError
from provisioner.importers.reader import import_project
from provisioner.system.prefix import this_platform
from tools.projects.sandbox import run_isolated

Result = dict[str, Any]
_IMPORTS_TENSORFLOW = re.compile(rb"^\s*(import|from) (tensorflow|keras)\b", re.M)
# What PLLM's results count as a fault of the environment, and two ways in which versions show.
_WRONG_ENVIRONMENT = re.compile(
    r"(Import|ModuleNotFound|Attribute|Syntax|Indentation|Tab|Name|Type|NotImplemented)Error"
    r"|.*(eager|no longer|deprecated|removed|not supported|Keras [23]|not recognized|Unrecognized)",
    re.I,
)


def create(source: Path, project: Path) -> Result:
    return provision(project, "create", "--from", str(source), "--source", "none", "--force")


def create_for_card(source: Path, project: Path) -> Result:
    """By the command of the first way that is offered."""
    planned = provision(project, "create", "--from", str(source), "--gpu", "RTX 4090", "--dry-run")
    return provision(project, *shlex.split(planned["ways"][0]["command"])[1:])


def provision(project: Path, *arguments: str) -> Result:
    done = subprocess.run(
        [sys.executable, "-m", "provisioner", *arguments, "--json"],
        cwd=project,
        env=os.environ
        | {"PYTHONPATH": str(Path(__file__).parents[2]), "PROVISION_COMPILE_BYTECODE": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    return json.loads(done.stdout) if done.stdout else {"error": {"message": done.stderr[-999:]}}


def python_of(created: Result) -> Path:
    return Path(created["prefix"], "bin", "python")


def described(created: Result) -> Result:
    warnings = [f"{each['code']}: {each['message']}" for each in created.get("warnings", [])]
    return {key: created.get(key) for key in ("tensorflow", "python", "compat", "error")} | {
        "said": warnings
    }


def scratch_project() -> tempfile.TemporaryDirectory[str]:
    scratch = tempfile.TemporaryDirectory()
    os.chmod(scratch.name, 0o755)
    return scratch


def repositories(
    folder: Path, chosen: list[str], make: Callable[[Path, Path], Result] = create
) -> Iterator[Result]:
    sets = tomllib.loads(Path(__file__).with_name("repositories.toml").read_text("utf-8"))
    cases = {
        n: case
        for key in sets
        for n, case in sets[key].items()
        if not chosen or {key, n} & {*chosen}
    }
    for name, case in cases.items():
        clone = folder / name.replace("/", "+")
        with scratch_project() as project:
            created = make(clone, Path(project))
            result = {"name": name, "runs": False} | described(created)
            if "error" not in created:
                ending = run_isolated(python_of(created), ["-c", case["program"]], clone, 120)
                lacks_data = "data" in case and bool(re.match(case["data"], ending.exception))
                result |= {"runs": ending.status == 0 or lacks_data, "status": ending.status}
                result |= {
                    "exception": ending.exception,
                    "output": ending.output[-600:] * bool(ending.status),
                }
        yield result


def gists(folder: Path, chosen: list[str]) -> Iterator[Result]:
    """Those with the same request share an environment, and the next is made over it."""
    files = [folder / name / "snippet.py" for name in chosen] or sorted(folder.glob("*/snippet.py"))
    groups: dict[str, list[Path]] = {}
    for file in (file for file in files if _IMPORTS_TENSORFLOW.search(file.read_bytes())):
        try:
            compile(file.read_bytes(), file.name, "exec")
        except SyntaxError as error:  # Python 2's, which no environment here can run
            yield {"name": file.parent.name, "runs": False, "exception": f"SyntaxError: {error}"}
        else:
            groups.setdefault(_request_for(file), []).append(file)
    with scratch_project() as project:
        warmed = set()
        for _, members in sorted(groups.items()):
            created = create(members[0], Path(project))
            if (
                "error" not in created
                and (key := (created["tensorflow"], created["python"])) not in warmed
            ):
                warmed.add(key)
                _write_bytecode(python_of(created))
            for file in members:
                result = {"name": file.parent.name, "runs": False} | described(created)
                if "error" not in created:
                    ending = run_isolated(python_of(created), [file.name], file.parent, 15)
                    is_own_end = ending.status in (0, 1, 2, 255) or ending.was_stopped
                    result["runs"] = is_own_end and not _WRONG_ENVIRONMENT.match(ending.exception)
                    result |= {"status": ending.status, "exception": ending.exception}
                yield result


def _request_for(file: Path) -> str:
    try:
        request = import_project(file, file.parent, platforms=(this_platform(),)).request
    except ProvisionError:
        return str(file)
    return f"{request.as_of} {request.tensorflow} {request.python} {sorted(request.requirements)}"


def _write_bytecode(python: Path) -> None:
    """Or most of a gist's time would go on compiling TensorFlow."""
    program = "import tensorflow as tf; tf.keras.layers; tf.contrib.layers"
    subprocess.run([python, "-I", "-c", program], capture_output=True)


def main(arguments: list[str]) -> int:
    measures: dict[str, Callable[[Path, list[str]], Iterator[Result]]] = {
        "repositories": repositories,
        "cards": partial(repositories, make=create_for_card),
        "gists": gists,
    }
    if len(arguments) < 2 or arguments[0] not in measures:
        print(__doc__, file=sys.stderr)
        return 2
    outcomes = []
    for result in measures[arguments[0]](Path(arguments[1]).absolute(), arguments[2:]):
        print(json.dumps(result), flush=True)
        outcomes.append(result["runs"])
    print(f"{sum(outcomes)} of {len(outcomes)} run.", file=sys.stderr)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
