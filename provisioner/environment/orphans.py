"""Environments that are still installed, under a name that provision.toml lacks."""

from contextlib import suppress

from provisioner.environment.state import ForeignState, State, read_state
from provisioner.errors import ProvisionError
from provisioner.problems import Command, Fix, Problem
from provisioner.project.project import Local, Project


def orphans(project: Project) -> dict[str, State]:
    """Return the state of each installed environment that provision.toml doesn't name, by name.

    A teammate's `upgrade` leaves one, and so does a switch to another branch. Incomplete ones
    count, such as a deleted one that still holds the user's files. Foreign ones don't.
    """
    names = set(project.local_names)
    with suppress(OSError):
        usual_parent = project.prefix("any", Local()).parent  # the same for every name
        names |= {path.name for path in usual_parent.iterdir() if not path.name.startswith(".")}
    in_use = {project.prefix(name).resolve() for name in project.requests}

    found = {}
    for name in sorted(names.difference(project.requests)):
        with suppress(ProvisionError, OSError):
            prefix = project.prefix(name)
            state = read_state(prefix)
            if not state or isinstance(state, ForeignState) or prefix.resolve() in in_use:
                continue
            # A folder that was chosen with --prefix may have gone to another project since.
            if prefix.parent == project.own_dir or state.project in ("", str(project.root)):
                found[name] = state
    return found


def orphan_warnings(project: Project) -> list[Problem]:
    """Return a warning for each complete environment that provision.toml doesn't name."""
    return [
        Problem(
            "environment-orphaned",
            f"{name} is installed in {project.prefix(name)}, but provision.toml doesn't name it.",
            (Fix("Delete it, which keeps your own files", Command("delete", name=name)),),
        )
        for name, state in orphans(project).items()
        if state.complete
    ]
