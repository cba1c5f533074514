"""What one run of the program showed: its records and its ending, read together."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from provisioner.failure.failure import CRASH, EXIT, IGNORED_ARGUMENT, Failure, Fate
from provisioner.failure.records import Records, SaidWarning
from provisioner.failure.rules.rulebook import terms
from provisioner.failure.tracebacks import ABOUT_A_CHILD, crash_in, failure_in
from provisioner.fix.source import Statement
from provisioner.launch.watch import Ending

_SECONDS_BEFORE_AN_EXIT = 3  # an error that was printed this shortly before it is its reason


@dataclass(frozen=True)
class Run:
    failures: tuple[Failure, ...] = ()  # the earliest first, and those that were caught last
    finished: frozenset[str] = frozenset()  # the tests and processes that ended well
    warnings: tuple[str, ...] = ()
    tests: frozenset[str] = frozenset()  # those that failed
    seconds: float = 0.0
    was_stopped: bool = False
    asks: bool = False  # whether it read an answer from the terminal
    # For each process that imported TensorFlow and didn't hide the GPUs, how many it found.
    gpus: list[int | None] = field(default_factory=list)

    @property
    def faults(self) -> list[Failure]:
        """The failures that the program didn't get over by itself."""
        return [each for each in self.failures if each.fate is not Fate.CAUGHT]


def so_far(records: Records) -> list[Failure]:
    """The failures of a program that may still be running."""
    ignored = filter(None, map(_ignored_argument, records.warnings))
    exits = (each for each in records.exits if _is_in_a_file(each))
    return sorted([*records.errors, *ignored, *exits], key=lambda each: each.seconds)


def run_of(records: Records, ending: Ending, prefix: Path) -> Run:
    said = f"{ending.errors}\n{ending.output}"
    failures = [each for each in so_far(records) if ending.status or _counts(each, said)]
    failures = _without_echoes(failures)
    printed = failure_in(ending.errors, ending.output, ending.crash)
    if crash := (printed if printed.kind == CRASH and ending.status else crash_in(ending.errors)):
        failures = [each for each in failures if not _is_about_a_child(each)]
        failures.append(_placed(crash, prefix, ending.seconds))
    elif ending.status and not any(map(_ends_something, failures)):
        failures.append(_placed(printed, prefix, ending.seconds))
    failures = [_with_last_words(each, printed) for each in _exits_explained(failures)]
    failures = [_with_its_request(each, records.visited_at) for each in failures]
    failures.sort(key=lambda each: each.fate is Fate.CAUGHT)
    return Run(
        tuple(failures),
        records.finished,
        tuple(each.message for each in records.warnings),
        frozenset(records.tests),
        ending.seconds,
        was_stopped=ending.status is None,
        asks=records.asks,
        gpus=gpus_found(records),
    )


def gpus_found(records: Records) -> list[int | None]:
    return [each["count"] for each in records.gpus.values() if not each["is_hidden"]]


def page_to_ask_for(failure: Failure) -> str:
    """The path of the request that failed, if sending that again is both safe and the same."""
    found = re.fullmatch(r"GET (/[!->@-~]*)", failure.request)
    return found[1] if found else ""


def _with_its_request(failure: Failure, visited_at: float) -> Failure:
    """Gradio and Streamlit work on a click in another thread, whose frames show no request."""
    is_after_our_visit = failure.fate is Fate.DIED and failure.seconds > visited_at
    return (
        replace(failure, request=failure.request or "a request") if is_after_our_visit else failure
    )


def _is_in_a_file(failure: Failure) -> bool:
    return any(not frame.file.startswith("<") for frame in failure.own_frames)


def _ends_something(failure: Failure) -> bool:
    return failure.fate is not Fate.CAUGHT and failure.kind != IGNORED_ARGUMENT


def _counts(failure: Failure, said: str) -> bool:
    """Libraries start Pythons that may fail, to find things out. Nobody sees those errors."""
    return failure.fate is not Fate.FATAL or _is_in_a_file(failure) or failure.headline[:60] in said


def _is_about_a_child(failure: Failure) -> bool:
    code = "".join(frame.code for frame in failure.frames[-1:])
    return bool(ABOUT_A_CHILD.search(f"{failure.kind} {failure.headline} {code}"))


def _without_echoes(failures: list[Failure]) -> list[Failure]:
    """After one error, a parent's complaint or exit only repeats it."""
    kept: list[Failure] = []
    for each in failures:
        is_echo = each.kind == EXIT or _is_about_a_child(each)
        if not (is_echo and any(map(_ends_something, kept))):
            kept.append(each)
    return kept


def _exits_explained(failures: list[Failure]) -> list[Failure]:
    """A program that prints an error and then exits has died of that error."""
    kept: list[Failure] = []
    for each in failures:
        last = kept[-1] if kept and kept[-1].fate is Fate.CAUGHT else None
        is_just_after = last and each.seconds - last.seconds < _SECONDS_BEFORE_AN_EXIT
        if last and (
            (each.kind == EXIT and is_just_after)
            or (each.headline == last.headline and not each.part)
        ):
            kept[-1] = replace(last, fate=Fate.FATAL)
        else:
            kept.append(each)
    return kept


def _with_last_words(failure: Failure, printed: Failure) -> Failure:
    """An exit, or a child that isn't Python, says why only in what it printed."""
    if failure.kind == EXIT and failure.part:
        is_a_status = re.fullmatch(r"-?\d+|True", failure.message)
        message = printed.headline if is_a_status else failure.message
        return replace(failure, message=message, text=printed.text, cause=None)
    if failure.part and _is_about_a_child(failure):
        return replace(failure, text=f"{printed.text}\n{failure.text}")
    return failure


def _placed(failure: Failure, prefix: Path, seconds: float) -> Failure:
    """For one that was read from text, which doesn't say whose its frames are."""

    def is_own(file: str) -> bool:
        is_installed = Path(file).is_relative_to(prefix) or "site-packages" in file
        return file == "<string>" or (file.endswith((".py", ".ipynb")) and not is_installed)

    frames = tuple(frame._replace(is_own=is_own(frame.file)) for frame in failure.frames)
    return replace(failure, frames=frames, seconds=seconds)


def _ignored_argument(warning: SaidWarning) -> Failure | None:
    """If it says that a keyword which the user's statement passes has no effect."""
    if not re.search(terms()["ignores-an-argument"], warning.message):
        return None
    own = [frame for frame in warning.frames if frame.is_own]
    if not own or warning.frames[-1].is_own:
        return None
    passed = {keyword for call in Statement.at(own[-1]).calls for keyword in call.keywords}
    if passed.isdisjoint(re.findall(r"\w+", warning.message)):
        return None
    return Failure(
        IGNORED_ARGUMENT,
        warning.message,
        warning.frames[: warning.frames.index(own[-1]) + 2],  # the rest only pass the words on
        text=warning.message,
        fate=Fate.DIED,
        part=warning.part,
        seconds=warning.seconds,
    )


def is_about_versions(ignored: Failure) -> bool:
    """Whether an ignored argument once counted. Otherwise another version could only keep quiet."""
    return bool(re.search(terms()["once-counted"], ignored.message))
