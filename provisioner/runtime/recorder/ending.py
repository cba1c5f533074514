"""Recording how the process ended."""

import os
import sys

from .errors import described, loaded_packages, record_error, variables_in
from .sampling import note_gpus
from .shared import settings, state
from .stacks import frames_of, places_of, stack_of, without_ours
from .writing import write_record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def watch_exits(holder: "Any", name: str) -> None:
    """Wrap the function `name` of `holder`, such as sys.exit, to keep the SystemExit it raises.

    Python tells no hook of a SystemExit, so we keep the last until we know whether it was caught.
    """
    original = getattr(holder, name)

    def exit(*arguments: "Any", **keywords: "Any") -> None:
        """Exit as usual, and keep the SystemExit with its caller's stack for the recorder."""
        try:
            original(*arguments, **keywords)
        except SystemExit as ending:
            state["exit"] = ending, stack_of(sys._getframe(1))
            raise

    setattr(holder, name, exit)


def on_end() -> None:
    """As Python exits, record how it ended: by an error, by an exit with a failure, or well.

    Only an exit through sys.exit, exit or quit shows its status. Where a plain `raise SystemExit`
    may have ended it, the record says just where the main module stopped. A worker or a test's
    child gets neither that record nor one of having finished.
    """
    # `last_value` is an error that nobody caught, but pytest and IPython set it and go on.
    goes_on_from_errors = "_pytest" in sys.modules or "locate" in settings
    if hasattr(sys, "last_value") and not goes_on_from_errors:
        record_error(sys.last_value, "FATAL")  # type: ignore[arg-type]

    main = state.pop("main", None)
    ending, frames = state.get("exit", (None, []))
    has_exited = ending and not _was_caught(ending)
    if has_exited and ending.code:
        if isinstance(ending.__context__, Exception):  # it exited while handling that error
            record_error(ending.__context__, "FATAL")
        else:
            _write_exit("exit", ending, frames)
    elif not state.get("has_failed") and _is_a_program():
        if has_exited or (main and _has_returned(main)):
            write_record("finished")
        else:
            _write_exit("unknown-exit", SystemExit(), [(main, main.f_lineno)] if main else [])
    note_gpus()


def _write_exit(record_type: str, ending: SystemExit, frames: "list[Any]") -> None:
    """Write a record of this type for an exit, which came from these pairs of frame and line."""
    fields = dict(described(ending), frames=places_of(frames))
    write_record(record_type, loaded=loaded_packages(), values=variables_in(frames), **fields)


def keep_main_frame() -> None:
    """Keep the main module's outermost frame if it is among our callers, unless one is kept.

    No frame can be found any more when Python exits, but one that was kept shows where it stopped.
    """
    for frame, _ in stack_of(sys._getframe()):
        if frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") == "__main__":
            state.setdefault("main", frame)


def _has_returned(frame: "Any") -> bool:
    """Whether a module's frame, which is over, ran to its end and wasn't left by an exception."""
    # Every module ends with this instruction, whose number depends on the Python.
    return_opcode = compile("", "", "exec").co_code[-2]
    return bool(frame.f_code.co_code[frame.f_lasti] == return_opcode)


def _was_caught(ending: SystemExit) -> bool:
    """Whether a SystemExit seems to have been caught.

    It does if the last frame that it reached went on to another line, which a `finally` there may
    do too.
    """
    frames = without_ours(frames_of(ending))
    if not frames:
        return False
    outermost, line_at_exit = frames[0]
    return bool(outermost.f_lineno != line_at_exit)


def _is_a_program() -> bool:
    """Whether this process is a program in its own right, and not a worker or a test's child.

    A worker of multiprocessing has its parent's arguments, so its end would pass for the parent's.
    """
    is_forked = os.getpid() != state["pid"]
    is_spawned = getattr(sys.modules.get("__main__"), "__name__", "") == "__mp_main__"
    return not (is_forked or is_spawned or "PYTEST_CURRENT_TEST" in os.environ)
