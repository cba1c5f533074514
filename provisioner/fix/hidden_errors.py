"""The errors that a second error hides, when it comes in the user's `except` or `finally`."""

from dataclasses import replace
from typing import NamedTuple

from provisioner.failure.failure import Failure, Frame
from provisioner.fix.source import Statement


class HiddenError(NamedTuple):
    """An error that the user's code was handling when another was raised."""

    error: Failure  # with its whole stack, where a traceback starts at the function that caught it
    raised_at: Frame  # that function's frame, at the statement in its `try` that failed
    handled_at: Frame  # the same function's, at the statement from which the other error came


def hidden_by(failure: Failure) -> list[HiddenError]:
    """Return those of the failure's causes that the user's own code caught, the latest first."""
    functions = [(frame.file, frame.function) for frame in failure.frames]
    hidden = []
    for cause in failure.chain[1:]:
        if not (cause.frames and cause.frames[0].is_own):
            continue
        catcher = cause.frames[0]
        if (catcher.file, catcher.function) in functions:
            depth = functions.index((catcher.file, catcher.function))
            whole = replace(cause, frames=failure.frames[:depth] + cause.frames)
            hidden.append(HiddenError(whole, catcher, failure.frames[depth]))
    return hidden


def before_cleanup(failure: Failure) -> Failure:
    """Return the error that the program was dying of, if `failure` came while it cleaned up.

    Cleaning up often fails just because the work did, as when it closes what was never opened.
    Any other failure is returned as it is, and so is one that came after `sys.exit` or Ctrl-C.
    """
    for error, raised_at, handled_at in hidden_by(failure):
        is_a_cleanup = raised_at.line in Statement.at(handled_at).cleans_up_after
        if is_a_cleanup and "builtins.Exception" in error.classes:
            return before_cleanup(
                replace(
                    failure,
                    kind=error.kind,
                    message=error.message,
                    frames=error.frames,
                    cause=error.cause,
                    classes=error.classes,
                )
            )
    return failure
