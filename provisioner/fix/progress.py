"""Whether a change took the program further, by how it failed before and after."""

import enum
import re
from collections.abc import Sequence

from provisioner.failure.failure import IGNORED_ARGUMENT, Failure, Fate, Frame
from provisioner.fix.hidden_errors import hidden_by
from provisioner.fix.run import Run
from provisioner.fix.search import Verdict
from provisioner.fix.source import Statement

# Each says that code and a package don't fit, so two of one kind may be about different things.
_INTERFACE_ERROR = re.compile(
    r"(Import|ModuleNotFound|Attribute|Name|Syntax)Error|\w+Error: .*\b(keyword|positional|kwarg)"
    r"|TypeError: .*(missing \d|\btakes|multiple values)|\w+Error: Argument\S* not recog",
    re.I,
)
_BASES_OF_EVERY_ERROR = {"builtins.Exception", "builtins.BaseException"}
_ADDRESS_PATH_OR_NUMBER = re.compile(r"0x\w+|\S*[/\\]\S*|\d+")
_QUOTED_NAME = re.compile(r"['\"`]([\w.]+)['\"`]")


class Order(enum.Enum):
    """Where one stack of the user's frames stands to another."""

    EARLIER = enum.auto()
    HERE = enum.auto()
    LATER_IN_A_LOOP = enum.auto()  # which may come round to it again
    LATER = enum.auto()
    UNKNOWN = enum.auto()


def order(frames: Sequence[Frame], failed_at: Sequence[Frame]) -> Order:
    """Return whether the stack `frames` is earlier or later in the program than `failed_at`.

    Both hold the user's frames, the outermost first. The first pair that differs decides. If none
    does, it is `HERE`, even where one stack goes deeper or both are empty. It is `UNKNOWN` for
    different functions, or if only one is empty.
    """
    is_in_a_loop = False
    for frame, failed in zip(frames, failed_at, strict=False):
        if (frame.file, frame.function) != (failed.file, failed.function):
            return Order.UNKNOWN

        failed_statement = Statement.at(failed)
        if frame.cell == failed.cell and frame.line in failed_statement.loop:
            is_in_a_loop = True
        place = (frame.cell, Statement.at(frame).line)
        failed_place = (failed.cell, failed_statement.line)
        if place > failed_place:
            return Order.LATER_IN_A_LOOP if is_in_a_loop else Order.LATER
        if place < failed_place:  # in a loop, that may be a later round
            return Order.UNKNOWN if is_in_a_loop else Order.EARLIER
    is_only_one_empty = bool(frames) != bool(failed_at)
    return Order.UNKNOWN if is_only_one_empty else Order.HERE


def is_same(one: Failure, other: Failure) -> bool:
    """Whether two failures have the same words, at the same statement of the user's.

    Only their headlines are compared, without numbers and paths. They may be in different tests or
    processes, and two that have no frame of the user's count as at the same statement.
    """
    is_here = order(one.own_frames, other.own_frames) is Order.HERE
    return is_here and _stable_headline(one) == _stable_headline(other)


def is_alike(one: Failure, other: Failure) -> bool:
    """Whether two failures are the same fault at the same statement, perhaps in other words.

    Another version of a package may word an error anew, or raise a related class.
    """
    if order(one.own_frames, other.own_frames) is not Order.HERE:
        return False
    if _stable_headline(one) == _stable_headline(other):
        return True
    if _failed_before_its_work(one) or _failed_before_its_work(other):
        # Such errors are alike only if they are about the same name.
        return _subject(one) in _quoted_names(other) or _subject(other) in _quoted_names(one)

    if not one.own_frames:
        return False
    shared_classes = set(one.classes) & set(other.classes)
    are_related = bool(shared_classes - _BASES_OF_EVERY_ERROR)
    return are_related or one.kind == other.kind == IGNORED_ARGUMENT


def is_interface_error(failure: Failure) -> bool:
    """Whether the error is about a missing module or name, a call's arguments, or syntax."""
    return bool(_INTERFACE_ERROR.match(failure.headline))


def _failed_before_its_work(failure: Failure) -> bool:
    """Whether the statement failed on a name, an argument or an import, before doing its work."""
    return is_interface_error(failure) or failure.is_in_an_import


def _stable_headline(failure: Failure) -> str:
    """Return the error's first line without the addresses, paths and numbers that vary by run."""
    return _ADDRESS_PATH_OR_NUMBER.sub("", failure.headline)


def _quoted_names(failure: Failure) -> list[str]:
    """Return the names in quotes in the error's first line, but for Python's own suggestion."""
    return _QUOTED_NAME.findall(failure.headline.partition("Did you mean")[0])


def _subject(failure: Failure) -> str:
    """Return the name that the error is about, or "".

    That is the last one in quotes, but the first in "cannot import name 'x' from 'y'".
    """
    names = _quoted_names(failure)
    if not names:
        return ""
    return names[0] if "cannot import" in failure.message else names[-1]


def new_failures(target: Failure, before: Run, after: Run) -> list[Failure]:
    """Return the failures of the run `after` a change that the run `before` it didn't have.

    Those that the program caught count only if it also caught `target`, the one to be cured.
    """
    counted = after.failures if target.fate is Fate.CAUGHT else after.faults
    return [new for new in counted if not any(is_same(new, old) for old in before.failures)]


def verdict_on(target: Failure, before: Run, after: Run) -> Verdict:
    """Return how the run `after` a change compares with `target`, a failure of the run `before`.

    If that failure is gone and the run has no fault, it `PASSES`, even if it was stopped before its
    end.
    """
    # Several tests may fail in one line, and a change may cure only some of them.
    has_test_passed = (
        target.test_or_process in before.failed_tests and target.test_or_process in after.finished
    )
    hidden = [error for each in after.failures for error in _unexpected_causes(each, target)]
    if not has_test_passed and any(is_alike(each, target) for each in (*after.failures, *hidden)):
        return Verdict.SAME

    orders = {
        _order_of_new_failure(each, target, before, after)
        for each in new_failures(target, before, after)
    }
    if Order.EARLIER in orders:
        return Verdict.UNUSABLE
    if Order.HERE in orders or Order.UNKNOWN in orders:
        return Verdict.CHANGED
    return Verdict.FURTHER if after.faults else Verdict.PASSES


def _order_of_new_failure(failure: Failure, target: Failure, before: Run, after: Run) -> Order:
    """Return whether `failure`, of the run `after`, comes earlier or later than `target` did.

    `target` is the failure of the run `before` that was to be cured.
    """
    if failure.test_or_process != target.test_or_process:  # it is in another test or process
        if failure.test_or_process in before.finished:
            return Order.EARLIER  # the change broke what had worked
        if target.test_or_process in after.finished:
            return Order.LATER
    if failure.kind == "EOFError" and "reading a line" in failure.message:
        return Order.LATER  # it came to a question, which the first run never reached
    if target.own_frames and not failure.own_frames:
        return Order.EARLIER  # what starts the user's code has failed

    for hidden in _unexpected_causes(failure, target):
        if order(hidden.own_frames, target.own_frames) is Order.EARLIER:
            return Order.EARLIER

    found = order(failure.own_frames, target.own_frames)
    if found is Order.HERE and _failed_before_its_work(failure):
        return Order.EARLIER
    return found


def _unexpected_causes(failure: Failure, target: Failure) -> list[Failure]:
    """Return the errors that the user's code was handling when `failure` came.

    A handler stands below the statement that failed first, so its line is no sign of progress.
    Those that it was also handling when `target` came are left out: the program expects them.
    """
    expected = {_stable_headline(each) for each in target.chain[1:]}
    errors = (each.error for each in hidden_by(failure))
    return [error for error in errors if _stable_headline(error) not in expected]
