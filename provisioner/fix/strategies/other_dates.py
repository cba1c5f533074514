"""Everything but TensorFlow as it was on an earlier or a later day, which may precede the release.

This finds a package that nothing names, and several that must move together.
"""

import datetime
from collections.abc import Iterator

from provisioner.catalog.caps import capped_packages
from provisioner.fix.change import Change
from provisioner.fix.dates import Part, change_of, parts_on, smallest_of
from provisioner.fix.diagnosis import Diagnosis
from provisioner.fix.environment import TENSORFLOW
from provisioner.fix.oracle import Oracle
from provisioner.fix.search import Effort, Verdict, nearest
from provisioner.fix.versions import Versions, versions_of
from provisioner.planning.plan import BOOTSTRAP

_STRIDE = datetime.timedelta(days=183)
_FIRST_DAY = datetime.date(2016, 1, 1)


def changes(diagnosis: Diagnosis, oracle: Oracle) -> Iterator[Change]:
    packages = versions_of(diagnosis.environment, _movable(diagnosis))
    for newer in (False, True):
        options = _options(packages, newer=newer)

        def judge(index: int, options: list[list[Part]] = options) -> Verdict:
            return oracle.judge(change_of(options[index]))

        if (found := nearest(range(len(options)), judge, Effort.BRIEF)) is not None:
            yield smallest_of(options[found], oracle)


def _movable(diagnosis: Diagnosis) -> list[str]:
    """The suspects first. The user's pins stay, and so does what was verified with TensorFlow and
    serves it alone, unless it is known to have broken some release."""
    environment = diagnosis.environment
    tensorflows = environment.with_dependencies([TENSORFLOW]) | {*BOOTSTRAP}
    # An old pytest would only keep the test from starting.
    runners = environment.with_dependencies(n for n in environment.installed if "pytest" in n)
    others = [name for name in diagnosis.loaded_packages if name not in tensorflows | runners]
    wanted = environment.with_dependencies([*diagnosis.suspects, *others])
    if diagnosis.involves_tensorflow:
        wanted |= set(capped_packages())
    loaded = [
        name for name in diagnosis.loaded_packages if name in wanted and name not in BOOTSTRAP
    ]
    names = dict.fromkeys([*diagnosis.suspects, *loaded])
    return [name for name in names if not environment.is_pinned(name)]


def _options(packages: list[Versions], *, newer: bool) -> list[list[Part]]:
    """What moves on each half year's day, the nearest first. Days that move the same count once."""
    today = datetime.date.today()
    days = [today - _STRIDE * count for count in range((today - _FIRST_DAY) // _STRIDE)]
    options = [parts_on(day, packages, newer=newer) for day in (days[::-1] if newer else days)]
    if not any(each.day_of(each.installed) for each in packages):  # the index gives no dates
        sides = [(each, each.within_reach(newer=newer)) for each in packages]
        longest = max((len(side) for _, side in sides), default=0)
        options = [[(p, side[:n][-1]) for p, side in sides if side] for n in range(1, longest + 1)]
    return [list(each) for each in dict.fromkeys(map(tuple, options)) if each]
