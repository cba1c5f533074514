"""The settings and the state that the recorder's modules share."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# folder:           where the records go
# installed:        the folders whose code isn't the user's, each ending in a separator
# positions, gpus:  whether those records are wanted while the program runs
# locate:           in a notebook, the kernel's function that finds a frame's cell
settings: "dict[str, Any]" = {}
# pid, folder:  the process and the working folder at the start
# has_failed:   whether a fatal error was seen
# exit:         the last SystemExit, and the stack that raised it
# main:         the outermost frame of the main module, once that has imported something
# position:     the last position that was written
state: "dict[str, Any]" = {}
