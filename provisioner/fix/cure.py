"""Looking for the smallest cure of one failure."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from provisioner.failure.causes import place_of
from provisioner.failure.failure import Failure, Fate
from provisioner.fix import strategies
from provisioner.fix.attempt import Attempt
from provisioner.fix.change import Change
from provisioner.fix.consent import Consent
from provisioner.fix.diagnosis import Diagnosis, moved_to_prefix
from provisioner.fix.disturbance import SMALL, moves
from provisioner.fix.environment import Environment
from provisioner.fix.oracle import Experiment, NotReproduced, ProgramOracle, Stage
from provisioner.fix.probes.runner import ProbeRunner
from provisioner.fix.progress import Order, is_interface_error, order
from provisioner.fix.search import Verdict
from provisioner.fix.strategies import Strategy
from provisioner.fix.trials import NoMoreTrials, Trials
from provisioner.reporting import Reporter
from provisioner.system.host import Host

_MOST_IN_A_CHAIN = 3  # changes that get nowhere until the last of them is made
_LONG_SEARCH = 300  # seconds; the user is asked before a longer one
# For the estimate of how long a search takes.
_USUAL_TRIALS = 12
_SECONDS_TO_INSTALL = 5


@dataclass
class CureFinder:
    """Diagnoses failures and searches for their cures, with what all those searches share."""

    trials: Trials
    consent: Consent
    host: Host
    scratch: Path  # a temporary folder, for the Pythons that probes run in
    reporter: Reporter
    # By fingerprint, a copy of the environment of each stage that isn't saved.
    _snapshots: dict[str, Path] = field(default_factory=dict)

    def attempt(self, stage: Stage, failure: Failure) -> Attempt:
        """Search for the smallest cure of one of the stage's failures, and return how that went.

        Nothing is saved. The user may be asked before a trial, but not yet whether to keep the
        cure.
        """
        return _Search(self, stage, failure, depth=1).run(with_searches=True)

    def diagnose(self, stage: Stage, failure: Failure) -> Diagnosis:
        """Return what is known of one of the stage's failures before anything is tried.

        A stage that isn't saved exists only in the trials' environment, which the next trial
        changes. So its diagnosis gets a snapshot of that to look into.
        """
        prefix = stage.locked.prefix
        if not stage.is_saved:
            fingerprint = self.trials.fingerprint(stage.locked, stage.change)
            if fingerprint not in self._snapshots:
                self._snapshots[fingerprint] = self.trials.snapshot(stage.change)
            prefix = self._snapshots[fingerprint]
            failure = moved_to_prefix(failure, str(self.trials.prefix), str(prefix))

        environment = Environment.of(stage.locked, prefix)
        probes = ProbeRunner(environment, self.scratch, self.reporter)
        moved_by_us = tuple(
            move.package for move in moves(self.trials.origin, stage.locked) if move.old
        )
        return Diagnosis(failure, stage.run, environment, self.host, probes, moved_by_us)


class _Search:
    """One search for the cure of one failure. It fills in an `Attempt` as it goes."""

    def __init__(self, finder: CureFinder, stage: Stage, failure: Failure, depth: int) -> None:
        """Diagnose the failure, and get ready to judge changes to the stage.

        `depth` starts at 1, and grows by one in the search for an error that a change led to.
        """
        self._finder = finder
        self._depth = depth
        diagnosis = finder.diagnose(stage, failure)
        self._oracle = ProgramOracle(finder.trials, stage, failure, diagnosis.model_failure)
        self._attempt = Attempt(diagnosis)
        self._offered: set[str] = set()  # the changes so far, by their descriptions

    def run(self, *, with_searches: bool) -> Attempt:
        """Try the shortcuts and then, if `with_searches`, the searches. Return how that went.

        The searches are left out if a shortcut settles it, or if a question got no yes. Nothing is
        tried for what only a person can supply.
        """
        attempt = self._attempt
        if attempt.diagnosis.need_for_a_person:
            return attempt

        try:
            self._try_strategies(strategies.shortcuts())
            if with_searches and not (self._is_settled or attempt.questions):
                self._try_searches()
        except NoMoreTrials as ending:
            attempt.cut_short = ending
        except NotReproduced as ending:
            attempt.cut_short = ending
            attempt.cure = None
        attempt.experiments = list(self._oracle.experiments.values())
        return attempt

    def _try_searches(self) -> None:
        """Try the strategies that search by running the program, unless no version could help.

        The user is asked first if that may take long, or needs a large copy of the project.
        """
        diagnosis = self._attempt.diagnosis
        failure = diagnosis.failure
        if diagnosis.is_beyond_versions:
            return

        is_likely_own = bool(diagnosis.intended_name) or not is_interface_error(failure)
        if failure.own_frames and is_likely_own and not self._attempt.cure:
            self._finder.reporter.say(
                f"This may be an error in the program itself: see {place_of(failure)}.\n"
                "Checking whether it fails with other versions too. Ctrl-C stops that."
            )

        seconds = _USUAL_TRIALS * (failure.seconds + _SECONDS_TO_INSTALL)
        question = f"Searching for a cure may take {seconds / 60:.0f} minutes. Go on?"
        if seconds > _LONG_SEARCH and not self._user_agrees(question):
            return
        if not self._user_agrees(self._finder.trials.copy_question):
            return

        # A program may show an error on purpose, which is no reason to fetch much.
        is_caught = failure.fate is Fate.CAUGHT
        self._try_strategies(strategies.LIGHT_SEARCHES if is_caught else strategies.SEARCHES)
        self._attempt.was_searched = True

    @property
    def _is_settled(self) -> bool:
        """Whether the search can stop: its cure is small, or supplies just what was missing.

        A cure with an obstacle never settles it. Another Python may only have brought another
        version of a package, so it does only if it is small, or if a model's file calls for it.
        """
        cure = self._attempt.cure
        if not cure or cure.change.obstacle:
            return False
        is_for_a_model = bool(self._attempt.diagnosis.model_failure.models)
        may_be_too_much = "python" in cure.change.edit.set and not is_for_a_model
        is_exact = cure.change.is_explained and not may_be_too_much
        return is_exact or cure.disturbance <= SMALL

    def _user_agrees(self, question: str) -> bool:
        """Whether the question is empty or gets a yes. Any other is noted for the report."""
        if self._finder.consent.agrees_to(question):
            return True
        self._attempt.questions.append(question)
        return False

    def _try_strategies(self, in_order: Iterable[Strategy]) -> None:
        """Try each strategy's changes and keep the best cure, until one is good enough to stop."""
        for strategy in in_order:
            for change in strategy(self._attempt.diagnosis, self._oracle):
                if cure := self._try_change(change):
                    self._keep(cure)
                if self._is_settled:
                    return

    def _keep(self, cure: Experiment) -> None:
        """Make `cure` the best so far. If the search goes on after the first, say why."""
        is_first = not self._attempt.cure
        self._attempt.cure = cure
        self._oracle.ceiling = cure.disturbance
        if is_first and not (self._is_settled or cure.change.obstacle):
            self._finder.reporter.say(f"{cure.change} cures it. Looking for a smaller change.")

    def _try_change(self, change: Change) -> Experiment | None:
        """Try a change, and return the cure that it is or leads to, if that is the best so far.

        A change that is empty, was offered before or doesn't get the user's yes isn't tried.
        """
        description = str(change)
        if not description or description in self._offered:
            return None
        self._offered.add(description)
        if not self._user_agrees(change.question):
            return None
        if not self._user_agrees(self._finder.trials.copy_question):
            return None

        experiment = self._oracle.experiment(change)
        if experiment.disturbance >= self._oracle.ceiling:
            return None
        if experiment.verdict.is_cure:
            self._attempt.left_over = None
            return experiment
        return self._follow_up(experiment)

    def _follow_up(self, first: Experiment) -> Experiment | None:
        """Return a cure built on `first`, a change that only led to another error, or None.

        That is both changes together, if the new error can be cured too. It is `first` alone if the
        new error is a separate fault that is left to the user. The attempt at that fault is then
        put in `left_over`.
        """
        if not (first.after and first.new_failures) or self._depth >= _MOST_IN_A_CHAIN:
            return None
        if first.verdict is Verdict.SAME and not first.change.is_explained:
            return None

        new_failure = first.new_failures[0]
        is_separate = self._is_a_separate_fault(first.change, new_failure)
        search = _Search(self._finder, first.after, new_failure, self._depth + 1)
        second = search.run(with_searches=is_separate)
        if isinstance(second.cut_short, NoMoreTrials):
            raise second.cut_short

        if second.cure:
            return self._try_together(first, second.cure, second.left_over)
        if is_separate and (second.questions or second.is_own_error):
            self._attempt.left_over = second
            return first
        return None

    def _is_a_separate_fault(self, change: Change, new_failure: Failure) -> bool:
        """Whether `change` is known to remove our failure, and uncovered another in its statement.

        Not if there is a cure already, or if the new failure came while a package was imported.
        """
        if not change.is_explained or self._attempt.cure or new_failure.is_in_an_import:
            return False
        return order(new_failure.own_frames, self._oracle.target.own_frames) is Order.HERE

    def _try_together(
        self, first: Experiment, second: Experiment, left_over: Attempt | None
    ) -> Experiment | None:
        """Try two changes as one, and return that experiment if it is the best cure so far.

        `second` cures the error that `first` led to. If it uncovered yet another that is left to
        the user, `left_over` is the attempt at that, and the statement needn't pass.
        """
        both = self._oracle.experiment(first.change.then(second.change))
        if not (both.after and second.after) or both.disturbance >= self._oracle.ceiling:
            return None
        if not (both.verdict.is_cure or left_over):
            return None

        self._attempt.left_over = left_over
        if both.change.edit == second.change.edit:  # the second replaces the first altogether
            return both
        # Each change stays a step of its own, with the failure that it cured.
        return both._replace(after=both.after._replace(steps=second.after.steps))
