"""What `provision fix` makes of failing programs, of repositories and of gists."""

import re
import shlex
import shutil
import subprocess
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from provisioner.errors import ProvisionError
from provisioner.importers.reader import import_project
from provisioner.system.prefix import this_platform
from tests.support.repositories import write_files
from tools.bench.slow_link import Link, slow_link
from tools.projects.command import Result, provision, run_provision, scratch_project

_IMPORTS_TENSORFLOW = re.compile(rb"^\s*(import|from) (tensorflow|keras)\b", re.M)
# What PLLM's results count as a fault of the environment, and two ways in which versions show.
_WRONG_ENVIRONMENT = re.compile(
    r"(Import|ModuleNotFound|Attribute|Syntax|Indentation|Tab|Name|Type|NotImplemented)Error"
    r"|.*(eager|no longer|deprecated|removed|not supported|Keras [23]|not recognized|Unrecognized)"
    r"|a crash",
    re.I,
)
_ISOLATED = "tools.projects.isolated_provision"
_REPORTED = ("outcome", "changes", "moved", "tries", "seconds_running", "error", "log")


def _fixed(project: Path, *command: str, **settings: str) -> Result:
    began = time.monotonic()
    with slow_link(link := Link()) as proxy:
        answer = provision(project, "fix", "--yes", *command, **proxy, **settings)
        seconds = time.monotonic() - began
    findings = [each["message"] for each in answer.get("findings", [])]
    kept = {key: answer[key] for key in _REPORTED if key in answer}
    kept["program-runs"], kept["megabytes"] = answer.get("runs", 0), round(link.carried / 1e6)
    kept["seconds"] = round(seconds, 1)
    kept["seconds-beyond"] = round(seconds - answer.get("seconds_running", 0), 1)
    evidence = [each.get("evidence", "") for each in answer.get("findings", [])]
    return kept | {"findings": findings, "exception": "".join(evidence[-1:])}


def _files_of(project: Path) -> dict[Path, bytes]:
    files = (path for path in project.rglob("*") if path.is_file())
    return {f: f.read_bytes() for f in files if {".provision", "__pycache__"}.isdisjoint(f.parts)}


def programs(file: Path, chosen: list[str]) -> Iterator[Result]:
    """Each must fail at first. tests/data/unforeseen.toml explains a case's keys."""
    cases = tomllib.loads(file.read_text("utf-8"))
    for name in chosen or cases:
        with scratch_project() as project:
            yield {"name": name} | _program(cases[name], project)


def _program(case: dict[str, Any], project: Path) -> Result:
    write_files(project, case["files"])
    if "prepare" in case:
        _prepare(case, project)
    created = provision(project, "create", *shlex.split(case["start"]), "--source", "none")
    if "error" in created:
        return {"runs": False} | created
    command, before = case.get("command", ["python", "main.py"]), _files_of(project)
    result = _fixed(project, *command)
    if case.get("own-error"):
        is_right = (
            result.get("outcome") == "own-error" and before.items() <= _files_of(project).items()
        )
    else:
        is_right = result.get("outcome") == "runs" and _works(case, command, project, result)
    return {"runs": is_right} | result


def _prepare(case: dict[str, Any], project: Path) -> None:
    """Writes the case's data with the versions that its author had."""
    other = project.parent / "earlier"
    other.mkdir()
    made = provision(other, "create", *shlex.split(case["prepare-with"]), "--source", "none")
    python = Path(made["prefix"], "bin", "python")
    subprocess.run([python, "-c", case["prepare"]], cwd=project, check=True, capture_output=True)


def _works(case: dict[str, Any], command: list[str], project: Path, result: Result) -> bool:
    """Judged apart from `fix`: by what was kept, and by one more run."""
    moved = {each["package"]: each["to"] for each in result["moved"]}
    if not result["changes"] or not moved.keys().isdisjoint(
        [*case.get("keeps", ()), *case.get("lacks", ())]
    ):
        return False
    ran = run_provision(project, "run", *command)
    is_marked = any("FINI" in text for text in case["files"].values())
    has_finished = bool(re.search(r"FINISHED$", ran.stdout, re.M))
    return ran.returncode == 0 and (has_finished or not is_marked)


def clones(folder: Path, cases: dict[str, dict[str, str]]) -> Iterator[Result]:
    """From a bare clone. One that ends at the data that it lacks has run."""
    for name, case in cases.items():
        with scratch_project(name.partition("/")[2]) as project:
            shutil.copytree(folder / name.replace("/", "+"), project, True, dirs_exist_ok=True)
            command = shlex.split(case.get("command", "")) or ["python", "-c", case["program"]]
            # As a new user would have it, with an empty cache.
            settings = {"PROVISION_NO_CUDA": "", "PROVISION_ENVS_DIR": str(project.parent / "envs")}
            settings["PROVISION_CACHE_DIR"] = str(project.parent / "cache")
            # The clone passes to the user with no rights, and a build script may ask git about it.
            settings["GIT_CONFIG_PARAMETERS"] = "'safe.directory=*'"
            here = project / case.get("folder", "")
            result = _fixed(here, "--timeout", "40", *command, module=_ISOLATED, **settings)
            lacks_data = "data" in case and bool(re.match(case["data"], result["exception"]))
            yield {"name": name, "runs": result.get("outcome") == "runs" or lacks_data} | result


def gists(folder: Path, chosen: list[str]) -> Iterator[Result]:
    """Each environment is made over the last, so those with like requests follow each other."""
    files = [folder / name / "snippet.py" for name in chosen] or sorted(folder.glob("*/snippet.py"))
    usable = []
    for file in (file for file in files if _IMPORTS_TENSORFLOW.search(file.read_bytes())):
        try:
            compile(file.read_bytes(), file.name, "exec")
        except SyntaxError as error:  # Python 2's, which no environment here can run
            yield {"name": file.parent.name, "runs": False, "exception": f"SyntaxError: {error}"}
        else:
            usable.append(file)
    with scratch_project() as project:
        for file in sorted(usable, key=_request_for):
            script = Path(shutil.copy2(file, project)).name
            for lock in project.glob("*.conda-lock.yml"):  # or its versions would be preferred
                lock.unlink()
            options = ("--from", script, "--source", "none", "--name", "gist", "--force")
            if "error" in (created := provision(project, "create", *options)):
                yield {"name": file.parent.name, "runs": False} | created
                continue
            result = _fixed(project, "--timeout", "15", "python", script, module=_ISOLATED)
            is_own_end = not _WRONG_ENVIRONMENT.match(result["exception"] or "ImportError")
            runs = result.get("outcome") == "runs" or is_own_end
            yield {"name": file.parent.name, "runs": runs} | result


def _request_for(file: Path) -> str:
    try:
        request = import_project(file, file.parent, platforms=(this_platform(),)).request
    except ProvisionError:
        return str(file)
    return f"{request.tensorflow} {request.python} {request.as_of} {sorted(request.requirements)}"
