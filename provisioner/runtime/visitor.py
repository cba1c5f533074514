"""Visits a web app that starts under `provision fix`, since its code runs only for a visitor.

The recorder starts it, inside the app's own process. It sends nothing but GET requests, and only to
an address that one of the known servers has bound in this process.
"""

import _thread
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_SERVERS = ("django", "gunicorn", "streamlit", "uvicorn", "waitress", "werkzeug")
# With `server.scriptHealthCheckEnabled`, Streamlit runs its script for one of these.
_STREAMLITS = ("/_stcore/script-health-check", "/script-health-check")
_SECONDS_TO_LISTEN = 60
_SECONDS_TO_ANSWER = 90
_ANY_ADDRESS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}

_visited = set()  # type: set[int]


def watch(
    socket_module: "Any", folder: str, is_own: "Callable[[Any], bool]", write: "Callable[..., None]"
) -> None:
    """The file `visits` in `folder` has further paths to ask for, one on each line."""
    usual = socket_module.socket.bind

    def bind(self: "Any", address: "Any") -> None:
        usual(self, address)
        is_tcp = isinstance(address, tuple) and self.type & 0xF == socket_module.SOCK_STREAM
        server = _server_that_binds(sys._getframe(1), is_own) if is_tcp else ""
        if server and self.getsockname()[1] not in _visited:
            host, port = self.getsockname()[:2]
            _visited.add(port)
            try:
                paths = _paths(server, folder)
                write("visit", port=port, is_done=False)
            except OSError:  # the folder has gone: the run is over
                return
            place = (_ANY_ADDRESS.get(host, host), port)
            _thread.start_new_thread(_visit, (socket_module, place, paths, write))

    socket_module.socket.bind = bind


def _server_that_binds(frame: "Any", is_own: "Callable[[Any], bool]") -> str:
    """Empty where the user's code binds a socket for a protocol of its own."""
    found = []
    while frame and not is_own(frame):
        found.append(str(frame.f_globals.get("__name__")).partition(".")[0])
        frame = frame.f_back
    servers = [name for name in found if name in _SERVERS]
    return "streamlit" if servers and "streamlit.runtime" in sys.modules else "".join(servers[-1:])


def _paths(server: str, folder: str) -> "list[str]":
    paths = list(_STREAMLITS) if server == "streamlit" else ["/"]
    with open(os.path.join(folder, "visits"), "rb") as file:
        paths += file.read().decode("ascii").split()
    return sorted(set(paths), key=paths.index)


def _visit(
    socket_module: "Any", place: "Any", paths: "list[str]", write: "Callable[..., None]"
) -> None:
    try:
        for path in paths:
            answer = _get(socket_module, place, path)
            # A later Streamlit answers the older path too, and would run the script twice.
            if path == _STREAMLITS[0] and b"<html" not in answer and b" 404 " not in answer[:20]:
                break
        write("visit", port=place[1], is_done=True)
    except OSError:  # the folder has gone: the run is over
        pass


def _get(socket_module: "Any", place: "Any", path: str) -> bytes:
    """The start of the answer, or nothing. A page that streams video has no end."""
    request = "GET {} HTTP/1.1\r\nHost: localhost:{}\r\nConnection: close\r\n\r\n"
    deadline = time.monotonic() + _SECONDS_TO_LISTEN
    while time.monotonic() < deadline:
        try:
            with socket_module.create_connection(place, _SECONDS_TO_ANSWER) as connection:
                connection.sendall(request.format(path, place[1]).encode())
                with connection.makefile("rb") as answer:
                    return bytes(answer.read(4096))
        except ConnectionRefusedError:
            time.sleep(0.1)
        except OSError:
            break
    return b""


def request_in(frames: "list[Any]") -> str:
    """The method and path of the request that these frames serve, by WSGI's or ASGI's variable.

    The query and the body may hold a password, so they are left out.
    """
    for frame in frames:
        environ, scope = (frame.f_locals.get(name) for name in ("environ", "scope"))
        if type(environ) is dict and "REQUEST_METHOD" in environ:
            method, query = environ["REQUEST_METHOD"], environ.get("QUERY_STRING")
            path = environ.get("PATH_INFO", "/").encode("latin-1")
        elif type(scope) is dict and scope.get("type") == "http":
            method, query, path = scope["method"], scope.get("query_string"), scope["path"].encode()
        else:
            continue
        is_plain = [32 < byte < 127 and chr(byte) not in "%?#" for byte in path]
        spelt = (chr(b) if plain else "%{:02X}".format(b) for b, plain in zip(path, is_plain))
        return "{} {}{}".format(method, "".join(spelt)[:500], "?" if query else "")
    return ""
