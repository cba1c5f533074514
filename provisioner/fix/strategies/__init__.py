"""The ways to look for a cure, in the order in which they are tried.

Each yields changes, the least disturbing first, and the program judges them. One may decline, but
none can stop another.
"""

import os
from collections.abc import Callable, Iterator

from provisioner.fix.change import Change
from provisioner.fix.diagnosis import Diagnosis
from provisioner.fix.oracle import Oracle
from provisioner.fix.strategies import (
    cpu_build,
    damaged_package,
    failing_import,
    known_rule,
    missing_name,
    missing_package,
    missing_plugin,
    other_dates,
    other_python,
    other_release,
    saved_model,
    suspect_versions,
)

Strategy = Callable[[Diagnosis, Oracle], Iterator[Change]]

# These read the error, and know or guess the cure without running the program.
_SHORTCUTS: list[Strategy] = [
    damaged_package.changes,
    cpu_build.changes,
    saved_model.changes,
    missing_plugin.changes,
    missing_package.changes,
    missing_name.changes,
    known_rule.changes,
    failing_import.changes,
]
# These ask the program, so they need no knowledge of its error.
# The light ones download little, and are all that an error gets if the program caught it.
LIGHT_SEARCHES: list[Strategy] = [
    other_release.keras2,
    suspect_versions.changes,
    other_dates.changes,
]
SEARCHES: list[Strategy] = [
    *LIGHT_SEARCHES,
    other_release.changes,
    suspect_versions.on_an_older_release,
    other_python.changes,
]


def shortcuts() -> list[Strategy]:
    """Return the strategies that read the error, or none under PROVISION_FIX_SHORTCUTS=0.

    That switch shows what the searches do alone.
    """
    return [] if os.environ.get("PROVISION_FIX_SHORTCUTS") == "0" else _SHORTCUTS
