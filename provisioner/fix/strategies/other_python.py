"""Other Pythons."""

from collections.abc import Iterator

from provisioner.failure.failure import CRASH
from provisioner.fix.change import Change
from provisioner.fix.diagnosis import Diagnosis
from provisioner.fix.oracle import Oracle
from provisioner.fix.progress import is_of_an_interface
from provisioner.fix.pythons import pythons_beside
from provisioner.fix.search import Verdict, nearest

_ALSO_BY_PYTHON = (
    "TypeError",
    "ValueError",
    "RuntimeError",
    "PicklingError",
    "UnpicklingError",
    CRASH,
)


def changes(diagnosis: Diagnosis, oracle: Oracle) -> Iterator[Change]:
    """Each Python has its own wheel of TensorFlow. So unless the failure comes before that is
    imported, only this release's Pythons are tried."""
    failure, environment = diagnosis.failure, diagnosis.environment
    if not _may_be_pythons(diagnosis):
        return
    needs_tensorflow = not failure.loaded or "tensorflow" in failure.loaded

    def change_for(python: str) -> Change | None:
        return next(map(Change, diagnosis.releases.to_python([python])), None)

    def judge(python: str) -> Verdict:
        if diagnosis.own_syntax:  # which a bare Python can judge, with no TensorFlow fetched
            answer = diagnosis.probes.ask_python(diagnosis.own_syntax, python)
            if not (answer and answer.score):
                return Verdict.SAME if answer else Verdict.UNUSABLE
        change = change_for(python)
        return oracle.judge(change) if change else Verdict.UNUSABLE

    for side in pythons_beside(environment.python_version):
        options = [p for p in side if p in environment.release.pythons or not needs_tensorflow]
        # Python never takes a change back, so its far end tells whether to look any nearer.
        usable = (python for python in reversed(options) if judge(python) is not Verdict.UNUSABLE)
        if (farthest := next(usable, "")) and judge(farthest).is_cure:
            found = nearest(options[: options.index(farthest) + 1], judge)
            yield from filter(None, [change_for(found or farthest)])


def _may_be_pythons(diagnosis: Diagnosis) -> bool:
    failure = diagnosis.failure
    if not (is_of_an_interface(failure) or failure.kind in _ALSO_BY_PYTHON):
        return False
    is_the_languages = not (diagnosis.suspects or diagnosis.involves_tensorflow)
    return diagnosis.involves_python or failure.kind == "SyntaxError" or is_the_languages
