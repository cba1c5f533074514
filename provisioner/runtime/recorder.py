"""Writes down this Python's errors for `provision fix`. PYTEST_DONT_REWRITE

The hook starts it where a variable names a folder. Each record is a line of that folder's file for
this process, and a Python literal. Nothing but built-in modules is imported: a module that we had
loaded would hide the program's own file of that name, and so change how it fails.
"""

import _thread
import atexit
import builtins
import os
import sys
import time

_visitor = __import__("_provision_visitor")

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

_MOST_RECORDS = 200  # of one type
_MOST_FRAMES = 200
_MOST_CAUSES = 5
_MOST_VARIABLES = 500
_LONGEST_MESSAGE = 6000
_SAMPLE_SECONDS = 0.25
_WARNING = 30  # logging's level
# Python's audit events that change a file, each with the number of paths that it starts with.
_CHANGES = {"os.mkdir": 1, "os.remove": 1, "os.rename": 2, "os.rmdir": 1, "shutil.rmtree": 1}
# Where an error is formatted only to be raised in another process, or because it was expected.
_NOT_AN_END = ("ExceptionWithTraceback", "_ExceptionWithTraceback", "addExpectedFailure")

_settings = {}  # type: dict[str, Any]
_written = {}  # type: dict[str, set[str]]
_state = {}  # type: dict[str, Any]
_busy = set()  # type: set[int]


def install(folder: str) -> None:
    """A file in the folder turns on each of the two things that need a thread."""
    _settings["folder"] = folder
    not_own = (sys.prefix, os.path.dirname(os.__file__), folder)
    _settings["installed"] = tuple(os.path.normcase(each) + os.sep for each in not_own)
    for name in ("positions", "gpus"):
        _settings[name] = os.path.exists(os.path.join(folder, name))
    _state.update(pid=os.getpid(), folder=os.getcwd())
    for name in _PATCHES.keys() & sys.modules.keys():
        _PATCHES[name](sys.modules[name])
    sys.meta_path.insert(0, _PatchOnImport())
    _before(sys, "excepthook", lambda kind, error, _: record_error(error, "FATAL"))
    _before(builtins, "input", _on_input)
    _watch_exits(sys, "exit")
    _watch_exits(sys.modules["_sitebuiltins"].Quitter, "__call__")
    for stream in filter(None, (sys.stdout, sys.stderr)):
        _before(stream, "write", _on_print)
    if os.path.exists(os.path.join(folder, "protected")) and hasattr(sys, "addaudithook"):
        _protect(folder)
    atexit.register(_quietly, _on_end)
    if _settings["positions"] or _settings["gpus"]:
        _thread.start_new_thread(_sample, ())  # unlike threading's, no program can see it


def _protect(folder: str) -> None:
    """A trial runs in a copy of the project, but may work out the way to the project itself."""
    with open(os.path.join(folder, "protected"), "rb") as file:
        folders = [*os.fsdecode(file.read()).split("\0"), os.path.dirname(folder)]
    root, *ours = (os.path.normcase(each) + os.sep for each in folders)

    def check(event: str, arguments: "Any") -> None:
        if event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            for path in arguments[: _CHANGES.get(event, 1)]:
                real = "" if isinstance(path, int) else os.path.realpath(os.fsdecode(path))
                real = os.path.normcase(real)
                if real.startswith(root) and not real.startswith(tuple(ours)):
                    raise PermissionError(13, "A trial may not change the project", path)

    sys.addaudithook(check)


def run_by_kernel(locate: "Callable[[str, int, str], Any]", folder: str) -> None:
    """`locate` gives a frame's notebook, line and cell. The kernel's own code is in `folder`."""
    _settings["locate"] = locate
    _settings["installed"] += (os.path.normcase(folder) + os.sep,)


def record_cell(error: BaseException) -> None:
    _quietly(record_error, error, "FATAL")


def _quietly(action: "Callable[..., object]", *arguments: "Any", **keywords: "Any") -> None:
    """The program must go on as it would without us."""
    thread = _thread.get_ident()
    if thread not in _busy:
        _busy.add(thread)
        try:
            action(*arguments, **keywords)
        except Exception:
            pass
        finally:
            _busy.discard(thread)


def _before(holder: "Any", name: str, action: "Callable[..., object]") -> None:
    """Has `action` see the arguments of each call of that function."""
    usual = getattr(holder, name)

    def watched(*arguments: "Any", **keywords: "Any") -> "Any":
        _quietly(action, *arguments, **keywords)
        return usual(*arguments, **keywords)

    watched.__name__, watched.__doc__ = name, usual.__doc__
    watched.__wrapped__ = usual  # type: ignore[attr-defined]
    setattr(holder, name, watched)


def _write(record_type: str, identity: object = None, **fields: object) -> None:
    """One record for each `identity`. The file isn't kept open: a daemon closes what it finds."""
    if identity is not None:
        written = _written.setdefault(record_type, set())
        if ascii(identity) in written or len(written) >= _MOST_RECORDS:
            return
        written.add(ascii(identity))
    test = _test_name(os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0])
    fields.setdefault("part", test or " ".join(getattr(sys, "argv", ()))[:1000])
    line = ascii(dict(fields, type=record_type, time=time.time())) + "\n"
    path = os.path.join(_settings["folder"], "{}.records".format(os.getpid()))
    file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        os.write(file, line.encode())
    finally:
        os.close(file)


def _is_own(frame: "Any") -> bool:
    file = frame.f_code.co_filename
    if file.startswith("<"):
        return bool(frame.f_globals.get("__name__") == "__main__")
    if not file.endswith(".py"):  # Cython names the source that it compiled
        file = frame.f_globals.get("__file__") or file
    return _is_own_file(file) and not file.endswith((".pyx", ".pxi", ".pxd"))


def _is_own_file(file: str) -> bool:
    is_installed = os.path.normcase(file).startswith(_settings["installed"])
    name = os.path.basename(file)
    # AutoGraph's copies of the user's functions.
    is_rewritten = "__autograph_generated" in name or (name[:3], len(name)) == ("tmp", 14)
    return not (is_installed or is_rewritten or "site-packages" in file)


def _place(file: str, line: int, function: str, is_own: bool) -> "Any":
    cell = 0
    if is_own and "locate" in _settings:
        file, line, cell = _settings["locate"](file, line, function)
        function = "<module>" if function.startswith("<cell line") else function
    if is_own and not file.startswith("<"):
        file = os.path.normpath(os.path.join(_state["folder"], file))  # it may have moved since
    return file, line or 0, function, "", cell, is_own


def _places(frames: "list[Any]") -> "list[Any]":
    frames = [(f, line) for f, line in frames if f.f_globals is not globals()]
    if len(frames) > _MOST_FRAMES:
        del frames[_MOST_FRAMES // 2 : -_MOST_FRAMES // 2]
    return [_place(f.f_code.co_filename, line, f.f_code.co_name, _is_own(f)) for f, line in frames]


def _stack(frame: "Any") -> "list[Any]":
    """It and its callers with their lines, the outermost first."""
    frames = []
    while frame:
        frames.append((frame, frame.f_lineno))
        frame = frame.f_back
    return frames[::-1]


def _frames_of(error: BaseException) -> "list[Any]":
    """From where it was caught to where it was raised."""
    frames, entry = [], error.__traceback__
    while entry:
        frames.append((entry.tb_frame, entry.tb_lineno))
        entry = entry.tb_next
    return frames


def _described(error: BaseException, depth: int = 0) -> "dict[str, Any]":
    frames = _frames_of(error)
    callers = _stack(frames[0][0].f_back) if frames and not depth else []
    places, message = _places(callers + frames), str(error)
    if isinstance(error, SyntaxError) and error.filename:
        is_own = _is_own_file(error.filename)
        places.append(_place(error.filename, error.lineno or 0, "<module>", is_own))
        message = "{}\n{}".format(error.msg, error.text or "")
    # AutoGraph runs a rewritten copy of the user's function, and knows the original's lines.
    for each in getattr(vars(error).get("ag_error_metadata"), "translated_stack", ())[::-1]:
        is_own = _is_own_file(each.filename)
        places.append(_place(each.filename, each.lineno, each.function_name or "", is_own))
    members = getattr(error, "exceptions", ()) if "Group" in type(error).__name__ else ()
    cause = members[0] if members else error.__cause__ or error.__context__
    classes = type(error).__mro__[:-1]
    return {
        "classes": ["{}.{}".format(each.__module__, each.__name__) for each in classes],
        "message": message[:_LONGEST_MESSAGE],
        "frames": places,
        "cause": _described(cause, depth + 1) if cause and depth < _MOST_CAUSES else None,
    }


def _variables(frames: "list[Any]") -> "dict[str, list[str]]":
    """By name, the packages that define each value's class. No value is written down."""
    found = {}  # type: dict[str, list[str]]
    for frame in [frame for frame, _ in frames if _is_own(frame)][-3:]:
        named = {name: frame.f_globals.get(name) for name in frame.f_code.co_names}
        named.update(frame.f_locals)
        named.update(getattr(named.get("self"), "__dict__", {}))
        for name, value in list(named.items())[-_MOST_VARIABLES:]:
            kind = value if issubclass(type(value), type) else type(value)
            tops = {str(each.__module__).partition(".")[0] for each in kind.__mro__}
            if tops != {"builtins"}:
                found[str(name)] = sorted(tops)
    return found


def _loaded() -> "list[str]":
    return sorted({str(name).partition(".")[0] for name in list(sys.modules)})


def record_error(error: BaseException, fate: str, **fields: object) -> None:
    """`fate` is the name of one of failure.Fate's members."""
    if fate == "FATAL":
        _state["has_failed"] = True
    if isinstance(error, Exception):
        frames = _frames_of(error)
        identity = [fate, type(error).__name__, [line for _, line in frames], fields]
        record_type = "caught" if fate == "CAUGHT" else "error"
        fields.update(_described(error), loaded=_loaded(), values=_variables(frames))
        callers = _stack(frames[0][0].f_back) if frames else []
        fields.update(request=_visitor.request_in([frame for frame, _ in callers + frames]))
        _write(record_type, identity, fate=fate, **fields)


def _on_format(
    _: object, exc_type: "Any", exc_value: "Any", exc_traceback: "Any", **__: "Any"
) -> None:
    """Whoever caught an error decides what it means. If that is a library which had called the
    user's code, then a request, a callback or a test has died."""
    frames = _frames_of(exc_value) if exc_traceback else []
    callers = [frame for frame, _ in _stack(sys._getframe())][-12:]
    names = {frame.f_code.co_name for frame in callers}
    names |= {type(frame.f_locals.get("self")).__name__ for frame in callers[-8:]}
    formatters = [frame for frame in callers if frame.f_globals.get("__name__") == "traceback"]
    is_a_cause = any(frame.f_code.co_name == "__init__" for frame in formatters)
    if not frames or is_a_cause or names.intersection(_NOT_AN_END):
        return
    catcher = frames[0][0]
    if _is_own(catcher):
        record_error(exc_value, "CAUGHT")
    elif catcher.f_code.co_name == "_bootstrap":  # multiprocessing's child
        record_error(exc_value, "FATAL")
    elif catcher.f_code.co_name == "_bootstrap_inner" or any(_is_own(f) for f, _ in frames):
        record_error(exc_value, "DIED")


def _on_print(text: str) -> None:
    """The program shows an error that it is handling, in whatever form."""
    error = sys.exc_info()[1]
    if error and error.__traceback__ and text.strip():
        printer = sys._getframe(3)
        if _is_own(error.__traceback__.tb_frame) or _is_own(printer):
            said = str(error).strip()[:30]
            if type(error).__name__ in text or (said and said in text):
                record_error(error, "CAUGHT")


def _on_warning(text: str) -> None:
    _write("warning", text[:200], message=text[:1000], frames=_places(_stack(sys._getframe())))


def _on_log(_: object, record: "Any") -> None:
    if record.levelno >= _WARNING:
        _on_warning(record.getMessage())


def _on_input(*_: object) -> None:
    if sys.stdin.isatty():
        _write("asks", ())


def _watch_exits(holder: "Any", name: str) -> None:
    """Python tells no hook of a SystemExit, so we keep the last until we know if it was caught."""
    usual = getattr(holder, name)

    def exit(*arguments: "Any", **keywords: "Any") -> None:
        try:
            usual(*arguments, **keywords)
        except SystemExit as ending:
            _state["exit"] = ending, _stack(sys._getframe(1))
            raise

    setattr(holder, name, exit)


def _on_end() -> None:
    # pytest and IPython set this for errors that they went on from.
    if hasattr(sys, "last_value") and not ("_pytest" in sys.modules or "locate" in _settings):
        record_error(sys.last_value, "FATAL")  # type: ignore[arg-type]
    ending, frames = _state.get("exit", (None, []))
    if ending and ending.code and not _was_caught(ending):
        if isinstance(ending.__context__, Exception):
            record_error(ending.__context__, "FATAL")
        else:
            fields = dict(_described(ending), frames=_places(frames))
            _write("exit", loaded=_loaded(), values=_variables(frames), **fields)
    elif not _state.get("has_failed") and _is_a_program():
        _write("finished")
    _note_gpus()


def _was_caught(ending: SystemExit) -> bool:
    """Then the last frame that it reached went on to another line."""
    frames = [each for each in _frames_of(ending) if each[0].f_globals is not globals()]
    return any(frame.f_lineno != line for frame, line in frames[:1])


def _is_a_program() -> bool:
    """A worker of multiprocessing has its parent's arguments."""
    is_spawned = getattr(sys.modules.get("__main__"), "__name__", "") == "__mp_main__"
    return (
        os.getpid() == _state["pid"] and not is_spawned and "PYTEST_CURRENT_TEST" not in os.environ
    )


def _sample() -> None:
    while True:
        time.sleep(_SAMPLE_SECONDS)
        _quietly(_note_position if _settings["positions"] else _note_gpus)


def _note_position() -> None:
    """Where the user's code is in each thread, so that a trial can stop once past the failure."""
    stacks, is_importing = [], False
    for frame in sys._current_frames().values():
        places = _places(_stack(frame))
        own = [place for place in places if place[-1]]
        inner = places[places.index(own[-1]) :] if own else places
        is_importing |= any("importlib._bootstrap" in place[0] for place in inner)
        stacks += [own] if own else []
    if _state.get("position") != (sorted(stacks), is_importing):
        _state["position"] = sorted(stacks), is_importing
        _write("position", stacks=stacks, is_importing=is_importing)


def _note_gpus() -> None:
    """Only what TensorFlow has found by itself: asking it would initialise CUDA."""
    if "tensorflow" in sys.modules:
        module = sys.modules.get("tensorflow.python.eager.context")
        devices = getattr(getattr(module, "_context", None), "_physical_devices", None)
        count = None if devices is None else sum(each.device_type == "GPU" for each in devices)
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip()
        is_hidden = not visible.startswith(("GPU-", "MIG-", *"0123456789"))
        _write("gpus", (count, is_hidden), count=count, is_hidden=is_hidden)


def _test_name(node_id: str) -> str:
    """Without its folders, which pytest counts from a root that may differ in a trial."""
    file, mark, rest = node_id.partition("::")
    return file.rpartition("/")[2] + mark + rest


def pytest_exception_interact(node: "Any", call: "Any") -> None:
    """pytest calls this for a test that failed, and for a file that it couldn't collect."""
    error = call.excinfo.value
    if type(error).__name__ == "CollectError":
        error = error.__cause__ or error.__context__ or error
    _quietly(record_error, error, "DIED", part=_test_name(node.nodeid), is_test=True)


def pytest_runtest_logreport(report: "Any") -> None:
    if report.when == "call" and not report.failed:
        _quietly(_write, "passed", part=_test_name(report.nodeid))


def pytest_collectreport(report: "Any") -> None:
    if report.passed and report.nodeid:
        _quietly(_write, "passed", part=_test_name(report.nodeid))


def _patch_threading(module: "Any") -> None:
    """From Python 3.8, whatever `threading.excepthook` is. Before, `traceback` prints the error."""
    usual = getattr(module, "_make_invoke_excepthook", None)

    def make() -> "Any":
        invoke = usual()  # type: ignore[misc]

        def recording(thread: object) -> None:
            _quietly(record_error, sys.exc_info()[1], "DIED")
            invoke(thread)

        return recording

    if usual:
        module._make_invoke_excepthook = make


def _patch_warnings(module: "Any") -> None:
    _before(module, "_showwarnmsg", lambda warning: _on_warning(str(warning.message)))


def _patch_pytest(module: "Any") -> None:
    module.default_plugins += (__name__,)


def _patch_socket(module: "Any") -> None:
    _visitor.watch(module, _settings["folder"], _is_own, _write)


def _on_shown_by_streamlit(_: object, exception: BaseException, *__: object, **___: object) -> None:
    """It shows a script's error on the page, and may never print it."""
    frames = _frames_of(exception)
    if frames:
        record_error(exception, "CAUGHT" if _is_own(frames[0][0]) else "DIED")


_PATCHES = {
    "socket": _patch_socket,
    "streamlit.elements.exception": lambda module: _before(
        module, "marshall", _on_shown_by_streamlit
    ),
    "traceback": lambda module: _before(module.TracebackException, "__init__", _on_format),
    "logging": lambda module: _before(module.Logger, "callHandlers", _on_log),
    "warnings": _patch_warnings,
    "threading": _patch_threading,
    "_pytest.config": _patch_pytest,
}  # type: dict[str, Callable[[Any], None]]


class _PatchOnImport:
    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _PATCHES:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)  # type: Any
        if spec and spec.loader and not isinstance(spec.loader, type):
            execute = spec.loader.exec_module

            def execute_then_patch(module: "Any") -> None:
                execute(module)
                _quietly(_PATCHES[name], module)

            spec.loader.exec_module = execute_then_patch
        return spec
