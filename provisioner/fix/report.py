"""The outcome, from the last run and the experiments alone."""

from typing import Literal, NamedTuple

from provisioner.engines.index import published
from provisioner.failure import causes
from provisioner.failure.failure import CRASH, EXIT, IGNORED_ARGUMENT, Failure, Fate
from provisioner.fix.attempt import Attempt
from provisioner.fix.diagnosis import OF_THE_HOST
from provisioner.fix.oracle import NotReproduced
from provisioner.fix.progress import is_same
from provisioner.fix.run import Run, is_about_versions, page_to_ask_for
from provisioner.fix.search import Verdict
from provisioner.fix.strategies.missing_package import guessed_names
from provisioner.fix.trials import TOO_LARGE, NoMoreTrials
from provisioner.problems import Command, Details, Edit, Fix, Manual, Problem, Retry, adding

Outcome = Literal["runs", "own-error", "needs-you", "stuck"]

# Faults of the machine that another version of a package may do without.
_OF_THE_SYSTEM = ("cpu-no-avx", "executable-stack", "system-runtime-too-old")
_WORST_FIRST: tuple[Outcome, ...] = ("needs-you", "stuck", "own-error")
_MOST_NAMED = 8


class Conclusion(NamedTuple):
    outcome: Outcome
    findings: list[Problem]


class Retries(NamedTuple):
    """The command again, for what stopped it."""

    with_yes: Retry
    with_more_tries: Retry


def opening(failure: Failure) -> str:
    if failure.kind == IGNORED_ARGUMENT:
        return f"A library ignores an argument: {failure.headline}"
    if failure.fate is Fate.CAUGHT:
        return f"It caught and printed {failure.headline}"
    what = "A part of it" if failure.fate is Fate.DIED else "It"
    return f"{what} failed with {failure.headline}"


def conclude(
    run: Run, cured: list[Failure], dead_ends: list[Attempt], retries: Retries
) -> Conclusion:
    """`run` is the last in the project itself."""
    conclusions, warnings = [], []
    for failure in run.failures:
        attempts = (each for each in dead_ends if is_same(each.diagnosis.failure, failure))
        attempt = next(attempts, None)
        if failure.fate is Fate.CAUGHT:
            warnings += _caught(failure, attempt, retries)
        elif attempt:
            conclusions.append(_of_attempt(attempt, retries))
        elif all(each.outcome == "own-error" for each in conclusions):
            conclusions.append(_untried(failure, dead_ends, retries))
    for each in dead_ends:
        failure = each.diagnosis.failure
        if isinstance(each.cut_short, NotReproduced) and not any(
            is_same(failure, f) for f in run.failures
        ):
            message = f"It failed once, and then ran with no change for that: {failure.headline}"
            warnings.append(Problem("fix-failed-once", message))
    for failure in cured:
        if failure.request and not page_to_ask_for(failure):
            message = f"It had failed on {failure.request.rstrip('?')}, which wasn't sent again."
            warnings.append(Problem("request-not-repeated", message, (Fix("Try it yourself."),)))
    outcomes = {each.outcome for each in conclusions}
    outcome: Outcome = next((each for each in _WORST_FIRST if each in outcomes), "runs")
    return Conclusion(outcome, [*(f for each in conclusions for f in each.findings), *warnings])


def _of_attempt(attempt: Attempt, retries: Retries) -> Conclusion:
    diagnosis, failure = attempt.diagnosis, attempt.diagnosis.failure
    if attempt.questions:
        return Conclusion("needs-you", [_unanswered(attempt, retries)])
    if attempt.cure and attempt.cure.change.obstacle:
        return Conclusion("needs-you", [attempt.cure.change.obstacle])
    if diagnosis.need:
        return Conclusion("needs-you", [diagnosis.need])
    if diagnosis.faults_of_the_host:
        return Conclusion("needs-you", diagnosis.faults_of_the_host)
    if attempt.cut_short:
        return _cut_short(attempt.cut_short, failure, retries)
    if attempt.is_own_error:
        return Conclusion("own-error", [_own_error(attempt)])
    if failure.kind == IGNORED_ARGUMENT and not is_about_versions(failure):
        message = f"A library ignores an argument at {causes.place_of(failure)}: {failure.headline}"
        fix = Fix("Leave that argument out, or pass what the library asks for beside it.")
        return Conclusion("needs-you", [Problem("argument-ignored", message, (fix,), "error")])
    if likely := [
        each for each in diagnosis.findings if each.code in (*OF_THE_HOST, *_OF_THE_SYSTEM)
    ]:
        return Conclusion("needs-you", likely)
    if diagnosis.absent_module and not attempt.experiments:
        return Conclusion("needs-you", [_without_a_package(diagnosis.absent_module)])
    return Conclusion("stuck", _stuck(attempt))


def _unanswered(attempt: Attempt, retries: Retries) -> Problem:
    questions = " Or: ".join(dict.fromkeys(attempt.questions))  # --yes answers them all
    proof = f"In a trial it got past the error with {attempt.cure.change}. " if attempt.cure else ""
    message = f"{proof}The fix needs your yes. {questions}"
    return Problem("fix-needs-consent", message, (Fix("Allow it", retries.with_yes),), "error")


def _cut_short(why: NoMoreTrials | NotReproduced, failure: Failure, retries: Retries) -> Conclusion:
    details = Details(evidence=failure.headline)
    if isinstance(why, NotReproduced):
        message = "It fails in the project but not in a trial, so no cure can be tested."
        fix = Fix("Look for what differs: a request from a browser, or files outside the project.")
        if failure.request:
            message = f"It fails on {failure.request.rstrip('?')}, and a trial can't repeat that."
            fix = Fix("Write a test or a script that sends that request, and give that to `fix`.")
        elif why.on_the_cpu:
            message = "It fails on the GPU, and not on the CPU."
            fix = Fix("Check the GPU and its libraries", Command("doctor"))
        return Conclusion("stuck", [Problem("fix-stuck", message, (fix,), "error", details)])
    if why.problem:
        return Conclusion("needs-you", [why.problem])
    message = "It still fails, and --tries allows no more trials."
    fix = Fix("Go on", retries.with_more_tries)
    return Conclusion("stuck", [Problem("fix-out-of-tries", message, (fix,), "error", details)])


def _untried(failure: Failure, dead_ends: list[Attempt], retries: Retries) -> Conclusion:
    for each in dead_ends:
        if each.questions or each.cut_short:
            return _of_attempt(each, retries)
    message = f"Nothing was tried for a further error: {failure.headline}"
    fix = Fix("Put the others right, and run the same command again.")
    return Conclusion(
        "stuck",
        [Problem("fix-stuck", message, (fix,), "error", Details(evidence=failure.headline))],
    )


def _caught(failure: Failure, attempt: Attempt | None, retries: Retries) -> list[Problem]:
    place = f" at {causes.place_of(failure)}" if failure.own_frames else ""
    message = f"The program caught an error{place} and went on: {failure.headline}"
    fixes = _unanswered(attempt, retries).fixes if attempt and attempt.questions else ()
    return [Problem("error-caught", message, fixes)] if attempt or failure.own_frames else []


def _own_error(attempt: Attempt) -> Problem:
    diagnosis, failure = attempt.diagnosis, attempt.diagnosis.failure
    if lacking := diagnosis.missing_input or diagnosis.lost_module:
        return lacking
    said = "ended with an error" if failure.kind == EXIT else f"raised {failure.kind}"
    problem = diagnosis.loading.beyond_any_environment or causes.likely_mistake(failure)
    problem = problem or causes.own_error(failure, f"The program {said}.", "Read its error above.")
    if diagnosis.meant:
        name = next(each for each in diagnosis.missing_names if each.frame.is_own)
        lacks = f"There is no {name.name}."
        if name.probe.keyword:
            lacks = f"{name.probe.name} takes no {name.word}."
        message = f"{lacks} Did you mean {diagnosis.meant}?"
        problem = causes.own_error(failure, message, f"Write {diagnosis.meant}.")
    return problem._replace(message=f"{problem.message} {_tried(attempt)}")


def _tried(attempt: Attempt) -> str:
    same = [str(each.change) for each in attempt.experiments if each.verdict is Verdict.SAME]
    same += [f"Python {python}" for python in attempt.diagnosis.pythons_that_cannot_read_it]
    if not same:
        return "It involves no package of which another version could be tried."
    shown = [
        change if len(change) < 50 else f"{change[:40].rpartition(',')[0]} and others"
        for change in same
    ]
    rest = f"; and {len(same) - _MOST_NAMED} more" if len(same) > _MOST_NAMED else ""
    return f"It failed in the same way with each of these: {'; '.join(shown[:_MOST_NAMED])}{rest}."


def _without_a_package(module: str) -> Problem:
    name = next(iter(guessed_names(module)), "")
    versions = published(name) if name else {}
    if versions and not any(files.wheels for files in versions.values()):
        message = f"The package {name} may hold {module}, but it has no wheel to look into."
        fix = Fix("If you trust it, install it", adding(name), "that runs its build script")
    else:
        message = f"{module} isn't in the project, and no package of that name holds it."
        fix = Fix("If it is one of the project's files, get it. If a package has it, add that.")
    return Problem("package-missing", message, (fix,), "error")


def _stuck(attempt: Attempt) -> list[Problem]:
    """What the rules would change has been tried, and this command is where the rest would lead."""
    diagnosis, failure = attempt.diagnosis, attempt.diagnosis.failure
    refused = (e.refusal for e in attempt.experiments if e.refusal and e.change.is_explained)
    refusals = [e.problem if e.code == TOO_LARGE else e.problem._replace(fixes=()) for e in refused]
    known = [
        finding._replace(fixes=fixes)
        for finding in diagnosis.findings
        if (fixes := tuple(f for f in finding.fixes if not isinstance(f.action, Edit | Command)))
    ]
    guess = diagnosis.loading.beyond_any_environment or causes.likely_mistake(failure)
    fixes = (
        *(guess.fixes if guess else ()),
        Fix("Check the environment and the machine", Command("doctor")),
        Fix("Or, if you know the versions that it was written for, add them.", Manual()),
    )
    place = f" See {causes.place_of(failure)}." if failure.own_frames else ""
    message = (
        f"No change took the program further, and the trials don't show whose fault it is.{place}"
    )
    if failure.frames and not failure.part and failure.kind != CRASH:
        message += " The environment's Python didn't report this error, so another may have run."
    details = Details(evidence=failure.headline)
    return [*refusals[:1], *known, Problem("fix-stuck", message, fixes, "error", details)]
