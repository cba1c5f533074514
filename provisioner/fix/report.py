"""The outcome, from the last run and the experiments alone."""

from typing import Literal, NamedTuple

from provisioner.engines.index import Published, published
from provisioner.failure import causes
from provisioner.failure.failure import CRASH, EXIT, IGNORED_ARGUMENT, Failure, Fate
from provisioner.failure.rules.fixes import fix_from_table
from provisioner.fix.attempt import Attempt
from provisioner.fix.change import Change
from provisioner.fix.diagnosis import HOST_CAUSES, Diagnosis
from provisioner.fix.oracle import NotReproduced
from provisioner.fix.progress import is_same
from provisioner.fix.pythons import known_pythons
from provisioner.fix.run import Run, is_about_versions, page_to_ask_for
from provisioner.fix.search import Verdict
from provisioner.fix.strategies.missing_package import guessed_names
from provisioner.fix.trials import TOO_LARGE, NoMoreTrials
from provisioner.problems import Command, Details, Edit, Fix, Manual, Problem, Retry, adding

Outcome = Literal["runs", "own-error", "needs-you", "stuck"]

# Faults of the machine that another version of a package may do without.
_SYSTEM_CAUSES = ("cpu-no-avx", "executable-stack", "system-runtime-too-old")
_WORST_FIRST: tuple[Outcome, ...] = ("needs-you", "stuck", "own-error")
_MOST_CHANGES_NAMED = 8
# In characters: a change's description of the first length is cut to within the second.
_LONG_DESCRIPTION = 50
_SHORTENED_DESCRIPTION = 40


class Conclusion(NamedTuple):
    """The outcome for one failure or for the whole program, and what to tell the user."""

    outcome: Outcome
    findings: list[Problem]


class Retries(NamedTuple):
    """The same command again, with what it lacked to go on."""

    with_yes: Retry
    with_more_tries: Retry


def announcement(failure: Failure) -> str:
    """Return the line that tells the user of a failure, before its cure is searched for."""
    if failure.kind == IGNORED_ARGUMENT:
        return f"A library ignores an argument: {failure.headline}"
    if failure.fate is Fate.CAUGHT:
        return f"It caught and printed {failure.headline}"
    what = "A part of it" if failure.fate is Fate.DIED else "It"
    return f"{what} failed with {failure.headline}"


def conclude(
    run: Run, cured: list[Failure], dead_ends: list[Attempt], retries: Retries
) -> Conclusion:
    """Return the outcome of `fix`, which is the worst among the failures that remain.

    `run` is the last in the project itself. `cured` are the failures whose cures were saved, and
    `dead_ends` the attempts that led to none. An error that the program caught gives at most a
    warning, and leaves the outcome `runs`.
    """
    conclusions: list[Conclusion] = []
    warnings: list[Problem] = []
    for failure in run.failures:
        attempts = (each for each in dead_ends if is_same(each.diagnosis.failure, failure))
        attempt = next(attempts, None)
        if failure.fate is Fate.CAUGHT:
            warnings += _caught_warnings(failure, attempt, retries)
        elif attempt:
            conclusions.append(_conclude_attempt(attempt, retries))
        elif all(each.outcome == "own-error" for each in conclusions):
            # An untried failure is told of only if nothing as bad has been found yet.
            conclusions.append(_conclude_untried(failure, dead_ends, retries))
    warnings += _failed_once_warnings(run, dead_ends)
    warnings += _unrepeated_request_warnings(cured)

    outcomes = {each.outcome for each in conclusions}
    outcome: Outcome = next((each for each in _WORST_FIRST if each in outcomes), "runs")
    findings = [finding for each in conclusions for finding in each.findings]
    return Conclusion(outcome, findings + warnings)


def _failed_once_warnings(last_run: Run, dead_ends: list[Attempt]) -> list[Problem]:
    """Return a warning for each failure that went away with no change, in a trial and for real."""
    warnings = []
    for attempt in dead_ends:
        if not isinstance(attempt.cut_short, NotReproduced):
            continue
        failure = attempt.diagnosis.failure
        if not any(is_same(failure, each) for each in last_run.failures):
            message = f"It failed once, and then ran with no change for that: {failure.headline}"
            warnings.append(Problem("fix-failed-once", message))
    return warnings


def _unrepeated_request_warnings(cured: list[Failure]) -> list[Problem]:
    """Return a warning for each cured failure that came with a web request that we can't repeat."""
    warnings = []
    for failure in cured:
        if failure.request and not page_to_ask_for(failure):
            message = f"It had failed on {failure.request.rstrip('?')}, which wasn't sent again."
            warnings.append(Problem("request-not-repeated", message, (Fix("Try it yourself."),)))
    return warnings


def _conclude_attempt(attempt: Attempt, retries: Retries) -> Conclusion:
    """Return the outcome and the findings for a failure whose attempt led to no saved cure."""
    diagnosis = attempt.diagnosis
    failure = diagnosis.failure
    if attempt.questions:
        return Conclusion("needs-you", [_needs_consent(attempt, retries)])
    if attempt.cure and attempt.cure.change.obstacle:
        return Conclusion("needs-you", [attempt.cure.change.obstacle])
    if diagnosis.need_for_a_person:
        return Conclusion("needs-you", [diagnosis.need_for_a_person])
    if diagnosis.faults_of_the_host:
        return Conclusion("needs-you", diagnosis.faults_of_the_host)

    if attempt.taken_back:
        return Conclusion("stuck", [_only_in_a_trial(failure, attempt.taken_back)])
    if isinstance(attempt.cut_short, NotReproduced):
        return Conclusion("stuck", [_not_reproduced(failure, attempt.cut_short)])
    if isinstance(attempt.cut_short, NoMoreTrials):
        return _conclude_without_trials(failure, attempt.cut_short, retries)
    if attempt.is_own_error:
        return Conclusion("own-error", [_own_error(attempt)])

    if failure.kind == IGNORED_ARGUMENT and not is_about_versions(failure):
        message = f"A library ignores an argument at {causes.place_of(failure)}: {failure.headline}"
        fix = Fix("Leave that argument out, or pass what the library asks for beside it.")
        return Conclusion("needs-you", [Problem("argument-ignored", message, (fix,), "error")])
    machine_causes = HOST_CAUSES + _SYSTEM_CAUSES
    likely_faults = [each for each in diagnosis.findings if each.code in machine_causes]
    if likely_faults:
        return Conclusion("needs-you", likely_faults)
    if diagnosis.absent_module and not attempt.experiments:
        python = diagnosis.environment.python_version
        return Conclusion("needs-you", [_no_package_for(diagnosis.absent_module, python)])
    return Conclusion("stuck", _stuck_findings(attempt))


def _needs_consent(attempt: Attempt, retries: Retries) -> Problem:
    """Return the problem that repeats the attempt's unanswered questions, and offers --yes."""
    questions = " Or: ".join(dict.fromkeys(attempt.questions))  # --yes answers them all
    proof = f"In a trial it got past the error with {attempt.cure.change}. " if attempt.cure else ""
    message = f"{proof}The fix needs your yes. {questions}"
    return Problem("fix-needs-consent", message, (Fix("Allow it", retries.with_yes),), "error")


def _only_in_a_trial(failure: Failure, change: Change) -> Problem:
    """Return the problem of a `change` that cured `failure` in a trial, but not in the project."""
    message = (
        f"With {change} it got past the error in a copy of the project, but not in the project "
        "itself, so that change was taken back."
    )
    fix = Fix("Look for something that depends on the project's folder, or on the time.")
    return causes.problem_at(failure, "fix-stuck", message, fix)


def _not_reproduced(failure: Failure, ending: NotReproduced) -> Problem:
    """Return the problem of a failure that happens in the project, but not in a trial."""
    if failure.request:
        message = f"It fails on {failure.request.rstrip('?')}, and a trial can't repeat that."
        fix = Fix("Write a test or a script that sends that request, and give that to `fix`.")
    elif ending.on_the_cpu:
        message = "It fails on the GPU, and not on the CPU."
        fix = Fix("Check the GPU and its libraries", Command("doctor"))
    else:
        message = "It fails in the project but not in a trial, so no cure can be tested."
        fix = Fix("Look for what differs: a request from a browser, or files outside the project.")
    return Problem("fix-stuck", message, (fix,), "error", Details(evidence=failure.headline))


def _conclude_without_trials(
    failure: Failure, ending: NoMoreTrials, retries: Retries
) -> Conclusion:
    """Return the conclusion for a failure whose search ran out of tries, or of room for trials."""
    if ending.problem:
        return Conclusion("needs-you", [ending.problem])
    message = "It still fails, and --tries allows no more trials."
    fix = Fix("Go on", retries.with_more_tries)
    details = Details(evidence=failure.headline)
    return Conclusion("stuck", [Problem("fix-out-of-tries", message, (fix,), "error", details)])


def _conclude_untried(failure: Failure, dead_ends: list[Attempt], retries: Retries) -> Conclusion:
    """Return the conclusion for a failure for which no cure was searched.

    If an earlier attempt lacked a yes or was cut short, that attempt's conclusion is the reason.
    """
    for attempt in dead_ends:
        if attempt.questions or attempt.cut_short:
            return _conclude_attempt(attempt, retries)
    message = f"Nothing was tried for a further error: {failure.headline}"
    fix = Fix("Put the others right, and run the same command again.")
    details = Details(evidence=failure.headline)
    return Conclusion("stuck", [Problem("fix-stuck", message, (fix,), "error", details)])


def _caught_warnings(failure: Failure, attempt: Attempt | None, retries: Retries) -> list[Problem]:
    """Return the warning for an error that the program caught. `attempt` is the search, if any.

    There is none for an error outside the user's code for which nothing was tried.
    """
    if not (attempt or failure.own_frames):
        return []
    place = f" at {causes.place_of(failure)}" if failure.own_frames else ""
    message = f"The program caught an error{place} and went on: {failure.headline}"
    fixes = _needs_consent(attempt, retries).fixes if attempt and attempt.questions else ()
    return [Problem("error-caught", message, fixes)]


def _own_error(attempt: Attempt) -> Problem:
    """Return the problem for a failure that is the program's own fault, and what shows that."""
    diagnosis = attempt.diagnosis
    failure = diagnosis.failure
    if diagnosis.missing_input:
        return diagnosis.missing_input
    if diagnosis.own_module_problem:
        return diagnosis.own_module_problem

    problem = _likely_mistake(diagnosis)
    if diagnosis.intended_name:
        problem = _typo(diagnosis)
    elif not problem:
        what = "ended with an error" if failure.kind == EXIT else f"raised {failure.kind}"
        problem = causes.own_error(failure, f"The program {what}.", "Read its error above.")
    return problem._replace(message=f"{problem.message} {_what_was_tried(attempt)}")


def _likely_mistake(diagnosis: Diagnosis) -> Problem | None:
    """Return what a model's file, or else the error's words, suggest is wrong with the program."""
    in_a_model = diagnosis.model_failure.incurable_problem
    return in_a_model or causes.likely_mistake(diagnosis.failure)


def _typo(diagnosis: Diagnosis) -> Problem:
    """Return the problem that names what the user's code misspells, and the intended name."""
    missing = next(each for each in diagnosis.missing_names if each.frame.is_own)
    if missing.probe.keyword:
        what_is_wrong = f"{missing.probe.name} takes no {missing.word}."
    else:
        what_is_wrong = f"There is no {missing.name}."
    message = f"{what_is_wrong} Did you mean {diagnosis.intended_name}?"
    return causes.own_error(diagnosis.failure, message, f"Write {diagnosis.intended_name}.")


def _what_was_tried(attempt: Attempt) -> str:
    """Return a sentence that lists the changes with which the program failed in the same way."""
    tried = [str(each.change) for each in attempt.experiments if each.verdict is Verdict.SAME]
    tried += [f"Python {python}" for python in attempt.diagnosis.pythons_that_cannot_read_it]
    if not tried:
        return "It involves no package of which another version could be tried."
    named = "; ".join(_shortened(each) for each in tried[:_MOST_CHANGES_NAMED])
    unnamed = len(tried) - _MOST_CHANGES_NAMED
    rest = f"; and {unnamed} more" if unnamed > 0 else ""
    return f"It failed in the same way with each of these: {named}{rest}."


def _shortened(description: str) -> str:
    """Return a change's description, or if that is long its first parts and "and others".

    The first part, such as "numpy>=1.17,<1.20", is always kept whole.
    """
    first, *others = description.split(", ")
    if len(description) < _LONG_DESCRIPTION or not others:
        return description
    parts_that_fit = description[:_SHORTENED_DESCRIPTION].rpartition(", ")[0]
    return f"{parts_that_fit or first} and others"


def _no_package_for(module: str, python: str) -> Problem:
    """Return the problem of a missing module that no package was found to hold.

    If the index has a package of that name, but no wheel of it for this machine and `python`, such
    as "3.8", then nothing has looked into it, and the user is told of it.
    """
    name = next(iter(guessed_names(module)), None)
    versions = list(published(name).values()) if name else []
    if name and versions and not any(files.has_wheel(python) for files in versions):
        message = (
            f"The package {name} may hold {module}, but it has no wheel to look into for Python "
            f"{python} on this platform."
        )
        fix = _way_to_install(name, versions, python)
    else:
        message = f"{module} isn't in the project, and no package was found that holds it."
        fix = Fix("If it is one of the project's files, get it. If a package has it, add that.")
    return Problem("package-missing", message, (fix,), "error")


def _way_to_install(package: str, versions: list[Published], python: str) -> Fix:
    """Return how the user could get a package none of whose `versions` has a wheel for `python`."""
    if any(files.has_source and files.supports(python) for files in versions):
        return Fix("If you trust it, install it", adding(package), "that runs its build script")
    for other in reversed(known_pythons()):
        if any(files.has_wheel(other) for files in versions):
            return Fix(f"If you trust it, add it to an environment with Python {other}.")
    return Fix("See which platforms and Pythons it is made for, or use another package.")


def _stuck_findings(attempt: Attempt) -> list[Problem]:
    """Return what to tell the user when nothing cured a failure, and nothing shows whose it is."""
    diagnosis = attempt.diagnosis
    findings = []
    if refusal := _first_refusal(attempt):
        findings.append(refusal)
    for finding in diagnosis.findings:
        if fixes := tuple(filter(_is_untried, finding.fixes)):
            findings.append(finding._replace(fixes=fixes))
    return [*findings, _no_change_helped(diagnosis)]


def _is_untried(fix: Fix) -> bool:
    """Whether a fix that one of `explain`'s rules offers may still help, once the trials failed.

    The trials have made the rules' edits. The rules' commands only lead back to `fix`, and so does
    the advice to rebuild, which is for an environment that isn't ours.
    """
    return not isinstance(fix.action, Edit | Command) and fix != fix_from_table("rebuild")


def _first_refusal(attempt: Attempt) -> Problem | None:
    """Return why a change that should have supplied what is missing couldn't be installed, or None.

    The refusal keeps its fixes only if the change was too large, which the user may overrule.
    """
    for experiment in attempt.experiments:
        refusal = experiment.refusal
        if refusal and experiment.change.is_explained:
            if refusal.code == TOO_LARGE:
                return refusal.problem
            return refusal.problem._replace(fixes=())
    return None


def _no_change_helped(diagnosis: Diagnosis) -> Problem:
    """Return the problem that says that `fix` is stuck, with what the user could still try."""
    failure = diagnosis.failure
    fixes: list[Fix] = []
    if guess := _likely_mistake(diagnosis):
        fixes += guess.fixes
    fixes += [
        Fix("Check the environment and the machine", Command("doctor")),
        Fix("Or, if you know the versions that it was written for, add them.", Manual()),
    ]

    message = "No change took the program further, and the trials don't show whose fault it is."
    if failure.own_frames:
        message += f" See {causes.place_of(failure)}."
    if failure.frames and not failure.test_or_process and failure.kind != CRASH:
        message += " The environment's Python didn't report this error, so another may have run."
    return Problem("fix-stuck", message, tuple(fixes), "error", Details(evidence=failure.headline))
