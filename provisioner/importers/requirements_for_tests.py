"""The packages that a project lists for its tests."""

import re
from contextlib import suppress
from pathlib import Path

from provisioner.errors import ProvisionError
from provisioner.importers.extras import optional_groups
from provisioner.importers.infer.merging import as_requirement
from provisioner.importers.listing import Entry, ImportReport
from provisioner.importers.rules import is_listed, is_tensorflow, reason_to_drop
from provisioner.project.requirements import Requirement

# Patterns for the name of an optional group.
_FOR_TESTS = r"\b(py|unit)?test(s|ing)?\b"
_FOR_DEVELOPERS = r"\b(dev|devel|develop|development|ci)\b"


def requirements_for_tests(root: Path) -> list[Requirement]:
    """Return the requirements that the project in `root` lists for its tests.

    They come from its groups for tests, and of a group for developers only the packages that tests
    use count. TensorFlow, linters, addresses, folders and the like are left out. If a file can't be
    understood, there are none.
    """
    entries: list[Entry] = []
    with suppress(ProvisionError):  # the tests themselves show what they lack
        for group, listed in optional_groups(root).items():
            if re.search(_FOR_TESTS, group):
                entries += listed
            elif re.search(_FOR_DEVELOPERS, group):
                entries += [entry for entry in listed if is_listed(entry.name, "for-tests")]
    return [as_requirement(entry, root, ImportReport()) for entry in entries if _is_wanted(entry)]


def _is_wanted(entry: Entry) -> bool:
    """Whether a package that is listed for the tests should be installed without asking.

    An address or a folder needs the user's yes, so it waits until a test turns out to need it. Nor
    are conda's packages wanted, or linters, other frameworks and what we choose ourselves.
    """
    if entry.url or entry.path or entry.conda or entry.name == "python":
        return False
    is_ours_to_choose = is_tensorflow(entry.name) or reason_to_drop(entry.name, locked=False)
    return not (is_ours_to_choose or is_listed(entry.name, "not-for-tests"))
