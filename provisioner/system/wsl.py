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


class Caller(NamedTuple):
    """What the Windows side tells the Linux side. Paths are Linux's, but for `launcher`."""

    folder: str  # the current one
    lifeline: str  # a file that exists while the caller does, and grows with each Ctrl-C
    variables: dict[str, str]
    shell: str
    jupyter_folder: str  # "" if WSL can't reach it
    launcher: list[str]  # how a Windows program starts this tool

    @property
    def status_file(self) -> str:
        """Empty once the command has started. Then it gets the exit status."""
        return f"{self.lifeline}.status"


@cache
def caller() -> Caller | None:
    """Set only in a command that Windows has forwarded, and not in those that it starts."""
    told = os.environ.pop(CALLER_VARIABLE, "")
    return Caller(**json.loads(told)) if told else None


def is_wsl() -> bool:
    """Whether this is Linux inside WSL2, in any distribution."""
    if sys.platform != "linux":
        return False
    # A kernel that the user built needn't name Microsoft.
    return "WSL_DISTRO_NAME" in os.environ or "microsoft" in os.uname().release.lower()


def in_our_distribution() -> bool:
    return os.environ.get("WSL_DISTRO_NAME") == DISTRIBUTION and os.path.isdir(TOOLS)


def is_on_a_windows_drive(path: str | Path) -> bool:
    """For Linux inside WSL2."""
    return bool(re.match(r"/mnt/[a-z](/|$)", os.fspath(path))) and is_wsl()


def windows_path(path: str | Path) -> str:
    """Windows' name for an absolute path of our distribution."""
    text = os.fspath(path)
    if on_a_drive := re.fullmatch(r"/mnt/([a-z])(?:/(.*))?", text, re.DOTALL):
        letter, rest = on_a_drive.groups("")
        return f"{letter.upper()}:\\" + rest.replace("/", "\\")
    return SHARE + text.replace("/", "\\")


def word_for_the_user(word: str) -> str:
    """One argument of a command. For a user in Windows, a path gets Windows' spelling."""
    return windows_path(word) if caller() and _paths_in_text().match(word) else word


def text_for_the_user(text: str) -> str:
    """The same for each path in a message."""
    if not caller():
        return text
    return _paths_in_text().sub(lambda path: windows_path(path[0]), text)


@cache
def _paths_in_text() -> re.Pattern[str]:
    """A path ends at a space, unless it is one that leads to the caller's folder."""
    called = caller()
    here = Path(called.folder if called else "/")
    spaced = [re.escape(str(folder)) for folder in (here, *here.parents) if " " in str(folder)]
    starts = "|".join([*spaced, "/mnt/[a-z](?=/)", f"{OWN_FOLDER}(?=/)", "/root(?=/)"])
    return re.compile(rf"(?<![\w/.:~-])(?:{starts})(?:/\S*)?")
