"""Frames and tracebacks: whose code they run, and their places as a record holds them."""

import os

from .shared import settings, state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_FRAMES = 200
_RECORDER = __name__.rpartition(".")[0]  # this package's name


def is_own_frame(frame: "Any") -> bool:
    """Whether a frame runs the user's own code, and not a library's or Python's."""
    file = frame.f_code.co_filename
    if file.startswith("<"):  # from no file, as with `python -c`
        return bool(frame.f_globals.get("__name__") == "__main__")
    if not file.endswith(".py"):  # Cython names the source that it compiled
        file = frame.f_globals.get("__file__") or file
    return is_own_file(file) and not file.endswith((".pyx", ".pxi", ".pxd"))


def is_own_file(file: str) -> bool:
    """Whether a file is the user's own: neither installed, nor written by AutoGraph.

    The latter goes by the name alone, so any name like tmp12345678.py counts as AutoGraph's.
    """
    is_installed = os.path.normcase(file).startswith(settings["installed"])

    # AutoGraph runs rewritten copies of the user's functions from temporary files.
    name = os.path.basename(file)
    is_temporary = name.startswith("tmp") and len(name) == len("tmp12345678.py")
    is_rewritten = "__autograph_generated" in name or is_temporary
    return not (is_installed or is_rewritten or "site-packages" in file)


def place_at(file: str, line: int, function: str, is_own: bool) -> "Any":
    """Return a place in the code as a record holds it: (file, line, function, code, cell, is_own).

    The code is left for the reader to fill in, and the cell is 0 outside a notebook. `is_own` says
    that it is the user's code, whose file is then made absolute.
    """
    cell = 0
    if is_own and "locate" in settings:
        file, line, cell = settings["locate"](file, line, function)
        if function.startswith("<cell line"):
            function = "<module>"
    if is_own and not file.startswith("<"):
        # From the folder at the start, since the program may have changed to another.
        file = os.path.normpath(os.path.join(state["folder"], file))
    return file, line or 0, function, "", cell, is_own


def places_of(frames: "list[Any]") -> "list[Any]":
    """Return these pairs of a frame and a line as places for a record, without the recorder's own.

    Of a very long stack, only the two ends are kept.
    """
    frames = without_ours(frames)
    if len(frames) > _MOST_FRAMES:
        del frames[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2]
    return [
        place_at(frame.f_code.co_filename, line, frame.f_code.co_name, is_own_frame(frame))
        for frame, line in frames
    ]


def without_ours(frames: "list[Any]") -> "list[Any]":
    """Return these pairs of a frame and a line, less the frames of the recorder's functions."""
    return [(frame, line) for frame, line in frames if not _is_ours(frame)]


def _is_ours(frame: "Any") -> bool:
    """Whether a frame runs one of the recorder's modules."""
    return str(frame.f_globals.get("__name__")).partition(".")[0] == _RECORDER


def stack_of(frame: "Any") -> "list[Any]":
    """Return a frame and its callers as pairs of a frame and its line, the outermost first."""
    frames = []
    while frame:
        frames.append((frame, frame.f_lineno))
        frame = frame.f_back
    return frames[::-1]


def frames_of(error: BaseException) -> "list[Any]":
    """Return an error's traceback as pairs of a frame and a line, from its catcher inwards."""
    frames = []
    entry = error.__traceback__
    while entry:
        frames.append((entry.tb_frame, entry.tb_lineno))
        entry = entry.tb_next
    return frames


def with_callers(frames: "list[Any]") -> "list[Any]":
    """Return a traceback's pairs of a frame and a line, after those of its catcher's callers."""
    if not frames:
        return []
    catcher, _ = frames[0]
    return stack_of(catcher.f_back) + frames
