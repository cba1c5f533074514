"""`provision list`."""

from dataclasses import asdict
from typing import Annotated

from provisioner.cli.arguments import JsonFlag, option
from provisioner.cli.render.output import emit, reporter, shown_path, table
from provisioner.commands.list import list_all, list_environments
from provisioner.problems import Command
from provisioner.reporting import size_text


def list_(
    everywhere: Annotated[
        bool, option("All that you made on this machine, with sizes.", "--all", "-a")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print a table of the project's environments, or with `everywhere` of all on this machine."""
    if everywhere:
        _list_all(as_json)
    else:
        _list_projects_own(as_json)


def _list_projects_own(as_json: bool) -> None:
    """Print the project's environments, and how to delete each that provision.toml doesn't name."""
    found = list_environments(reporter)
    rows = [["Name", "TensorFlow", "Python", "Source", "Lock", "State", "Folder"]]
    for entry in found:
        sources = ", ".join(
            f"{entry.sources.get(platform, 'auto')} on {platform}" for platform in entry.platforms
        )
        state = entry.state.replace("-", " ")
        folder = shown_path(entry.prefix)
        rows.append(
            [entry.name, entry.tensorflow, entry.python, sources, entry.lock, state, folder]
        )

    text = table(rows) if found else "No environments here. Make one: provision create --tf 2.10"
    for entry in found:
        if entry.state == "orphaned":
            delete = reporter.command(Command("delete", name=entry.name))
            text += f"\nprovision.toml doesn't name {entry.name}. To delete it: {delete}"
    emit(as_json, {"environments": [asdict(entry) for entry in found]}, text)


def _list_all(as_json: bool) -> None:
    """Print every environment that the user has made on this machine, with its size."""
    found = list_all(reporter)
    rows = [["Name", "TensorFlow", "Python", "Size", "Unshared", "Folder"]]
    for entry in found:
        sizes = [size_text(entry.size_bytes), size_text(entry.own_bytes)]
        rows.append([entry.name, entry.tensorflow, entry.python, *sizes, str(entry.prefix)])

    if found:
        text = (
            f"{table(rows)}\nEnvironments share files with the cache. To get one's space back:\n"
            "`provision delete` in its project, then `provision cache prune`."
        )
    else:
        text = "No environments yet. Make one: provision create --tf 2.10"
    emit(as_json, {"environments": [asdict(entry) for entry in found]}, text)
