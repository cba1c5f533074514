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
from provisioner.fix.diagnosis import Diagnosis, in_prefix
from provisioner.fix.disturbance import SMALL, moves
from provisioner.fix.environment import Environment
from provisioner.fix.oracle import Experiment, NotReproduced, ProgramOracle, Stage
from provisioner.fix.probes.runner import ProbeRunner
from provisioner.fix.progress import Order, is_of_an_interface, order
from provisioner.fix.search import Verdict
from provisioner.fix.strategies import Strategy
from provisioner.fix.trials import NoMoreTrials, Trials
from provisioner.reporting import Reporter
from provisioner.system.host import Host

_MOST_IN_A_CHAIN = 3  # changes that get nowhere until the last of them is made
_LONG_SEARCH = 300  # seconds
_USUAL_TRIALS, _SECONDS_TO_INSTALL = 12, 5


@dataclass
class CureFinder:
    trials: Trials
    consent: Consent
    host: Host
    scratch: Path
    reporter: Reporter
    _prefixes: dict[str, Path] = field(default_factory=dict)  # by fingerprint, for stages unsaved

    def attempt(self, stage: Stage, failure: Failure) -> Attempt:
        return _Search(self, stage, failure, depth=1).run(searching=True)

    def diagnose(self, stage: Stage, failure: Failure) -> Diagnosis:
        prefix = stage.locked.prefix
        if not stage.is_saved:
            key = self.trials.fingerprint(stage.locked, stage.change)
            if key not in self._prefixes:
                self._prefixes[key] = self.trials.frozen(stage.change)
            prefix = self._prefixes[key]
            failure = in_prefix(failure, str(self.trials.prefix), str(prefix))
        environment = Environment.of(stage.locked, prefix)
        probes = ProbeRunner(environment, self.scratch, self.reporter)
        ours = (move.package for move in moves(self.trials.origin, stage.locked) if move.old)
        return Diagnosis(failure, stage.run, environment, self.host, probes, tuple(ours))


class _Search:
    def __init__(self, finder: CureFinder, stage: Stage, failure: Failure, depth: int) -> None:
        self._finder, self._depth = finder, depth
        self._oracle = ProgramOracle(finder.trials, stage, failure)
        self._attempt = Attempt(finder.diagnose(stage, failure))
        self._offered: set[str] = set()

    def run(self, *, searching: bool) -> Attempt:
        """Shortcuts first, and then, if `searching`, the general searches."""
        attempt = self._attempt
        if attempt.diagnosis.need:
            return attempt
        try:
            self._try(strategies.shortcuts())
            if searching and not (self._is_settled or attempt.questions):
                self._search()
        except NoMoreTrials as ending:
            attempt.cut_short = ending
        except NotReproduced as ending:
            attempt.cut_short, attempt.cure = ending, None
        attempt.experiments = list(self._oracle.experiments.values())
        return attempt

    def _search(self) -> None:
        diagnosis, failure = self._attempt.diagnosis, self._attempt.diagnosis.failure
        if diagnosis.is_beyond_versions:
            return
        is_likely_own = diagnosis.meant or not is_of_an_interface(failure)
        if failure.own_frames and is_likely_own and not self._attempt.cure:
            self._finder.reporter.say(
                f"This may be an error in the program itself: see {place_of(failure)}.\n"
                "Checking whether it fails with other versions too. Ctrl-C stops that."
            )
        seconds = _USUAL_TRIALS * (failure.seconds + _SECONDS_TO_INSTALL)
        question = f"Searching for a cure may take {seconds / 60:.0f} minutes. Go on?"
        is_allowed = seconds <= _LONG_SEARCH or self._agrees(question)
        if is_allowed and self._agrees(self._finder.trials.question):
            # A program may show an error on purpose, which is no reason to fetch much.
            is_caught = failure.fate is Fate.CAUGHT
            self._try(strategies.LIGHT_SEARCHES if is_caught else strategies.SEARCHES)
            self._attempt.was_searched = True

    @property
    def _is_settled(self) -> bool:
        """Whether there is a cure that is small, or that supplies just what was missing."""
        if not (cure := self._attempt.cure) or cure.change.obstacle:
            return False
        is_exact = cure.change.is_explained and "python" not in cure.change.edit.set
        return is_exact or cure.disturbance <= SMALL

    def _agrees(self, question: str) -> bool:
        if not (agrees := self._finder.consent.to(question)):
            self._attempt.questions.append(question)
        return agrees

    def _try(self, these: Iterable[Strategy]) -> None:
        for strategy in these:
            for change in strategy(self._attempt.diagnosis, self._oracle):
                if cure := self._judged(change):
                    self._attempt.cure, self._oracle.ceiling = cure, cure.disturbance
                if self._is_settled:
                    return

    def _judged(self, change: Change) -> Experiment | None:
        """The change, or what it leads to, if that is the best cure so far."""
        if not str(change) or str(change) in self._offered:
            return None
        self._offered.add(str(change))
        if not (self._agrees(change.question) and self._agrees(self._finder.trials.question)):
            return None
        experiment = self._oracle.experiment(change)
        if experiment.disturbance >= self._oracle.ceiling:
            return None
        if experiment.verdict.is_cure:
            self._attempt.left_over = None
            return experiment
        return self._followed_up(experiment)

    def _followed_up(self, first: Experiment) -> Experiment | None:
        """A change that only leads to another error is given the change that cures that one."""
        if not (first.after and first.new_failures) or self._depth >= _MOST_IN_A_CHAIN:
            return None
        if first.verdict is Verdict.SAME and not first.change.is_explained:
            return None
        failure = first.new_failures[0]
        is_second = self._is_a_second_fault(first.change, failure)
        search = _Search(self._finder, first.after, failure, self._depth + 1)
        inner = search.run(searching=is_second)
        if isinstance(inner.cut_short, NoMoreTrials):
            raise inner.cut_short
        if inner.cure:
            return self._together(first, inner.cure, inner.left_over)
        if is_second and (inner.questions or inner.is_own_error):
            self._attempt.left_over = inner
            return first
        return None

    def _is_a_second_fault(self, change: Change, failure: Failure) -> bool:
        """Whether the first is known to be gone, and its statement has another."""
        is_here = order(failure.own_frames, self._oracle.target.own_frames) is Order.HERE
        return (
            change.is_explained and is_here and not (self._attempt.cure or failure.is_in_an_import)
        )

    def _together(
        self, first: Experiment, second: Experiment, left_over: Attempt | None
    ) -> Experiment | None:
        """Both changes as one, if that cures the failure that the first was for."""
        both = self._oracle.experiment(first.change.then(second.change))
        if not (both.after and second.after) or both.disturbance >= self._oracle.ceiling:
            return None
        if not (both.verdict.is_cure or left_over):
            return None
        self._attempt.left_over = left_over
        if both.change.edit == second.change.edit:  # the first led nowhere
            return both
        return both._replace(after=both.after._replace(steps=second.after.steps))
