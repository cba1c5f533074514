"""Keeping a trial from changing the user's project."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_EACCES = 13
# Python's audit events that change a file, each with the number of paths that it starts with.
_CHANGES = {"os.mkdir": 1, "os.remove": 1, "os.rename": 2, "os.rmdir": 1, "shutil.rmtree": 1}


def protect(folder: str) -> None:
    """Make Python refuse to write, make, rename or delete the project's files.

    A trial runs in a copy of the project, but may work out the way to the project itself. The file
    `protected` in the records' `folder` names the project, and then folders that may still change,
    as the one above `folder` may too. Native code and other programs aren't held back.
    """
    with open(os.path.join(folder, "protected"), "rb") as file:
        folders = [*os.fsdecode(file.read()).split("\0"), os.path.dirname(folder)]
    project, *allowed = (os.path.normcase(each) + os.sep for each in folders)

    def refuse_changes(event: str, arguments: "Any") -> None:
        """Raise PermissionError if this audit event would change a file of the project."""
        if event in _CHANGES:
            paths = arguments[: _CHANGES[event]]
        elif event == "open":
            file, flags = arguments[0], arguments[2]
            paths = [file] if flags & (os.O_WRONLY | os.O_RDWR) else []
        else:
            return

        for path in paths:
            if isinstance(path, int):  # a file descriptor
                continue
            real = os.path.normcase(os.path.realpath(os.fsdecode(path)))
            if real.startswith(project) and not real.startswith(tuple(allowed)):
                raise PermissionError(_EACCES, "A trial may not change the project", path)

    sys.addaudithook(refuse_changes)
