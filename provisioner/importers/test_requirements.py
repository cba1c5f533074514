"""The packages that a project lists for its tests."""

import re
from contextlib import suppress
from pathlib import Path

from provisioner.errors import ProvisionError
from provisioner.importers.discovery import optional_groups
from provisioner.importers.infer.merging import as_requirement
from provisioner.importers.listing import Entry, ImportReport
from provisioner.importers.rules import is_listed, is_tensorflow, reason_to_drop
from provisioner.project.requirements import Requirement


def requirements_for_tests(root: Path) -> list[Requirement]:
    """All of a group that is named for tests, and of one for developers what only tests use."""
    entries: list[Entry] = []
    with suppress(ProvisionError):  # the tests themselves show what they lack
        for group, listed in optional_groups(root).items():
            if re.search(r"\b(py|unit)?test(s|ing)?\b", group):
                entries += listed
            elif re.search(r"\b(dev|devel|develop|development|ci)\b", group):
                entries += [entry for entry in listed if is_listed(entry.name, "for-tests")]
    return [as_requirement(entry, root, ImportReport()) for entry in entries if _is_wanted(entry)]


def _is_wanted(entry: Entry) -> bool:
    """An address or a folder takes a yes, and is asked for when a test turns out to need it."""
    if entry.url or entry.path or entry.conda or entry.name == "python":
        return False
    is_ours_to_choose = is_tensorflow(entry.name) or reason_to_drop(entry.name, locked=False)
    return not (is_ours_to_choose or is_listed(entry.name, "not-for-tests"))
