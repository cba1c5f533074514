"""What the record of an error holds."""

import sys

from .shared import state
from .stacks import frames_of, is_own_file, is_own_frame, place_at, places_of, with_callers
from .writing import write_record

_visitor = __import__("_provision_visitor")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_CAUSES = 5
_MOST_VARIABLES = 500  # of one frame
_FRAMES_WITH_VARIABLES = 3
_LONGEST_MESSAGE = 6000


def record_error(error: BaseException, fate: str, **fields: object) -> None:
    """Write a record of an error, with any further `fields`, unless the same was written before.

    `fate` names a member of failure.Fate: "FATAL" if the error ended the process, "DIED" if it
    ended a thread, a request or a test, and "CAUGHT" if the user's code caught it and showed it.
    What is no Exception, such as KeyboardInterrupt, gets no record. Nor does an error beyond the
    limit on those of its fate.
    """
    if fate == "FATAL":
        state["has_failed"] = True
    if not isinstance(error, Exception):
        return

    frames = frames_of(error)
    fields.update(described(error), loaded=loaded_packages(), values=variables_in(frames))
    fields.update(request=_visitor.request_in([frame for frame, _ in with_callers(frames)]))

    identity = [fate, type(error).__name__, [line for _, line in frames], fields]
    write_record("caught" if fate == "CAUGHT" else "error", identity, fate=fate, **fields)


def described(error: BaseException, depth: int = 0) -> "dict[str, Any]":
    """Return an error's classes, message, frames and cause, as the fields of a record.

    `depth` counts the causes that have led here. Only the outermost error's frames include the
    callers of the function that caught it.
    """
    frames = frames_of(error)
    places = places_of(with_callers(frames) if depth == 0 else frames)
    message = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        is_own = is_own_file(error.filename)
        places.append(place_at(error.filename, error.lineno or 0, "<module>", is_own))
        message = "{}\n{}".format(error.msg, error.text or "")
    places += _places_before_autograph(error)

    cause = _cause_of(error)
    classes = type(error).__mro__[:-1]  # all but `object`
    return {
        "classes": ["{}.{}".format(each.__module__, each.__name__) for each in classes],
        "message": message[:_LONGEST_MESSAGE],
        "frames": places,
        "cause": described(cause, depth + 1) if cause and depth < _MOST_CAUSES else None,
    }


def _places_before_autograph(error: BaseException) -> "list[Any]":
    """Return the places in the original code that AutoGraph noted on an error, outermost first.

    AutoGraph runs a rewritten copy of the user's function, so the traceback lacks them.
    """
    stack = getattr(vars(error).get("ag_error_metadata"), "translated_stack", ())
    return [
        place_at(each.filename, each.lineno, each.function_name or "", is_own_file(each.filename))
        for each in stack[::-1]
    ]


def _cause_of(error: BaseException) -> "Any":
    """Return the error that led to this one, or None. For a group, that is its first member."""
    members = getattr(error, "exceptions", ()) if "Group" in type(error).__name__ else ()
    if members:
        return members[0]
    return error.__cause__ or error.__context__


def variables_in(frames: "list[Any]") -> "dict[str, list[str]]":
    """Return, by variable, the top-level packages that define its value's class and its bases.

    The variables are those of the user's innermost few among these pairs of a frame and a line:
    their locals, the globals that they use, and the attributes of `self`. Values of built-in types
    are left out, and no value itself is written down.
    """
    found = {}  # type: dict[str, list[str]]
    own_frames = [frame for frame, _ in frames if is_own_frame(frame)]
    for frame in own_frames[-_FRAMES_WITH_VARIABLES:]:
        values = {name: frame.f_globals.get(name) for name in frame.f_code.co_names}
        values.update(frame.f_locals)
        values.update(getattr(values.get("self"), "__dict__", {}))

        for name, value in list(values.items())[-_MOST_VARIABLES:]:
            # Not isinstance, which asks the value for its class, and so may run a proxy's code.
            kind = value if issubclass(type(value), type) else type(value)
            packages = {str(base.__module__).partition(".")[0] for base in kind.__mro__}
            if packages != {"builtins"}:
                found[str(name)] = sorted(packages)
    return found


def loaded_packages() -> "list[str]":
    """Return the names of the top-level packages and modules that have been imported."""
    return sorted({str(name).partition(".")[0] for name in list(sys.modules)})
