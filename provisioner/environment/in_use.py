"""Refusing to change an environment that is in use: on Windows, a program locks its files."""

import os
from pathlib import Path

from provisioner.errors import ProvisionError
from provisioner.system.running import programs_in

_MOST_PROGRAMS_NAMED = 3
_UNCHANGED = "Nothing was changed."


def refuse_if_in_use(prefix: Path, outcome: str = _UNCHANGED) -> None:
    """On Windows, raise if any of the programs in the environment at `prefix` is running.

    A file that some other program holds open isn't noticed here, but makes renaming the folder
    fail. `outcome` is the message's last sentence.
    """
    if os.name != "nt":
        return
    if programs := programs_in(prefix):
        raise in_use_error(prefix, programs, outcome)


def in_use_error(path: Path, programs: list[str], outcome: str = _UNCHANGED) -> ProvisionError:
    """Return the error for a file or folder that `programs` hold, or an unknown one if none."""
    fixes = ["Close Jupyter, Spyder, your editor and any terminal that uses it, then try again."]
    if not programs:
        fixes.append("If none does, a virus scanner may: try again in a minute.")
    holders = ", ".join(programs[:_MOST_PROGRAMS_NAMED]) or "another program"
    message = f"{path} is in use by {holders}. {outcome}"
    return ProvisionError("environment-in-use", message, *fixes)
