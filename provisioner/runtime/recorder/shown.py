"""Recording the errors, warnings and questions that the program shows as it runs."""

import sys

from .errors import record_error
from .stacks import frames_of, is_own_frame, places_of, stack_of
from .writing import write_record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LONGEST_WARNING = 1000
_SAME_WARNING = 200  # two warnings count as one if this many of their first characters agree
_SAME_MESSAGE = 30  # a printed text shows an error if it has this much of the message's start
# How many of the innermost callers are searched for who formats a traceback, and for their classes.
_NEAR_CALLERS = 12
_NEAR_OBJECTS = 8
# Where an error is formatted only to be raised in another process, or because it was expected.
_NOT_AN_END = ("ExceptionWithTraceback", "_ExceptionWithTraceback", "addExpectedFailure")
_WARNING = 30  # logging's level


def on_format(
    _: object, exc_type: "Any", exc_value: "Any", exc_traceback: "Any", **__: "Any"
) -> None:
    """Record an error whose traceback is being formatted. The arguments are TracebackException's.

    Whoever caught the error decides its fate. If that is a library which had called the user's
    code, then a request, a callback or a test has died. An error that a library raised and caught
    by itself gets no record, unless it ends a thread or a worker process.
    """
    frames = frames_of(exc_value) if exc_traceback else []
    callers = [frame for frame, _ in stack_of(sys._getframe())]
    if not frames or _is_formatted_in_passing(callers):
        return

    catcher = frames[0][0]
    is_end_of_process = catcher.f_code.co_name == "_bootstrap"  # multiprocessing's child
    is_end_of_thread = catcher.f_code.co_name == "_bootstrap_inner"
    if is_own_frame(catcher):
        record_error(exc_value, "CAUGHT")
    elif is_end_of_process:
        record_error(exc_value, "FATAL")
    elif is_end_of_thread or any(is_own_frame(frame) for frame, _ in frames):
        record_error(exc_value, "DIED")


def _is_formatted_in_passing(callers: "list[Any]") -> bool:
    """Whether these frames, outermost first, format an error that needs no record of its own.

    That is one which is only another error's cause, is sent to another process, or was expected.
    """
    near = callers[-_NEAR_CALLERS:]
    functions = {frame.f_code.co_name for frame in near}
    classes = {type(frame.f_locals.get("self")).__name__ for frame in near[-_NEAR_OBJECTS:]}
    if (functions | classes).intersection(_NOT_AN_END):
        return True

    # TracebackException's __init__ calls itself for each cause.
    formatters = [frame for frame in near if frame.f_globals.get("__name__") == "traceback"]
    return any(frame.f_code.co_name == "__init__" for frame in formatters)


def on_print(text: str) -> None:
    """Record the error that is being handled as caught, if this `text` that is printed shows it.

    It does if it has the error's class or the start of its message. Either the code that caught the
    error or the code that prints must be the user's.
    """
    error = sys.exc_info()[1]
    if not (error and error.__traceback__ and text.strip()):
        return

    printer = sys._getframe(3)  # past this function, `quietly` and the wrapper of `watch_calls`
    catcher = error.__traceback__.tb_frame
    if is_own_frame(catcher) or is_own_frame(printer):
        start = str(error).strip()[:_SAME_MESSAGE]
        if type(error).__name__ in text or (start and start in text):
            record_error(error, "CAUGHT")


def on_shown_by_streamlit(_: object, exception: BaseException, *__: object, **___: object) -> None:
    """Record an error that Streamlit shows on its page, since it may never print it.

    It counts as caught if the user's code caught it, and otherwise the script has died of it.
    """
    frames = frames_of(exception)
    if frames:
        record_error(exception, "CAUGHT" if is_own_frame(frames[0][0]) else "DIED")


def on_warning(text: str) -> None:
    """Record a warning with the stack that gave it, unless one that starts alike was recorded."""
    places = places_of(stack_of(sys._getframe()))
    write_record(
        "warning", identity=text[:_SAME_WARNING], message=text[:_LONGEST_WARNING], frames=places
    )


def on_log(_: object, record: "Any") -> None:
    """Record a logger's message as a warning, if its level is that or higher."""
    if record.levelno >= _WARNING:
        on_warning(record.getMessage())


def on_input(*_: object) -> None:
    """Record, once, that the program asks for an answer at the terminal."""
    if sys.stdin.isatty():
        write_record("asks", identity=())
