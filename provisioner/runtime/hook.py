"""Makes this environment's NVIDIA libraries the ones that TensorFlow finds.

Placed by provision and called from a .pth file and from sitecustomize. It runs at every start of
Python, so it imports next to nothing until TensorFlow is imported.

PROVISION_HOOK=0 turns off all but the check of the GPU, and PROVISION_ALLOW_GPU=1 that check.
PROVISION_HOOK_DEBUG=1 makes it say what it does.
"""

import os
import sys

# Room for TensorFlow's kernels on a card that it has no machine code for; the driver's maximum.
JIT_CACHE_BYTES = "4294967296"
# The XLA flags that a hook added, so that another environment's hook can tell them from the user's.
OUR_XLA_FLAG = "_PROVISION_XLA_FLAG"
# While a notebook runs: an environment's prefix, a line break, and the folder with its kernel.
JUPYTER = "_PROVISION_JUPYTER"
# While `fix` runs a program: the folder that holds the recorder, and takes its records.
RECORDS, RECORDER = "_PROVISION_RECORDS", "_provision_recorder"
_FOR_THE_GUARD = ("prefix", "guard-python", "guard-build", "guard-way", "guard-ops")

_settings = {}  # type: dict[str, list[str]]
_handles = []  # type: list[object]
_done = set()  # type: set[str]


def install() -> None:
    """Safe to call any number of times. Never raises."""
    if "install" in _done:
        return
    _done.add("install")
    steps = (_read_settings, _hide_user_site, _add_jupyter, _set_variables, _watch_imports)
    for step in (*steps, _load_msvc_runtime, _start_recorder):
        try:
            step()
        except Exception as error:
            _debug("{} failed: {!r}".format(step.__name__, error))


def _debug(text: str) -> None:
    if os.environ.get("PROVISION_HOOK_DEBUG", "0") not in ("", "0") and sys.stderr:
        sys.stderr.write("provision hook: {}\n".format(text))


def _read_settings() -> None:
    """Lines of `key=value`, since importing json would cost more than the whole hook."""
    with open(os.path.splitext(__file__)[0] + ".cfg", "rb") as file:
        lines = file.read().splitlines()
    is_on = os.environ.get("PROVISION_HOOK") != "0"
    for line in lines:
        key, _, value = os.fsdecode(line).partition("=")
        if is_on or key in _FOR_THE_GUARD:
            _settings.setdefault(key, []).append(value)


def paths(key: str) -> "list[str]":
    prefix = os.path.join(os.path.dirname(os.path.abspath(__file__)), _settings["prefix"][0])
    return [os.path.normpath(os.path.join(prefix, path)) for path in _settings.get(key, [])]


def _hide_user_site() -> None:
    site = sys.modules["site"]
    if "isolate" not in _settings or not site.ENABLE_USER_SITE:
        return
    site.ENABLE_USER_SITE = False  # type: ignore[attr-defined]
    folders = [os.path.normcase(os.path.abspath(entry)) for entry in sys.path]
    own = os.path.normcase(os.path.dirname(os.path.abspath(__file__)))
    user = os.path.normcase(os.path.abspath(site.USER_SITE))
    # What stands between the two was added by the user site's own .pth files.
    if user in folders and own in folders:
        start, end = folders.index(user), folders.index(own)
        if os.path.normcase(os.path.dirname(os.__file__)) not in folders[start:end]:
            del sys.path[start:end]
            _debug("hid " + site.USER_SITE)


def _add_jupyter() -> None:
    """A notebook's `!python` inherits a plotting backend that comes with the kernel."""
    prefix, _, folder = os.environ.get(JUPYTER, "").partition("\n")
    if folder and prefix == sys.prefix:
        sys.path.append(folder)


def _start_recorder() -> None:
    folder = os.environ.get(RECORDS)
    if folder:
        sys.path.insert(0, folder)
        try:
            __import__(RECORDER).install(folder)
        finally:
            sys.path.remove(folder)


def _set_variables() -> None:
    if os.environ.get("PROVISION_HOOK") == "0":
        return
    folders = paths("path")
    if folders:
        rest = [f for f in os.environ.get("PATH", os.defpath).split(os.pathsep) if f not in folders]
        os.environ["PATH"] = os.pathsep.join(folders + rest)
        _debug("first on PATH: " + os.pathsep.join(folders))
    # TensorFlow searches PATH; extension modules from Python 3.8 on search only these.
    if hasattr(os, "add_dll_directory") and "dll-directories" not in _done:
        _done.add("dll-directories")
        _handles.extend(os.add_dll_directory(f) for f in folders if os.path.isdir(f))
    for folder in paths("cuda-home"):
        os.environ["CUDA_HOME"] = os.environ["CUDA_PATH"] = folder
    if "library" in _settings:
        os.environ.setdefault("CUDA_CACHE_MAXSIZE", JIT_CACHE_BYTES)
    _set_xla_flags([*map(_data_dir_flag, paths("xla")), *_settings.get("xla-flag", [])])


def _load_msvc_runtime() -> None:
    """The first copy that is loaded serves all, and an old one in a package breaks TensorFlow."""
    for path in paths("msvc-runtime"):
        __import__("_ctypes").LoadLibrary(path)  # ctypes itself takes ten times as long
        _debug("loaded " + path)


def _set_xla_flags(wanted: "list[str]") -> None:
    """XLA aborts on a flag that it doesn't know, so those of another environment's hook go."""
    if not wanted and OUR_XLA_FLAG not in os.environ:
        return
    flags = os.environ.get("XLA_FLAGS", "").replace(os.environ.pop(OUR_XLA_FLAG, "\0"), "").strip()
    ours = " ".join(flag for flag in wanted if flag.partition("=")[0] not in flags)
    # A value that doesn't start with a dash is the name of a file of flags.
    if ours and flags[:1] in ("", "-"):
        os.environ[OUR_XLA_FLAG] = ours
        flags = (flags + " " + ours).strip()
    os.environ["XLA_FLAGS"] = flags
    _debug("XLA_FLAGS=" + flags)


def _data_dir_flag(folder: str) -> str:
    if os.name == "nt":
        folder = folder.replace("\\", "/")
    if any(character in folder for character in " \t\"'"):
        folder = '"{}"'.format(folder.replace("\\", "\\\\").replace('"', '\\"'))
    return "--xla_gpu_cuda_data_dir=" + folder


def _watch_imports() -> None:
    if {"library", "program", "cxx-runtime", "variable", "guard-way", "idle-gpu-way"}.intersection(
        _settings
    ):
        sys.meta_path.insert(0, _ImportWatcher())
    if "compat" in _settings:
        _redirect_project_imports(_settings["compat"])


def _redirect_project_imports(packages: "list[str]") -> None:
    """Only `__import__` is told who imports; a finder is asked once, on behalf of everyone."""
    builtins = sys.modules["builtins"]
    usual = builtins.__import__

    def __import__(name, globals=None, locals=None, fromlist=(), level=0):  # type: ignore[no-untyped-def]
        is_wanted = level == 0 and isinstance(name, str) and name.partition(".")[0] in packages
        if is_wanted and _is_project(sys._getframe(1)):
            return usual("_provision_compat").import_for_project(name, fromlist)
        return usual(name, globals, locals, fromlist, level)

    builtins.__import__ = __import__  # type: ignore[attr-defined]


def _is_project(frame) -> bool:  # type: ignore[no-untyped-def]
    """Code from no file is its caller's, except `__main__`: a notebook, or `python -c`."""
    while frame and not frame.f_globals.get("__file__"):
        frame = None if frame.f_globals.get("__name__") == "__main__" else frame.f_back
    folders = (os.path.dirname(__file__), os.path.dirname(os.__file__))
    installed = tuple(os.path.normcase(os.path.join(folder, "")) for folder in folders)
    if not frame or frame.f_globals.get("__name__", "").partition(".")[0] in _own_packages():
        return True
    return not os.path.normcase(frame.f_globals["__file__"]).startswith(installed)


def _own_packages() -> "list[str]":
    """The project's code that is installed from its folders."""
    return _settings.get("compat-package", [])


class _ImportWatcher:
    """Acts when a program is executed, not when some library merely looks whether it exists."""

    searching = False

    def find_spec(self, name, path=None, target=None):  # type: ignore[no-untyped-def]
        is_tensorflow = name in ("tensorflow", "tensorflow_core")
        if self.searching or not (is_tensorflow or name in _settings.get("program", ())):
            return None
        import importlib.util

        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is not None and spec.loader is not None and spec.origin:
            execute = spec.loader.exec_module

            def load_then_execute(module: "object") -> None:
                if is_tensorflow:
                    _guard_gpus()
                    _tell_of_idle_gpu()
                load_libraries("library" if is_tensorflow else "library-" + name)
                execute(module)  # type: ignore[arg-type]

            spec.loader.exec_module = load_then_execute  # type: ignore[method-assign]
        return spec


def _guard_gpus() -> None:
    """A failure here is left to stop the import: going on might give wrong results."""
    is_allowed = os.environ.get("PROVISION_ALLOW_GPU") == "1"
    if "guard-way" not in _settings or "guard" in _done or is_allowed:
        return
    pairs = (way.split(" ", 1) for way in _settings["guard-way"])
    ways = {int(capability): command for capability, command in pairs}
    python, build = paths("guard-python")[0], _settings["guard-build"][0]
    ops = _settings.get("guard-ops", [])
    __import__("_provision_gpu_guard").Guard(python, build, ways, ops).start()
    _done.add("guard")


def _tell_of_idle_gpu() -> None:
    """The environment was made without NVIDIA's libraries, perhaps on a cluster's login node."""
    if "idle-gpu-way" in _settings and "idle-gpu" not in _done:
        _done.add("idle-gpu")
        guard = __import__("_provision_gpu_guard")
        guard.tell_of_idle_gpu(paths("guard-python")[0], _settings["idle-gpu-way"][0])


def load_libraries(key: str = "library") -> None:
    """A library that is loaded already is the one found by name, whatever the search path says."""
    if key in _done or not _settings:
        return
    _done.add(key)
    try:
        for line in _settings.get("variable", []):
            os.environ.setdefault(*line.split("=", 1))
        import ctypes

        _set_variables()  # a script may have set XLA_FLAGS or PATH since Python started
        # TensorFlow's RUNPATH would bring in the system's, which is too old for conda's packages.
        runtime = [p for p in paths("cxx-runtime") if os.path.exists(p) and not _is_loaded(p)]
        for path in runtime + paths(key):
            if os.name != "nt" or key != "library" or _found_before_path(os.path.basename(path)):
                try:
                    _handles.append(ctypes.CDLL(path))
                    _debug("loaded " + path)
                except OSError as error:
                    _debug("can't load {}: {}".format(path, error))
    except Exception as error:
        _debug("loading failed: {!r}".format(error))


def _is_loaded(path: str) -> bool:
    """Whether a library of that name is in the process; a second copy would serve nobody."""
    try:
        with open("/proc/self/maps", "rb") as maps:
            return os.fsencode("/" + os.path.basename(path)) in maps.read()
    except OSError:
        return False


def _found_before_path(name: str) -> bool:
    """Windows charges memory for each loaded DLL, so only those with a rival are loaded early."""
    windows = os.environ.get("SYSTEMROOT", "C:\\Windows")
    earlier = (os.path.dirname(sys.executable), windows + "\\System32", windows, os.curdir)
    return any(os.path.exists(os.path.join(folder, name)) for folder in earlier)


def run_next_sitecustomize(ours: str) -> None:
    """Ours hides any sitecustomize that comes later on sys.path, so run that too."""
    own = os.path.normcase(os.path.dirname(os.path.abspath(ours)))
    folders = [os.path.normcase(os.path.abspath(entry)) for entry in sys.path]
    later = [f for f in folders[folders.index(own) :] if f != own] if own in folders else []
    if later and "sitecustomize" not in _done:
        _done.add("sitecustomize")
        import importlib.machinery

        spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
        if spec is not None and spec.loader is not None:
            import importlib.util

            module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
