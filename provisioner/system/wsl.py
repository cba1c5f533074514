"""Our distribution in WSL2, as the rest of the tool needs to know it: its paths and its caller."""

import json
import os
import re
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

DISTRIBUTION = "provision"
OWN_FOLDER = "/opt/provision"
ENVIRONMENTS = f"{OWN_FOLDER}/environments"
TOOLS = f"{OWN_FOLDER}/tools"  # a folder for each copy of this tool, with its Python
SHARE = f"\\\\wsl.localhost\\{DISTRIBUTION}"  # Windows' name for the distribution's files
CALLER_VARIABLE = "_PROVISION_CALLER"
STATUS_SUFFIX = ".status"  # after a lifeline's path, in either system's spelling


class Caller(NamedTuple):
    """What the Windows side tells the Linux side. Paths are Linux's, but for `launcher`."""

    folder: str  # the current folder
    lifeline: str  # a file that exists while the caller does, and grows with each Ctrl-C
    variables: dict[str, str]
    shell: str
    jupyter_folder: str  # "" if WSL can't reach it
    launcher: list[str]  # how a Windows program starts this tool

    @property
    def status_file(self) -> str:
        """The path of the file that tells Windows how the command went.

        It is empty once the command has started, and then gets the exit status.
        """
        return self.lifeline + STATUS_SUFFIX


@cache
def caller() -> Caller | None:
    """Return what Windows told this command when it forwarded it to WSL2, or None if it didn't.

    The variable is removed, so the programs that this command starts don't see it.
    """
    told = os.environ.pop(CALLER_VARIABLE, "")
    return Caller(**json.loads(told)) if told else None


def is_wsl() -> bool:
    """Whether this is Linux inside WSL, in any distribution.

    It goes by a variable and the kernel's name, so WSL1 and a container on WSL2's kernel count too.
    """
    if sys.platform != "linux":
        return False
    # A kernel that the user built needn't name Microsoft.
    return "WSL_DISTRO_NAME" in os.environ or "microsoft" in os.uname().release.lower()


def in_our_distribution() -> bool:
    """Whether this is running inside provision's own distribution in WSL2."""
    return os.environ.get("WSL_DISTRO_NAME") == DISTRIBUTION and os.path.isdir(TOOLS)


def is_on_a_windows_drive(path: str | Path) -> bool:
    """Whether this is Linux inside WSL2, and `path` is on one of Windows' drives, as /mnt/c is."""
    return bool(re.match(r"/mnt/[a-z](/|$)", os.fspath(path))) and is_wsl()


def windows_path(path: str | Path) -> str:
    """Return Windows' name for an absolute path of our distribution."""
    text = os.fspath(path)
    if on_a_drive := re.fullmatch(r"/mnt/([a-z])(?:/(.*))?", text, re.DOTALL):
        letter, rest = on_a_drive.groups("")
        return f"{letter.upper()}:\\" + rest.replace("/", "\\")
    return SHARE + text.replace("/", "\\")


def word_for_the_user(word: str) -> str:
    """Return a command's argument, in Windows' spelling if it is a path and the user is there."""
    return windows_path(word) if caller() and _paths_in_text().match(word) else word


def text_for_the_user(text: str) -> str:
    """Return a message with its paths in Windows' spelling, if the command was typed there."""
    if not caller():
        return text
    return _paths_in_text().sub(lambda path: windows_path(path[0]), text)


@cache
def _paths_in_text() -> re.Pattern[str]:
    """Return a pattern for Linux paths in a text: on Windows' drives, in our folder or in /root.

    A path ends at a space, unless that is in the name of the caller's folder or of one above it.
    """
    called = caller()
    here = Path(called.folder if called else "/")
    spaced = [re.escape(str(folder)) for folder in (here, *here.parents) if " " in str(folder)]
    starts = "|".join([*spaced, "/mnt/[a-z](?=/)", f"{OWN_FOLDER}(?=/)", "/root(?=/)"])
    return re.compile(rf"(?<![\w/.:~-])(?:{starts})(?:/\S*)?")
