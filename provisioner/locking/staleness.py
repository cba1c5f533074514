"""Noticing a version that was years out of date on the day that a request is resolved as of.

A solver goes back as far as it must, even if all that the later versions lack is a wheel of that
time for something that they need.
"""

import datetime
from collections.abc import Iterable

from packaging.version import Version

from provisioner.engines.index import published
from provisioner.project.requirements import Requirement

_STALE_AFTER = datetime.timedelta(days=2 * 365)
_STILL_IN_USE = datetime.timedelta(days=180)


def floors_for(
    asked: Iterable[Requirement], chosen: dict[str, tuple[str, datetime.date]], as_of: str
) -> list[str]:
    """For each that is stale, a bound at the version that people then had.

    `chosen` gives each package's version, and the day on which that came out.
    """
    day, floors = datetime.date.fromisoformat(as_of), []
    for requirement in asked:
        if not requirement.parsed or requirement.name not in chosen:
            continue
        version, came_out = chosen[requirement.name]
        if day - came_out > _STALE_AFTER:
            versions = published(requirement.name)
            allowed = requirement.parsed.specifier.filter(versions)
            in_use = [v for v in allowed if "" < versions[v].day <= str(day - _STILL_IN_USE)]
            if in_use and in_use[-1] > Version(version):
                floors.append(f"{requirement.name}>={in_use[-1]}")
    return floors
