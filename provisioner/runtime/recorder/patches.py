"""Patching each module through which errors pass, once the program has imported it."""

import sys

from . import pytest_plugin
from .ending import keep_main_frame
from .errors import record_error
from .shared import settings, state
from .shown import on_format, on_log, on_shown_by_streamlit, on_warning
from .stacks import is_own_frame
from .wrapping import quietly, watch_calls
from .writing import write_record

_visitor = __import__("_provision_visitor")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


def _patch_threading(module: "Any") -> None:
    """Make the module `threading` record the error that ends a thread, whatever its excepthook is.

    That works from Python 3.8. Earlier ones print the error through `traceback`, which we watch.
    """
    original_make = getattr(module, "_make_invoke_excepthook", None)
    if not original_make:
        return

    def make_invoke_excepthook() -> "Any":
        """Return the function that a new thread calls if it dies, made to record the error too."""
        invoke_excepthook = original_make()

        def record_and_invoke(thread: object) -> None:
            """Record the error that is ending this thread, then report it as threading does."""
            quietly(record_error, sys.exc_info()[1], "DIED")
            invoke_excepthook(thread)

        return record_and_invoke

    module._make_invoke_excepthook = make_invoke_excepthook


def _patch_warnings(module: "Any") -> None:
    """Make the module `warnings` record each warning that it shows."""
    watch_calls(module, "_showwarnmsg", lambda warning: on_warning(str(warning.message)))


def _patch_pytest(module: "Any") -> None:
    """Make pytest, whose `_pytest.config` this is, load the recorder's plugin."""
    module.default_plugins += (pytest_plugin.__name__,)


def _patch_socket(module: "Any") -> None:
    """Have the visitor watch the module `socket` for a web server that starts."""
    _visitor.watch(module, settings["folder"], is_own_frame, write_record)


def _patch_streamlit(module: "Any") -> None:
    """Make Streamlit's module for showing errors record each one."""
    watch_calls(module, "marshall", on_shown_by_streamlit)


def _patch_traceback(module: "Any") -> None:
    """Make the module `traceback` show us each error that it formats."""
    watch_calls(module.TracebackException, "__init__", on_format)


def _patch_logging(module: "Any") -> None:
    """Make the module `logging` show us each message that a logger passes to its handlers."""
    watch_calls(module.Logger, "callHandlers", on_log)


# By a module's name, the function that is given that module once the program has imported it.
PATCHES: "dict[str, Callable[[Any], None]]" = {
    "socket": _patch_socket,
    "streamlit.elements.exception": _patch_streamlit,
    "traceback": _patch_traceback,
    "logging": _patch_logging,
    "warnings": _patch_warnings,
    "threading": _patch_threading,
    "_pytest.config": _patch_pytest,
}


class PatchOnImport:
    """A finder on sys.meta_path that patches each module of PATCHES as it is imported."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        """Return the later finders' spec for a module of PATCHES, changed to patch it once run.

        For any other module return None, which leaves it to the other finders. An import is also
        our chance to see the main module's frame.
        """
        if "main" not in state:
            quietly(keep_main_frame)
        if name not in PATCHES:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next((found for found in specs if found), None)  # type: Any

        # A loader that is a class, as that of frozen modules is, serves other modules too.
        if spec and spec.loader and not isinstance(spec.loader, type):
            execute = spec.loader.exec_module

            def execute_then_patch(module: "Any") -> None:
                """Run the module's code as its loader would, and then apply our patch to it."""
                execute(module)
                quietly(PATCHES[name], module)

            spec.loader.exec_module = execute_then_patch
        return spec
