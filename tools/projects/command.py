"""Running this checkout's `provision` in a folder of its own."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Result = dict[str, Any]


def run_provision(
    project: Path, *arguments: str, module: str = "provisioner", **variables: str
) -> "subprocess.CompletedProcess[str]":
    usual = {"PYTHONPATH": str(Path(__file__).parents[2]), "PROVISION_NO_CUDA": "1"}
    variables = usual | {"PROVISION_ENVS_DIR": str(project.parent / "environments")} | variables
    return subprocess.run(
        [sys.executable, "-P", "-m", module, *arguments],
        cwd=project,
        env={"PROVISION_COMPILE_BYTECODE": "0", **os.environ, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )


def provision(project: Path, verb: str, *arguments: str, **variables: str) -> Result:
    """Its JSON, and under `log` what it and the program printed."""
    done = run_provision(project, verb, "--json", *arguments, **variables)
    failed = {"error": {"message": done.stderr[-999:]}}
    return (json.loads(done.stdout) if done.stdout else failed) | {"log": done.stderr}


@contextmanager
def scratch_project(name: str = "project") -> Iterator[Path]:
    """Anyone may read it, since strangers' programs run with no rights."""
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o755)
        (project := Path(scratch, name)).mkdir()
        yield project
