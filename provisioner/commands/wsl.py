"""`wsl`: the state of our distribution, and removing it."""

from dataclasses import dataclass, field
from pathlib import Path

from provisioner.errors import ProvisionError
from provisioner.problems import Fix, Problem, Retry
from provisioner.reporting import Quiet, Reporter, size_text
from provisioner.system.wsl import DISTRIBUTION, SHARE
from provisioner.wsl import distribution, registry, wsl_exe
from provisioner.wsl.forwarding import ask
from provisioner.wsl.paths import linux_path
from provisioner.wsl.record import own_folder
from provisioner.wsl.refusals import refusal


@dataclass(frozen=True)
class Held:
    """An environment in the distribution."""

    name: str
    project: str
    interpreter: str  # as Linux spells it, which is what editors ask for


@dataclass
class WslState:
    state: str  # ready, not-set-up, incomplete, or one of `wsl/refusals.py`
    version: str | None  # WSL's
    folder: Path
    disk_bytes: int = 0
    environments: list[Held] = field(default_factory=list)
    problem: Problem | None = None


def examine(reporter: Reporter) -> WslState:
    """It changes nothing."""
    found = WslState("not-set-up", registry.version() or None, own_folder())
    try:
        found.disk_bytes = sum(disk.stat().st_size for disk in distribution.disks())
        if obstacle := distribution.obstacle_in_windows():
            raise refusal(obstacle)
        if registered := distribution.our_registration():
            found.state, found.folder = "incomplete", registered.disk.parent
            if not registered.is_version_2:
                raise refusal("version-1")
            if registered.disk.exists() and not registered.is_half_made:
                _look_inside(found, reporter)
    except ProvisionError as error:
        found.state, found.problem = error.code.removeprefix("wsl-"), error.problem
    return found


def _look_inside(found: WslState, reporter: Reporter) -> None:
    wsl_exe.run_inside("/bin/true")
    if answer := ask(["list", "--all"], Quiet(reporter)):
        found.state = "ready"
        found.environments = [
            Held(row["name"], row["project"] or "`run`", f"{linux_path(row['prefix'])}/bin/python")
            for row in answer["environments"]
        ]


def remove(reporter: Reporter, *, yes: bool) -> int | None:
    """The bytes that it freed. None if there was nothing to remove."""
    if not (distribution.our_registration() or distribution.disks()):
        return None
    found = examine(reporter)
    lines = [f"This deletes the distribution {DISTRIBUTION} ({size_text(found.disk_bytes)}), with:"]
    lines += [f"  the environment {each.name} of {each.project}" for each in found.environments]
    if found.state != "ready":
        lines.append("  any environments, which can't be listed now")
    lines.append(f"  its downloads, and whatever you or a program saved in {SHARE}")
    lines.append("Your projects and their locks stay, and `provision sync` installs them again.")
    reporter.say("\n".join(lines))
    if not (yes or reporter.confirm("Remove it?", unattended=False)):
        fix = Fix("Go ahead", Retry(("--yes",)))
        raise ProvisionError("not-confirmed", "Nothing was removed.", fix)
    distribution.remove(reporter)
    return found.disk_bytes
