"""What `provision fix` makes of bare clones and of gists, which get no network and no rights."""

import os
import re
import shlex
import shutil
import tarfile
from functools import partial
from pathlib import Path, PurePosixPath

from tools.projects.command import Cases, Result, provision, run_provision, scratch_project
from tools.projects.fixing import run_fix, verdict_for_giving_up, verdict_for_running
from tools.projects.repositories import Repository, checked_out
from tools.projects.sandbox import give_to_nobody, python_for_anyone, run_in_place
from tools.projects.verdicts import Verdict

_ISOLATED = "tools.projects.isolated_provision"
# A program that runs this long without an error has run.
_CLONE_SECONDS = 40
_GIST_SECONDS = 15

# HG2.9K, as it is published with PLLM's results. The archive has hard-gists/ID/snippet.py.
GISTS = Repository("checkdgt/fse-aiware-python-dependencies", commit="eb1e130")
_GISTS_ARCHIVE = "hard-gists.tar.gz"
_IMPORTS_TENSORFLOW = re.compile(rb"^\s*(import|from) (tensorflow|keras)\b", re.M)
# What PLLM's results count as a fault of the environment, and two ways in which versions show.
_WRONG_ENVIRONMENT = re.compile(
    r"(Import|ModuleNotFound|Attribute|Syntax|Indentation|Tab|Name|Type|NotImplemented)Error"
    r"|.*(eager|no longer|deprecated|removed|not supported|Keras [23]|not recognized|Unrecognized)"
    r"|a crash",
    re.I,
)


def try_clone(repository: Repository, clones: Path) -> Result:
    """Give `fix` a copy of a repository's clone, an empty cache and its command; judge the outcome.

    `clones` is the folder of clones. One that stops at the data that it is known to lack has run.
    """
    clone = checked_out(repository, clones)
    command = shlex.split(repository.command) or ["python", "-c", repository.program]
    is_notebook = command[0].endswith(".ipynb")

    with scratch_project(repository.name.partition("/")[2]) as project:
        shutil.copytree(clone, project, symlinks=True, dirs_exist_ok=True)
        _let_its_program_write(project)
        settings = _as_a_new_user(project.parent)
        if is_notebook:  # its client runs on the tool's Python, and has no rights either
            settings["python"] = python_for_anyone(project.parent / "tool")
        folder = project / repository.folder
        timeout = f"--timeout={_CLONE_SECONDS}"
        fixed = run_fix(folder, timeout, *command, module=_ISOLATED, **settings)

        says_it_runs = fixed.get("outcome") == "runs"
        if says_it_runs and not is_notebook:
            fixed |= _run_again(folder, command, _CLONE_SECONDS, **settings)
    return {"verdict": _judge_clone(repository, fixed)} | fixed


def _let_its_program_write(clone: Path) -> None:
    """Let the user with no rights write anywhere in a clone, also above its command's folder.

    The top folder and .git stay ours, or git would refuse to give `create --from` the date.
    """
    clone.chmod(0o777)
    give_to_nobody(*(entry for entry in clone.iterdir() if entry.name != ".git"))


def _as_a_new_user(scratch: Path) -> dict[str, str]:
    """Return the variables that give `provision` its defaults, and an empty cache in `scratch`."""
    return {
        "PROVISION_NO_CUDA": "",
        "PROVISION_ENVS_DIR": str(scratch / "envs"),
        "PROVISION_CACHE_DIR": str(scratch / "cache"),
        # The clone passes to the user with no rights, and a build script may ask git about it.
        "GIT_CONFIG_PARAMETERS": "'safe.directory=*'",
    }


def _run_again(folder: Path, command: list[str], seconds: int, **settings: str) -> Result:
    """Run `command` in the environment of `folder` once more, without `fix` to judge it.

    Return {"fails-again": the end of its output} if it fails within `seconds`, and otherwise {}.
    `settings` are as for `run_provision`.
    """
    listed = run_provision(folder, "run", "env", "-0", **settings)
    if listed.returncode:
        return {"fails-again": listed.stderr}
    variables = dict(entry.split("=", 1) for entry in listed.stdout.split("\0") if entry)

    ending = run_in_place(command, folder, variables, seconds)
    if ending.status == 0 or ending.was_stopped:
        return {}
    return {"fails-again": ending.output}


def _judge_clone(repository: Repository, fixed: Result) -> Verdict:
    """Return the verdict for a repository, from what `run_fix` and `_run_again` said of it."""
    if "fails-again" in fixed:
        return Verdict.FALSE_RUNS
    if fixed.get("outcome") == "runs" or repository.lacks_data(fixed["exception"]):
        return verdict_for_running(fixed)
    if fixed.get("outcome") == "own-error":
        return Verdict.OWN_ERROR if repository.own_error else Verdict.FALSE_OWN_ERROR
    return verdict_for_giving_up(fixed)


def gist_cases(clones: Path) -> Cases:
    """Return a case, named by its id, for each of HG2.9K's gists that imports TensorFlow or Keras.

    They are read from a repository in the folder `clones`, which is cloned unless it is there.
    """
    cases: Cases = {}
    with tarfile.open(checked_out(GISTS, clones) / _GISTS_ARCHIVE) as archive:
        for member in archive:
            path = PurePosixPath(member.name)
            if path.name != "snippet.py":
                continue
            file = archive.extractfile(member)
            code = file.read() if file else b""
            if _IMPORTS_TENSORFLOW.search(code):
                cases[path.parent.name] = partial(try_gist, code, member.mtime)
    return dict(sorted(cases.items()))


def try_gist(code: bytes, modified: float) -> Result:
    """Give a gist to `create --from` and then to `fix`, and judge the outcome.

    `modified` is its file's time in the archive, which `create --from` may take as its date.
    """
    try:
        compile(code, "snippet.py", "exec")
    except SyntaxError as error:  # Python 2's, which no environment here can run
        return {"verdict": Verdict.NOT_STARTED, "exception": f"SyntaxError: {error}"}

    with scratch_project() as project:
        script = project / "snippet.py"
        script.write_bytes(code)
        os.utime(script, (modified, modified))
        created = provision(project, "create", "--from", script.name, "--source", "none")
        if "error" in created:
            return {"verdict": Verdict.NOT_STARTED} | created

        command = ["python", script.name]
        fixed = run_fix(project, f"--timeout={_GIST_SECONDS}", *command, module=_ISOLATED)
        if fixed.get("outcome") == "runs":
            fixed |= _run_again(project, command, _GIST_SECONDS)
    return {"verdict": _judge_gist(fixed)} | fixed


def _judge_gist(fixed: Result) -> Verdict:
    """Return the verdict for a gist, from what `run_fix` and `_run_again` said of it."""
    if "fails-again" in fixed:
        return Verdict.FALSE_RUNS
    if fixed.get("outcome") == "runs":
        return verdict_for_running(fixed)
    if fixed["exception"] and not _WRONG_ENVIRONMENT.match(fixed["exception"]):
        return Verdict.OTHER_ERROR
    if fixed.get("outcome") == "own-error":
        return Verdict.UNCHECKED_OWN_ERROR
    return verdict_for_giving_up(fixed)
