"""`kernel`: an environment as a kernel that the user's Jupyter, VS Code or PyCharm offers."""

import json
import ntpath
import os
import re
from contextlib import suppress
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any, NamedTuple

from provisioner.commands.add import add
from provisioner.commands.sync import SyncOptions, sync
from provisioner.environment.status import Status
from provisioner.errors import ProvisionError, tolerating
from provisioner.launch.program import activated_variables
from provisioner.project.project import Project
from provisioner.project.request import NAME_PATTERN, Request
from provisioner.project.requirements import Requirement
from provisioner.reporting import Reporter
from provisioner.system.files import digest_of, read_text, write_atomic
from provisioner.system.folders import jupyter_folder
from provisioner.system.prefix import python_in
from provisioner.system.wsl import caller, windows_path, word_for_the_user
from provisioner.workflow.workspace import opened

_LAUNCHER = ("-m", "ipykernel_launcher", "-f", "{connection_file}")


class Kernel(NamedTuple):
    environment: str
    name: str  # Jupyter's
    display_name: str
    folder: Path

    @property
    def file(self) -> Path:
        return self.folder / "kernel.json"


def register(name: str, reporter: Reporter) -> tuple[Kernel, bool]:
    """The kernel, and whether ipykernel was added for it."""
    project = opened(reporter)
    kernel = _kernel_of(project, project.pick(name))
    name, earlier = kernel.environment, _our_spec(kernel)
    sync(name, SyncOptions(), reporter)
    status = Status(project, name)
    adds = "ipykernel" not in status.state.distributions
    if adds:
        reporter.say(f"A kernel needs ipykernel: adding it to the requirements of {name}")
        add(name, Request("", requirements=(Requirement("ipykernel"),)), reporter, installing=True)
    return _write(kernel, status, earlier), adds


def rename(project: Project, old: str, new: str) -> None:
    """If `old` has a kernel, it becomes that of `new`."""
    if not has_kernel(project, old):
        return
    earlier = _our_spec(before := _kernel_of(project, old))
    if earlier.get("display_name") == before.display_name:
        del earlier["display_name"]
    _write(_kernel_of(project, new), Status(project, new), earlier)
    _delete(before)


def _write(kernel: Kernel, status: Status, earlier: dict[str, Any]) -> Kernel:
    argv, ours = [str(python_in(status.prefix)), *_LAUNCHER], _variables(status)
    users = {name: value for name, value in earlier.get("env", {}).items() if name not in ours}
    starting = _from_windows(argv, ours) or {"argv": argv, "env": ours}
    project = word_for_the_user(str(status.project.root))
    spec = {
        "display_name": kernel.display_name,
        **earlier,  # the user may have renamed it, or set variables
        **starting,
        "language": "python",
        "env": users | starting.get("env", {}),
        "metadata": {
            **earlier.get("metadata", {}),
            "provision": {"project": project, "environment": status.name},
        },
    }
    write_atomic(kernel.file, json.dumps(spec, indent=1) + "\n")
    return kernel._replace(display_name=spec["display_name"])


def _from_windows(argv: list[str], variables: dict[str, str]) -> dict[str, Any] | None:
    """How Windows' Jupyter starts a kernel in WSL2. None for any other Jupyter."""
    if not (called := caller()):
        return None
    variables = variables | {
        "PATH": variables["PATH"].replace("${PATH}", os.environ["PATH"]),
        "JUPYTER_ALLOW_INSECURE_WRITES": "1",  # Windows' drives keep no Linux permissions
    }
    settings = [f"{name}={value}" for name, value in variables.items()]
    return {
        "argv": [*called.launcher, "wsl", "run", "env", *settings, *argv],
        "interrupt_mode": "message",  # Windows' own way is an event that Linux can't see
    }


def remove(name: str, reporter: Reporter) -> tuple[Kernel, bool]:
    """The kernel, and whether it was there. Its environment may be forgotten already."""
    project = opened(reporter)
    is_registered = NAME_PATTERN.fullmatch(name) and has_kernel(project, name)
    kernel = _kernel_of(project, name if is_registered else project.pick(name))
    if was_there := bool(_our_spec(kernel)):
        _delete(kernel)
    return kernel, was_there


def _delete(kernel: Kernel) -> None:
    kernel.file.unlink()
    with suppress(OSError):  # what the user put beside it stays
        kernel.folder.rmdir()


def has_kernel(project: Project, name: str) -> bool:
    with tolerating("wsl-folder-unreachable"):
        return _kernel_of(project, name).file.exists()
    return False


def _kernel_of(project: Project, name: str) -> Kernel:
    # Jupyter ignores case, and two projects' folders may have one name.
    root: PurePath = project.root
    owner = os.path.normcase(project.root.resolve()) + os.sep + name
    if caller():  # it has the same name as it would have natively
        root = PureWindowsPath(windows_path(project.root))
        owner = f"{ntpath.normcase(root)}\\{name}"
    label = re.sub(r"[^a-z0-9]+", "-", root.name.lower())[:24].strip("-") or "project"
    kernel = f"{label}-{name.lower()}-{digest_of(owner, 6)}"
    place = "/".join(root.parts[1:][-2:]) or str(root)
    return Kernel(name, kernel, f"{name} ({place})", _data_folder() / "kernels" / kernel)


def _data_folder() -> Path:
    """That of the Jupyter where the user is."""
    if not (called := caller()):
        return jupyter_folder()
    if not called.jupyter_folder:
        message = "Jupyter keeps its kernels in a folder that WSL2 can't reach."
        raise ProvisionError("wsl-folder-unreachable", message, "Set JUPYTER_DATA_DIR to one on C.")
    return Path(called.jupyter_folder)


def _our_spec(kernel: Kernel) -> dict[str, Any]:
    """What we wrote there before, if anything. Fails if the place is someone else's."""
    if not os.path.lexists(kernel.file):
        return {}
    with suppress(OSError, ValueError, KeyError, TypeError):
        spec: dict[str, Any] = json.loads(read_text(kernel.file))
        is_ours = spec["metadata"]["provision"]["environment"] == kernel.environment
        if is_ours and isinstance(spec.get("env", {}), dict):
            return spec
    raise ProvisionError(
        "kernel-foreign",
        f"{kernel.folder} holds a kernel that provision didn't write, so it is left alone.",
        "Rename that folder, and run the command again.",
    )


def _variables(environment: Status) -> dict[str, str]:
    """So that a notebook's `!pip` and `!ffmpeg` are the environment's. The hook needs none."""
    activated = activated_variables(environment)
    ours = {name: activated[name] for name in ("CONDA_PREFIX", "PROVISION_ENV")}
    ours["PATH"] = activated["PATH"].removesuffix(os.environ.get("PATH", os.defpath))
    ours = {name: value.replace("$", "$$") for name, value in ours.items()}  # Jupyter expands them
    return {**ours, "PATH": ours["PATH"] + "${PATH}"}
