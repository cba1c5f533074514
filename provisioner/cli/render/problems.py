"""Problems and their fixes, as text and as JSON."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from provisioner.cli.invocation import Invocation
from provisioner.problems import Action, Fix, Manual, Problem, in_offered_order
from provisioner.system.quoting import quoted
from provisioner.system.urls import redact
from provisioner.system.wsl import word_for_the_user


class SpeltFix(NamedTuple):
    fix: Fix
    command: list[str]  # empty if there is none

    def text(self, *, verbose: bool = False, backticks: bool = False) -> str:
        """The command comes last, for copying. In backticks it can stand in wrapped prose."""
        fix, line = self.fix, typed(self.command)
        line = f"`{line}`" if line and backticks else line
        notes = [fix.cost, f"tested: {fix.tested}" if verbose and fix.tested else ""]
        aside = f" ({'; '.join(filter(None, notes))})" if any(notes) else ""
        lead = f"{fix.summary.removesuffix('.')}{aside}" if aside or line else fix.summary
        steps = list(fix.action.steps) if isinstance(fix.action, Manual) else []
        if line and not steps:
            return redact(f"{lead}: {line}")
        if not steps:
            return redact(f"{lead}." if aside else lead)
        steps += [f"Run: {line}"] if line else []
        numbered = (f"  {chr(ord('a') + n)}. {step}" for n, step in enumerate(steps))
        return redact("\n".join([f"{lead.removesuffix('.')}:", *numbered]))

    def to_json(self) -> dict[str, Any]:
        command = None if self.fix.needs_a_person else list(map(redact, self.command))
        summary = self.text() if self.fix.needs_a_person else redact(self.fix.summary)
        return {"summary": summary, "command": command, "cost": self.fix.cost}


def typed(words: Iterable[str]) -> str:
    """As it is typed in the user's shell."""
    return " ".join(map(quoted, words))


def command_for(action: Action, invocation: Invocation, *, is_done: bool = False) -> list[str]:
    """Empty if only a person can act."""
    if isinstance(action, Manual) and not action.then:
        return []
    from provisioner.cli.render import actions  # it loads the parser, which `run` does without

    return list(map(word_for_the_user, actions.Speller(invocation, is_done).words(action)))


def spell(problem: Problem, invocation: Invocation) -> list[SpeltFix]:
    is_done = problem.severity != "error"
    fixes = in_offered_order(problem.fixes)
    return [SpeltFix(fix, command_for(fix.action, invocation, is_done=is_done)) for fix in fixes]


def fixes_text(fixes: Iterable[SpeltFix], *, backticks: bool = False) -> str:
    return "\n".join(fix.text(backticks=backticks) for fix in fixes)


def error_data(problem: Problem, fixes: list[SpeltFix]) -> dict[str, Any]:
    data = {"code": problem.code, "message": problem.message, "fix": fixes_text(fixes)}
    return {**data, "fixes": [fix.to_json() for fix in fixes]}


def warning_data(problem: Problem, fixes: list[SpeltFix]) -> dict[str, Any]:
    """A warning's `message` has always held its fixes too."""
    message = redact(" ".join([problem.message, *(fix.text() for fix in fixes)]))
    return {"code": problem.code, "message": message, "fixes": [fix.to_json() for fix in fixes]}
