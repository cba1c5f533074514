"""Running a stranger's program with no network and no rights. Needs Linux and root."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

NOBODY = 65534
WITHOUT_RIGHTS = (
    "setpriv",
    f"--reuid={NOBODY}",
    f"--regid={NOBODY}",
    "--clear-groups",
    "--no-new-privs",
)
_ISOLATED = (
    *("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child"),
    # The copy takes the original's place, so that a traceback names the project's own files.
    *("sh", "-c", 'mount --bind "$PWD" "$SOURCE" && cd "$SOURCE" && exec "$@"', "sh"),
    *WITHOUT_RIGHTS,
)
_EXCEPTION = re.compile(r"^[\w.]*(Error|Exception|Exit)\b.*", re.M)


class Ending(NamedTuple):
    status: int
    exception: str  # the last that it printed
    output: str


def run_isolated(python: Path, arguments: list[str], source: Path, cpu_seconds: int) -> Ending:
    """Runs in a copy of `source`. The limit is on CPU time, so that a busy machine is as fair."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, source.name)
        ours = shutil.ignore_patterns(".git", ".provision*", "environments")
        shutil.copytree(source, folder, symlinks=True, ignore=ours)
        subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", scratch], check=True)
        limits = [
            "prlimit",
            f"--cpu={cpu_seconds}:{cpu_seconds + 5}",
            "--fsize=100000000",
            "--core=0",
        ]
        # A shell stands between, since a namespace's first process ignores the limit's signal.
        shell = ["sh", "-c", '"$@"; exit $?', "sh", "timeout", str(cpu_seconds * 10)]
        variables = {"PATH": f"{python.parent}{os.pathsep}{os.defpath}", "HOME": scratch}
        variables |= {"MPLBACKEND": "Agg", "LANG": "C.UTF-8", "TF_CPP_MIN_LOG_LEVEL": "2"}
        variables |= {"SOURCE": str(source), "PYTHONFAULTHANDLER": "1"}
        with tempfile.TemporaryFile() as log:
            status = subprocess.run(
                [*_ISOLATED, *shell, *limits, str(python), *arguments],
                cwd=folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
            ).returncode
            log.seek(max(log.tell() - 20_000, 0))
            output = log.read().decode(errors="replace")
    exceptions = [found[0] for found in _EXCEPTION.finditer(output)] if status else []
    return Ending(status, exceptions[-1][:300] if exceptions else "", output)
