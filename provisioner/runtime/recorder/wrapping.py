"""Seeing the program's calls without changing what they do."""

import _thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# The threads that are inside `quietly` now.
_busy = set()  # type: set[int]


def quietly(action: "Callable[..., object]", *arguments: "Any", **keywords: "Any") -> None:
    """Call `action` with these arguments, and ignore its errors. Nested calls do nothing.

    The program must go on as it would without us, and what we do ourselves mustn't be recorded.
    """
    thread = _thread.get_ident()
    if thread not in _busy:
        _busy.add(thread)
        try:
            action(*arguments, **keywords)
        except Exception:
            pass
        finally:
            _busy.discard(thread)


def watch_calls(holder: "Any", name: str, action: "Callable[..., object]") -> None:
    """Wrap the function `name` of a module, class or object, so that `action` sees each call first.

    `action` gets the same arguments. Its result and its errors are ignored.
    """
    original = getattr(holder, name)

    def watched(*arguments: "Any", **keywords: "Any") -> "Any":
        """Show the arguments to `action`, and then call the original function."""
        quietly(action, *arguments, **keywords)
        return original(*arguments, **keywords)

    watched.__name__ = name
    watched.__doc__ = original.__doc__
    watched.__wrapped__ = original  # type: ignore[attr-defined]
    setattr(holder, name, watched)
