"""`provision list`."""

from dataclasses import asdict
from typing import Annotated

from provisioner.cli.arguments import JsonFlag, option
from provisioner.cli.render.output import emit, reporter, shown, table
from provisioner.commands.list import list_all, list_environments
from provisioner.problems import Command
from provisioner.reporting import size_text


def list_(
    everywhere: Annotated[
        bool, option("All that you made on this machine, with sizes.", "--all", "-a")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    if everywhere:
        return _list_all(as_json)
    found = list_environments(reporter)
    rows = [["Name", "TensorFlow", "Python", "Source", "Lock", "State", "Folder"]]
    for entry in found:
        sources = ", ".join(f"{entry.sources.get(p, 'auto')} on {p}" for p in entry.platforms)
        state, folder = entry.state.replace("-", " "), shown(entry.prefix)
        rows.append(
            [entry.name, entry.tensorflow, entry.python, sources, entry.lock, state, folder]
        )
    text = table(rows) if found else "No environments here. Make one: provision create --tf 2.10"
    for entry in (entry for entry in found if entry.state == "orphaned"):
        delete = reporter.command(Command("delete", name=entry.name))
        text += f"\nprovision.toml no longer names {entry.name}. To delete it: {delete}"
    return emit(as_json, {"environments": [asdict(entry) for entry in found]}, text)


def _list_all(as_json: bool) -> None:
    found = list_all(reporter)
    rows = [["Name", "TensorFlow", "Python", "Size", "Unshared", "Folder"]]
    for entry in found:
        sizes = map(size_text, (entry.size_bytes, entry.own_bytes))
        rows.append([entry.name, entry.tensorflow, entry.python, *sizes, str(entry.prefix)])
    text = f"{table(rows)}\nEnvironments share files with the cache. To get one's space back:\n"
    text += "`provision delete` in its project, then `provision cache prune`."
    none = "No environments yet. Make one: provision create --tf 2.10"
    emit(as_json, {"environments": [asdict(entry) for entry in found]}, text if found else none)
