"""All that was tried for one failure, and whether that shows it to be the program's own."""

from dataclasses import dataclass, field

from provisioner.failure.failure import CRASH, IGNORED_ARGUMENT
from provisioner.fix.diagnosis import Diagnosis
from provisioner.fix.oracle import Experiment, NotReproduced
from provisioner.fix.search import Verdict
from provisioner.fix.trials import NoMoreTrials


@dataclass
class Attempt:
    diagnosis: Diagnosis
    experiments: list[Experiment] = field(default_factory=list)
    cure: Experiment | None = None
    questions: list[str] = field(default_factory=list)  # that weren't answered with yes
    was_searched: bool = False  # whether every search that applies came to its end
    left_over: "Attempt | None" = None  # for the error that the cure uncovered in its statement
    cut_short: NoMoreTrials | NotReproduced | None = None

    @property
    def is_own_error(self) -> bool:
        """An input is missing, or the user's statement failed in the same way in every trial that
        got as far as that."""
        diagnosis, failure = self.diagnosis, self.diagnosis.failure
        if diagnosis.need:
            return False
        if diagnosis.missing_input or diagnosis.lost_module:
            return True
        if not self.was_searched or self.cure or self.questions or self._points_elsewhere:
            return False
        was_recorded = bool(failure.part)  # or another Python ran it, which no trial changes
        if failure.kind in (CRASH, IGNORED_ARGUMENT) or not (failure.own_frames and was_recorded):
            return False
        verdicts = {each.verdict for each in self.experiments}
        if diagnosis.own_syntax:
            verdicts.add(
                Verdict.SAME if diagnosis.pythons_that_cannot_read_it else Verdict.UNUSABLE
            )
        return not verdicts or verdicts - {Verdict.UNUSABLE} == {Verdict.SAME}

    @property
    def _points_elsewhere(self) -> bool:
        """Whether there is a sign that the environment is at fault, though nothing cured it."""
        diagnosis = self.diagnosis
        return (
            diagnosis.failure.is_in_an_import
            or any(not each.frame.is_own for each in diagnosis.missing_names)
            or any(each.change.is_explained for each in self.experiments)
            or (bool(diagnosis.findings) and not diagnosis.meant)
        )
