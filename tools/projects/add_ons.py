"""Whether `create --with` is right about each common add-on: it works, or is refused."""

import tomllib
from collections.abc import Iterator
from pathlib import Path

from provisioner.catalog.releases import releases
from tools.projects.command import Result, provision, run_provision, scratch_project

_RELEASES = ("2.4", "2.10", "2.13", "2.15", "2.19", list(releases())[-1])


def add_ons(file: Path, chosen: list[str]) -> Iterator[Result]:
    """`file` has a program for each add-on, which the tool doesn't know. `chosen` narrows both."""
    programs = tomllib.loads(file.read_text("utf-8"))
    for minor in [each for each in _RELEASES if each in chosen] or _RELEASES:
        with scratch_project() as project:
            for package in [each for each in programs if each in chosen] or programs:
                outcome = _tried(project, minor, package, programs[package])
                yield {"name": f"{package} on {minor}"} | outcome


def _tried(project: Path, minor: str, package: str, program: str) -> Result:
    for lock in project.glob("*.conda-lock.yml"):  # or its versions would be preferred
        lock.unlink()
    options = ("--tf", minor, "--with", package, "--no-cuda", "--force")
    created = provision(project, "create", *options)
    if "error" in created:
        is_explained = package in created["error"]["message"]
        return {"runs": is_explained, "outcome": "refused"} | created
    ran = run_provision(project, "run", "python", "-c", f"import tensorflow as tf\n{program}")
    failure = ran.stderr.strip().rpartition("\n")[2] if ran.returncode else ""
    return {"runs": not ran.returncode, "outcome": "ready", "exception": failure} | {
        "log": created["log"] + ran.stderr
    }
