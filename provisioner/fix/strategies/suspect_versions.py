"""Other versions of each package that the failure involves, one package at a time."""

import datetime
from collections.abc import Iterator

from packaging.version import Version

from provisioner.fix.change import Change
from provisioner.fix.dates import VersionMove, change_of, moves_to_day, smallest_cure
from provisioner.fix.diagnosis import Diagnosis
from provisioner.fix.oracle import Oracle
from provisioner.fix.run import may_have_imported_tensorflow
from provisioner.fix.search import Effort, Verdict, nearest_version
from provisioner.fix.versions import Versions, versions_of

# An old version's dependencies are taken as they were this long after it came out.
_TIME_AFTER_RELEASE = datetime.timedelta(days=180)


def changes(diagnosis: Diagnosis, oracle: Oracle) -> Iterator[Change]:
    """Yield each suspect's nearest newer version that cures, and its nearest older one.

    Where trials need no TensorFlow, the first suspect's versions for older Pythons are tried too.
    """
    searches = [
        _SuspectSearch(versions, diagnosis, oracle)
        for versions in versions_of(diagnosis.environment, diagnosis.suspects)
    ]
    for search in searches:
        yield from search.newer()
        yield from search.older()
    if searches and not may_have_imported_tensorflow(diagnosis.failure):
        yield from searches[0].on_older_pythons()


def on_an_older_release(diagnosis: Diagnosis, oracle: Oracle) -> Iterator[Change]:
    """Yield an older version of the first suspect that cures, with a release that can have it.

    A new Python has wheels for only the last year or two of a package, so its oldest version there
    proves little. This search downloads another TensorFlow, so it leaves out a missing key or
    index, which is nearly always about the program's data.
    """
    failure = diagnosis.failure
    if failure.kind in ("KeyError", "IndexError") or not may_have_imported_tensorflow(failure):
        return
    if start := diagnosis.releases.to_older_wheels():
        for versions in versions_of(diagnosis.environment, diagnosis.suspects[:1]):
            yield from _SuspectSearch(versions, diagnosis, oracle).older_after(start)


class _SuspectSearch:
    """The search among the versions of one package, with the program as the judge."""

    def __init__(self, versions: Versions, diagnosis: Diagnosis, oracle: Oracle) -> None:
        self._versions = versions
        self._diagnosis = diagnosis
        self._oracle = oracle
        # By old version, the downgrades of its dependencies without which it was unusable.
        self._dependency_moves: dict[Version, list[VersionMove]] = {}

    def newer(self) -> Iterator[Change]:
        """Yield the loosest bound that cures, from the nearest newer version that does, if any."""
        versions = self._versions
        options = versions.within_reach(newer=True)
        found = nearest_version(options, lambda each: self._oracle.judge(versions.leading_to(each)))
        if not found:
            return

        last_of_series = max(each for each in options if each.release[:2] == found.release[:2])
        for newest in (None, last_of_series, found):  # None is no ceiling at all
            change = versions.limited_to(versions.between(found, newest), found)
            if self._oracle.judge(change).is_cure:
                yield change
                return

    def older(self) -> Iterator[Change]:
        """Yield the nearest older version that cures, with the older dependencies that it needs."""
        if found := nearest_version(self._versions.within_reach(newer=False), self._judge_older):
            change = self._versions.leading_to(found)
            yield smallest_cure(self._dependency_moves.get(found, []), self._oracle, beside=change)

    def _judge_older(self, version: Version) -> Verdict:
        """Return how the program fares with an older version of the package.

        An old version often fails only beside today's NumPy. So one that is unusable gets a second
        chance with the dependencies of its own time, which are remembered if they help.
        """
        change = self._versions.leading_to(version)
        verdict = self._oracle.judge(change)
        if verdict is not Verdict.UNUSABLE:
            return verdict

        moves = self._dependencies_of_its_time(version)
        if not moves:
            return verdict
        verdict = self._oracle.judge(change_of(moves).then(change))
        if verdict is not Verdict.UNUSABLE:
            self._dependency_moves[version] = moves
        return verdict

    def _dependencies_of_its_time(self, version: Version) -> list[VersionMove]:
        """Return the downgrades that take the package's dependencies back to this version's time.

        Only those move that the program imported and the user didn't pin.
        """
        day = self._versions.day_of(version)
        if not day:
            return []
        environment = self._diagnosis.environment
        package = self._versions.package
        dependencies = environment.with_dependencies([package]) - {package}
        movable = [
            name
            for name in self._diagnosis.loaded_packages
            if name in dependencies and not environment.is_pinned(name)
        ]
        its_time = datetime.date.fromisoformat(day) + _TIME_AFTER_RELEASE
        return moves_to_day(its_time, versions_of(environment, movable), newer=False)

    def on_older_pythons(self) -> Iterator[Change]:
        """Yield the nearest older version that cures but needs another Python or release."""

        def judge(version: Version) -> Verdict:
            """Return how the program fares with this version, on a Python for it."""
            change = self._with_a_python_for(version)
            return self._oracle.judge(change) if change else Verdict.UNUSABLE

        found = nearest_version(self._versions.beyond_reach(newer=False), judge, Effort.BRIEF)
        if found and (change := self._with_a_python_for(found)):
            yield change

    def older_after(self, start: Change) -> Iterator[Change]:
        """Yield the nearest older version that cures on the release and Python that `start` sets.

        All trials share that one TensorFlow. The version that is found is then also yielded with
        the nearest Python and release that can have it, which disturbs less if it cures too.
        """
        versions = self._versions
        caps = self._diagnosis.releases.caps_of(start.edit.set["tensorflow"])
        options = [
            version
            for version in versions.beyond_reach(newer=False)
            if start.edit.set["python"] in versions.pythons_for(version)
            and all(cap.allows(str(version)) for cap in caps if cap.package == versions.package)
        ]

        def judge(version: Version) -> Verdict:
            """Return how the program fares with this version, on that release and Python."""
            return self._oracle.judge(start.then(versions.leading_to(version)))

        if found := nearest_version(options, judge, Effort.BRIEF):
            yield start.then(versions.leading_to(found))
            if nearer := self._with_a_python_for(found):
                yield nearer

    def _with_a_python_for(self, version: Version) -> Change | None:
        """Return the change to this version and a Python for it, or None if no release fits."""
        versions = self._versions
        pin = f"{versions.package}=={version}"
        edit = self._diagnosis.releases.to_python(versions.pythons_for(version), pin)
        return Change(edit).then(versions.leading_to(version)) if edit else None
