"""Files in which git has left the markers of a merge conflict."""

import re

from provisioner.advice import Advice
from provisioner.errors import ProvisionError

_MARKER = r"(<{7}|\|{7}|={7}|>{7})(?: .*)?$"
# Which of ours, the common ancestor and theirs the lines after a marker belong to.
_SIDES_AFTER = {"<": (0,), "|": (1,), "=": (2,), ">": (0, 1, 2)}


def has_conflicts(text: str) -> bool:
    return "\n<<<<<<<" in f"\n{text}" and "\n>>>>>>>" in text


def sides_of(text: str) -> tuple[str, str, str]:
    """Ours, the ancestor's and theirs. The ancestor's is "" unless git wrote it too."""
    sides: tuple[list[str], ...] = ([], [], [])
    current = _SIDES_AFTER[">"]
    for line in text.splitlines(keepends=True):
        if re.match(_MARKER, line):
            current = _SIDES_AFTER[line[0]]
            continue
        for side in current:
            sides[side].append(line)
    ours, ancestor, theirs = map("".join, sides)
    return ours, ancestor if "\n|||||||" in text else "", theirs


def unmerged(code: str, what: object, command: tuple[str, ...]) -> ProvisionError:
    fix = Advice("Run `{command}`, which keeps what both branches asked for.", command)
    return ProvisionError(code, f"{what} holds the markers of a merge conflict.", fix)
