"""Asking before `fix` moves what the user chose, or installs what nothing vouches for."""

from dataclasses import dataclass, field, replace

from provisioner.catalog.releases import minor_of
from provisioner.environment.locked import LockedEnvironment
from provisioner.errors import ProvisionError
from provisioner.fix.disturbance import moved_pins
from provisioner.planning.plan import make_plan
from provisioner.problems import Edit, Fix, InWsl, Problem
from provisioner.reporting import Reporter
from provisioner.system.host import Host


class NeedsAYes(Exception):
    """`others` are the ways on for someone who says no."""

    def __init__(self, question: str, others: list[Fix]) -> None:
        super().__init__(question)
        self.question, self.others = question, others


class Agreeing:
    """Stands for the user under --yes: it confirms, and takes the first fix that is an edit."""

    can_ask = True

    def __init__(self, reporter: Reporter) -> None:
        self._reporter, self.verbose = reporter, reporter.verbose
        self.say, self.warn, self.record = reporter.say, reporter.warn, reporter.record
        self.progress, self.finish = reporter.progress, reporter.finish
        self.command = reporter.command

    def confirm(self, question: str, *, unattended: bool) -> bool:
        self.say(f"{question} Yes.")
        return True

    def choose_fix(self, problem: Problem, *, has_default: bool = True) -> Fix | bool:
        fix = next((each for each in problem.fixes if isinstance(each.action, Edit | InWsl)), None)
        if fix and has_default:
            cost = f" ({fix.cost})" if fix.cost else ""
            self.say(f"{problem.message}\nTaking the first option: {fix.summary}{cost}")
            return fix
        if self._reporter.can_ask:
            return self._reporter.choose_fix(problem, has_default=has_default)
        raise ProvisionError(problem.code, problem.message, *problem.fixes)


@dataclass
class Consent:
    reporter: Reporter
    is_given: bool  # --yes
    chosen_by_us: set[str] = field(default_factory=set)  # requirements, and fields by name
    _answers: dict[str, bool] = field(default_factory=dict)

    def to(self, question: str) -> bool:
        """No question is a yes, and none is asked twice."""
        if question and not self.is_given and question not in self._answers:
            self._answers[question] = self.reporter.confirm(question, unattended=False)
        return self._answers.get(question, True)

    def note_chosen(self, edit: Edit) -> None:
        """What we put into the request, we may change again without asking."""
        self.chosen_by_us |= {*edit.set, *(text for texts in edit.add.values() for text in texts)}

    def question_for(self, old: LockedEnvironment, new: LockedEnvironment) -> str:
        """What has to be asked before `new` takes the place of `old`, or ""."""
        questions = []
        was, minor = minor_of(old.tensorflow), minor_of(new.tensorflow)
        if was != minor and "tensorflow" not in self.chosen_by_us:
            questions.append(f"Move from TensorFlow {was} to {minor}?")
        was, python = minor_of(old.here.python), minor_of(new.here.python)
        if was != python and "python" not in self.chosen_by_us:
            questions.append(f"Move from Python {was} to {python}?")
        if (compat := new.request.compat) != old.request.compat:
            questions += [
                f"Set --compat {compat}?" if compat else f"Drop --compat {old.request.compat}?",
                "That holds for every program in this environment, and may change their results.",
            ]
        pins = moved_pins(old.request, new)
        theirs = sorted(pins.keys() - self.chosen_by_us)
        if moved := [f"{pin} to {pins[pin]}" if pins[pin] else f"{pin} out" for pin in theirs]:
            questions.append(f"Move your pin {' and '.join(moved)}?")
        return " ".join(questions)

    def note_pythons_origin(self, locked: LockedEnvironment, host: Host) -> None:
        """provision.toml holds the Python whether or not it was asked for."""
        usual = make_plan(replace(locked.request, python=""), host, keep=locked.tensorflow)
        if usual.request.python == locked.request.python:
            self.chosen_by_us.add("python")
