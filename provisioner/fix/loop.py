"""Run the program, cure each failure in trials, save the cures together, and run it again."""

from dataclasses import replace

from provisioner.failure.failure import Failure, Fate
from provisioner.fix import gpu, keeping, report
from provisioner.fix.attempt import Attempt
from provisioner.fix.cure import CureFinder
from provisioner.fix.oracle import NotReproduced, Stage
from provisioner.fix.program import Program
from provisioner.fix.progress import is_same
from provisioner.fix.run import Run, page_to_ask_for
from provisioner.fix.trials import NoMoreTrials

_MOST_DEAD_ENDS = 3  # failures that are searched in vain; as many again of those that were caught


class Fixer:
    def __init__(self, program: Program, finder: CureFinder, timeout: float | None) -> None:
        self._program, self._finder, self._timeout = program, finder, timeout
        self._trials, self._consent = finder.trials, finder.consent
        self._host, self._reporter = finder.host, finder.reporter
        self.stage = Stage((), finder.trials.origin, Run(), is_saved=True)
        self.dead_ends: list[Attempt] = []

    def fix(self) -> None:
        """Leaves what was kept and the last run in `stage`, and the rest in `dead_ends`."""
        self._run_for_real()
        while True:
            reached, known = self.stage, len(self.dead_ends)
            while further := self._cure_one(reached):
                reached = further
            if reached is not self.stage:
                self._keep(reached)
            elif any(map(_may_have_failed_only_once, self.dead_ends[known:])):
                self._reporter.say("\nIt didn't fail in a trial with no change. Running it again")
                self._run_for_real()
            elif with_gpu := gpu.restore(self.stage, self._host, self._consent, self._reporter):
                self._trials.origin = replace(self._trials.origin, local=with_gpu.local)
                self.stage = self.stage._replace(locked=with_gpu)
                self._run_for_real()
            else:
                return

    def _run_for_real(self) -> None:
        locked = self.stage.locked
        run = self._program.run(locked, self._timeout, gpu.is_expected(locked, self._host))
        self.stage = self.stage._replace(run=run)

    def _cure_one(self, stage: Stage) -> Stage | None:
        """The stage after the first of its failures that can be cured."""
        for failure in stage.run.failures:
            if self._is_worth_an_attempt(failure):
                self._reporter.say(f"\n{report.opening(failure)}")
                attempt = self._finder.attempt(stage, failure)
                if further := self._accepted(attempt, stage):
                    return further
                self.dead_ends.append(attempt)
        return None

    def _is_worth_an_attempt(self, failure: Failure) -> bool:
        """Errors that the program got over don't use up the search for one that it didn't."""
        if any(is_same(failure, each.diagnosis.failure) for each in self.dead_ends):
            return False
        counted = [
            each
            for each in self.dead_ends
            if failure.fate is Fate.CAUGHT or each.diagnosis.failure.fate is not Fate.CAUGHT
        ]
        is_blocked = any(e.questions or isinstance(e.cut_short, NoMoreTrials) for e in counted)
        return len(counted) < _MOST_DEAD_ENDS and not is_blocked

    def _accepted(self, attempt: Attempt, stage: Stage) -> Stage | None:
        """The stage after its cure, if it has one and the user agrees."""
        cure = attempt.cure
        if not (cure and cure.after) or cure.change.obstacle:
            return None
        self._reporter.say(f"It gets past that with {cure.change}.")
        question = self._consent.question_for(stage.locked, cure.after.locked)
        if not self._consent.to(question):
            attempt.questions = [question]
            return None
        self._consent.note_chosen(cure.change.edit)
        if attempt.left_over:
            self.dead_ends.append(attempt.left_over)
        return cure.after

    def _keep(self, reached: Stage) -> None:
        """If the program then fails as it did, a trial had stopped too soon or run another way."""
        before = self.stage
        cured = reached.steps[len(before.steps)].failure
        reached = keeping.without_needless_steps(reached, self._trials)
        self._reporter.say(f"\nKeeping {reached.change}")
        warnings = self._trials.warnings.get(reached.locked.lock_text, [])
        self.stage = keeping.save(reached, before, warnings, self._host, self._reporter)
        self._reporter.say("\nRunning the program again")
        self._run_for_real()
        if any(is_same(cured, each) for each in self.stage.run.failures):
            self._reporter.say("\nIt still fails as it did, so that change is taken back.")
            self.stage = keeping.save(before, self.stage, [], self._host, self._reporter)
            self.dead_ends.append(Attempt(self._finder.diagnose(self.stage, cured)))


def _may_have_failed_only_once(attempt: Attempt) -> bool:
    """Not where it took a request that we can't send again: without that, any run would pass."""
    failure = attempt.diagnosis.failure
    can_recur = not failure.request or bool(page_to_ask_for(failure))
    return isinstance(attempt.cut_short, NotReproduced) and can_recur
