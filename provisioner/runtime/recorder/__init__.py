"""Writes down this Python's errors for `provision fix`.

The hook starts it where a variable names a folder, into which this package has been copied under
another name. Each record is a line of that folder's file for this process, and a Python literal.
Nothing but built-in modules is imported: a module that we had loaded would hide the program's own
file of that name, and so change how it fails.

The user's "own" code is whatever isn't installed. Most functions pass frames around as pairs of a
frame and a line, since a frame that is still running moves on. failure/records.py is the reader.
"""

import _thread
import atexit
import builtins
import os
import sys

from .ending import on_end, watch_exits
from .errors import record_error
from .patches import PATCHES, PatchOnImport
from .protection import protect
from .sampling import sample
from .shared import settings, state
from .shown import on_input, on_print
from .wrapping import quietly, watch_calls

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def install(folder: str) -> None:
    """Start recording this process's errors, warnings and exit into `folder`.

    Files there turn more on. `protected` keeps the program from changing the project, from Python
    3.8 on. `positions`, or else `gpus`, asks for those records while it runs, which takes a thread.
    """
    settings["folder"] = folder
    not_own = (sys.prefix, os.path.dirname(os.__file__), folder)
    settings["installed"] = tuple(os.path.normcase(each) + os.sep for each in not_own)
    for name in ("positions", "gpus"):
        settings[name] = os.path.exists(os.path.join(folder, name))
    state.update(pid=os.getpid(), folder=os.getcwd())

    already_imported = [name for name in PATCHES if name in sys.modules]
    for name in already_imported:
        PATCHES[name](sys.modules[name])
    sys.meta_path.insert(0, PatchOnImport())

    watch_calls(sys, "excepthook", lambda kind, error, _: record_error(error, "FATAL"))
    watch_calls(builtins, "input", on_input)
    watch_exits(sys, "exit")
    watch_exits(sys.modules["_sitebuiltins"].Quitter, "__call__")  # exit() and quit()
    for stream in (sys.stdout, sys.stderr):
        if stream:
            watch_calls(stream, "write", on_print)

    if os.path.exists(os.path.join(folder, "protected")) and hasattr(sys, "addaudithook"):
        protect(folder)
    atexit.register(quietly, on_end)
    if settings["positions"] or settings["gpus"]:
        _thread.start_new_thread(sample, ())  # unlike threading's, no program can see it


def run_by_kernel(locate: "Callable[[str, int, str], Any]", folder: str) -> None:
    """Tell the recorder that this process is a notebook's kernel, whose own code is in `folder`.

    `locate` takes a frame's file, line and function, and gives its notebook, line and cell.
    """
    settings["locate"] = locate
    settings["installed"] += (os.path.normcase(folder) + os.sep,)


def record_cell(error: BaseException) -> None:
    """Record the error that a notebook's cell ended with, as a fatal one."""
    quietly(record_error, error, "FATAL")
