"""What one run of the program showed: its records and its ending, read together."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from provisioner.failure.failure import CRASH, EXIT, IGNORED_ARGUMENT, Failure, Fate
from provisioner.failure.records import RecordedWarning, Records
from provisioner.failure.rules.rulebook import terms
from provisioner.failure.tracebacks import ABOUT_A_CHILD, crash_in, failure_in
from provisioner.fix.hidden_errors import before_cleanup
from provisioner.fix.source import Statement
from provisioner.launch.watch import Ending
from provisioner.system.urls import redact

_SECONDS_BEFORE_AN_EXIT = 3  # an error that was printed this shortly before it is its reason
_START_OF_HEADLINE = 60  # characters that must be in the output for an error to count as shown
_GET_WITHOUT_QUERY = re.compile(r"GET (/[!->@-~]*)")  # the path is printable ASCII, with no `?`
_BARE_EXIT_STATUS = re.compile(r"-?\d+|True")


@dataclass(frozen=True)
class Run:
    """What one run of the program showed."""

    failures: tuple[Failure, ...] = ()  # the earliest first, and those that were caught last
    finished: frozenset[str] = frozenset()  # the tests and processes that ended well
    warnings: tuple[str, ...] = ()  # their messages, from `warnings` or `logging`
    failed_tests: frozenset[str] = frozenset()  # pytest's, such as "test_a.py::test_b"
    seconds: float = 0.0
    was_stopped: bool = False  # by us, before it ended by itself
    asks: bool = False  # whether it read an answer from the terminal
    # For each process that imported TensorFlow and didn't hide the GPUs, how many it found.
    # None where that isn't known.
    gpus: list[int | None] = field(default_factory=list)

    @property
    def faults(self) -> list[Failure]:
        """The failures that the program didn't get over by itself."""
        return [each for each in self.failures if each.fate is not Fate.CAUGHT]


def failures_so_far(records: Records) -> list[Failure]:
    """Return the failures of a program that may still be running, the earliest first.

    Those are its errors, the arguments that a library ignored, and the user's exits with an error.
    """
    failures = list(records.errors)
    for warning in records.warnings:
        if ignored := _ignored_argument(warning):
            failures.append(ignored)
    failures += [each for each in records.exits if is_in_a_users_file(each)]
    return sorted(failures, key=lambda each: each.seconds)


def run_of(records: Records, ending: Ending, prefix: Path) -> Run:
    """Return what a run showed, from its records and how it ended in the environment `prefix`."""
    failures = failures_so_far(records)
    finished = records.finished
    if raised := _raised_exit(records, ending):
        finished -= {raised.test_or_process}
        if is_in_a_users_file(raised):
            failures.append(raised)

    return Run(
        failures=tuple(_failures_of(failures, records, ending, prefix)),
        finished=finished,
        warnings=tuple(each.message for each in records.warnings),
        failed_tests=frozenset(records.tests),
        seconds=ending.seconds,
        was_stopped=ending.status is None,
        asks=records.asks,
        gpus=gpus_found(records),
    )


def _raised_exit(records: Records, ending: Ending) -> Failure | None:
    """Return the plain `raise SystemExit` that seems to have given the run its status, or None.

    The recorder can't see the status of such an exit. So if the run failed, and neither a crash nor
    a record explains that, it is put down to the last process that may have ended in that way.
    """
    if not (ending.status and records.unknown_exits):
        return None
    if ending.crash or any(_ends_something(each) for each in failures_so_far(records)):
        return None
    last = max(records.unknown_exits, key=lambda each: each.seconds)
    return replace(last, message=str(ending.status))


def _failures_of(
    failures: list[Failure], records: Records, ending: Ending, prefix: Path
) -> list[Failure]:
    """Return the failures of a run that is over, with those that the program caught last.

    They come from `failures`, those in the records. What was printed adds a crash, or an error that
    none explains.
    """
    if not ending.status:  # it ended well, or was stopped
        all_output = f"{ending.errors}\n{ending.output}"
        failures = [each for each in failures if _concerns_the_user(each, all_output)]
    failures = _without_echoes(failures)

    printed = failure_in(ending.errors, ending.output, ending.crash)
    crash = printed if printed.kind == CRASH and ending.status else crash_in(ending.errors)
    if crash:
        failures = [each for each in failures if not _is_about_a_child(each)]
        failures.append(_as_if_recorded(crash, prefix, ending.seconds))
    elif ending.status and not any(_ends_something(each) for each in failures):
        failures.append(_as_if_recorded(printed, prefix, ending.seconds))

    failures = _with_exits_explained([before_cleanup(each) for each in failures])
    failures = [_with_printed_reason(each, printed) for each in failures]
    failures = [_with_its_request(each, records.visited_at) for each in failures]
    return sorted(failures, key=lambda each: each.fate is Fate.CAUGHT)


def gpus_found(records: Records) -> list[int | None]:
    """Return how many GPUs TensorFlow found in each process that didn't hide them.

    Only processes that imported TensorFlow are listed. The count is None where it isn't known, as
    when TensorFlow hasn't looked yet.
    """
    return [each["count"] for each in records.gpus.values() if not each["is_hidden"]]


def page_to_ask_for(failure: Failure) -> str:
    """Return the path of the web request that failed, if it can be sent again, or else "".

    Only a GET with no query is both safe to repeat and the same.
    """
    match = _GET_WITHOUT_QUERY.fullmatch(failure.request)
    return match[1] if match else ""


def may_have_imported_tensorflow(failure: Failure) -> bool:
    """Whether the failing process had imported TensorFlow, or its imports weren't recorded."""
    return not failure.loaded or "tensorflow" in failure.loaded


def is_in_a_users_file(failure: Failure) -> bool:
    """Whether the failure passed through a file of the user's. Code from `python -c` is in none."""
    return any(not frame.file.startswith("<") for frame in failure.own_frames)


def is_about_versions(ignored: Failure) -> bool:
    """Whether the warning about an ignored argument says that the argument once had an effect.

    If it never had, another version could only keep quiet about it.
    """
    return bool(re.search(terms()["once-counted"], ignored.message))


def _with_its_request(failure: Failure, visited_at: float) -> Failure:
    """Return the failure, put down to "a request" if a thread died after our visit to a web app.

    `visited_at` is when that visit ended, in seconds into the run. Gradio and Streamlit work on a
    click in another thread, whose frames show no request.
    """
    if failure.fate is Fate.DIED and failure.seconds > visited_at and not failure.request:
        return replace(failure, request="a request")
    return failure


def _ends_something(failure: Failure) -> bool:
    """Whether the failure ended a process, a thread, a request, a test or a cell."""
    return failure.fate is not Fate.CAUGHT and failure.kind != IGNORED_ARGUMENT


def _concerns_the_user(failure: Failure, all_output: str) -> bool:
    """Whether a failure counts in a run that didn't end with an error, and printed `all_output`.

    Libraries start Pythons that may fail, to find things out. Nobody sees those errors.
    """
    if failure.fate is not Fate.FATAL or is_in_a_users_file(failure):
        return True
    return failure.headline[:_START_OF_HEADLINE] in redact(all_output)


def _is_about_a_child(failure: Failure) -> bool:
    """Whether the error, or the line that raised it, is about a child process that failed."""
    code = failure.frames[-1].code if failure.frames else ""
    return bool(ABOUT_A_CHILD.search(f"{failure.kind} {failure.headline} {code}"))


def _without_echoes(failures: list[Failure]) -> list[Failure]:
    """Return the failures without a parent's complaint or exit that only repeats an earlier one."""
    kept: list[Failure] = []
    for failure in failures:
        may_be_an_echo = failure.kind == EXIT or _is_about_a_child(failure)
        if not (may_be_an_echo and any(_ends_something(earlier) for earlier in kept)):
            kept.append(failure)
    return kept


def _with_exits_explained(failures: list[Failure]) -> list[Failure]:
    """Return the failures, with a caught error and the exit that it led to as one fatal error.

    A program that prints an error and then exits has died of that error.
    """
    kept: list[Failure] = []
    for failure in failures:
        if kept and _is_result_of_caught(failure, kept[-1]):
            kept[-1] = replace(kept[-1], fate=Fate.FATAL)
        else:
            kept.append(failure)
    return kept


def _is_result_of_caught(failure: Failure, previous: Failure) -> bool:
    """Whether `previous` is a caught error, and `failure` only the program's end because of it.

    That end is an exit soon afterwards, or the same error as read from the program's output.
    """
    if previous.fate is not Fate.CAUGHT:
        return False
    if failure.kind == EXIT and failure.seconds - previous.seconds < _SECONDS_BEFORE_AN_EXIT:
        return True
    was_read_from_output = not failure.test_or_process
    return was_read_from_output and failure.headline == previous.headline


def _with_printed_reason(failure: Failure, printed: Failure) -> Failure:
    """Return a recorded exit or a child's failure with the text of `printed`; others as they are.

    `printed` is the error as read from the program's output. An exit, or a child that isn't
    Python, says why only there.
    """
    if not failure.test_or_process:  # it wasn't recorded, but was read from the output itself
        return failure
    if failure.kind == EXIT:
        is_a_bare_status = _BARE_EXIT_STATUS.fullmatch(failure.message)
        message = printed.headline if is_a_bare_status else failure.message
        return replace(failure, message=message, text=printed.text, cause=None)
    if _is_about_a_child(failure):
        return replace(failure, text=f"{printed.text}\n{failure.text}")
    return failure


def _as_if_recorded(failure: Failure, prefix: Path, seconds: float) -> Failure:
    """Return a failure that was read from text, with its time and with the user's frames marked.

    Text tells neither. `prefix` is the environment's folder, and `seconds` the run's length.
    """

    def is_own(file: str) -> bool:
        """Whether a traceback's file is the user's code, and not Python's or a package's."""
        is_installed = Path(file).is_relative_to(prefix) or "site-packages" in file
        return file == "<string>" or (file.endswith((".py", ".ipynb")) and not is_installed)

    frames = tuple(frame._replace(is_own=is_own(frame.file)) for frame in failure.frames)
    return replace(failure, frames=frames, seconds=seconds)


def _ignored_argument(warning: RecordedWarning) -> Failure | None:
    """Return the warning as a failure, if a library says that the user's keyword has no effect."""
    if not re.search(terms()["ignores-an-argument"], warning.message):
        return None
    own_frames = [frame for frame in warning.frames if frame.is_own]
    if not own_frames or warning.frames[-1].is_own:
        return None
    calls = Statement.at(own_frames[-1]).calls
    passed = {keyword for call in calls for keyword in call.keywords}
    if passed.isdisjoint(re.findall(r"\w+", warning.message)):
        return None

    # The frames end with the function that the user called. The rest only pass the words on.
    called = warning.frames.index(own_frames[-1]) + 1
    return Failure(
        IGNORED_ARGUMENT,
        warning.message,
        warning.frames[: called + 1],
        text=warning.message,
        fate=Fate.DIED,
        test_or_process=warning.part,
        seconds=warning.seconds,
    )
