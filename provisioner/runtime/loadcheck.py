"""Loads libraries by name, as TensorFlow will, and prints a line of JSON before and after each.

The request comes as JSON on standard input. cuDNN aborts the process when a part is missing, so
the caller learns from the last line which step did it.
"""

import ctypes
import json
import os
import sys


def report(**fields: object) -> None:
    sys.stdout.write(json.dumps(fields) + "\n")
    sys.stdout.flush()


def open_by_name(name: str) -> "tuple[ctypes.CDLL, str]":
    """The library, and the file that the system's loader took for it."""
    if sys.platform == "win32":
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.SetErrorMode(0x8001)  # no dialog boxes
        kernel.LoadLibraryW.restype = ctypes.c_void_p
        handle = kernel.LoadLibraryW(name)
        if not handle:
            raise ctypes.WinError(ctypes.get_last_error())
        path = ctypes.create_unicode_buffer(32768)
        kernel.GetModuleFileNameW(ctypes.c_void_p(handle), path, len(path))
        return ctypes.CDLL(name, handle=handle), path.value
    library = ctypes.CDLL(name)
    link_map = ctypes.POINTER(ctypes.c_char_p)()  # its second field is the file's name
    ctypes.CDLL("libdl.so.2").dlinfo(ctypes.c_void_p(library._handle), 2, ctypes.byref(link_map))
    return library, os.fsdecode(link_map[1])


def call(library: ctypes.CDLL, name: str) -> "int | None":
    """NVIDIA's libraries tell their versions in three ways."""
    if not name or not hasattr(library, name):
        return None
    function = getattr(library, name)
    major, minor = ctypes.c_int(), ctypes.c_int()
    if name.endswith("GetProperty"):
        function(0, ctypes.byref(major))
        function(1, ctypes.byref(minor))
        return major.value * 1000 + minor.value * 10
    if name == "cudaRuntimeGetVersion":
        function(ctypes.byref(major))
        return major.value
    return int(function())


def run_hook(key: str) -> None:
    """As at a program's import, but naming each library first: a damaged one crashes."""
    try:
        hook = sys.modules["_provision_hook"]
        paths = hook.paths(key)
    except (AttributeError, KeyError):  # absent, turned off or damaged
        return
    if sys.platform != "win32":
        for path in paths:
            report(starting=os.path.basename(path))
            try:
                ctypes.CDLL(path)
            except OSError:
                pass
    report(starting="the libraries")
    if key == "library":
        hook.load_libraries()  # the hook of provision 0.1 takes no key
    elif paths:
        hook.load_libraries(key)


def main() -> None:
    request = json.load(sys.stdin)
    report(started=True)
    run_hook(request["hook"])
    for name, function in request["libraries"]:
        report(starting=name)
        try:
            if name in request["openers"]:
                ctypes.CDLL(request["openers"][name])
            library, path = open_by_name(name)
        except OSError as error:
            report(name=name, error=str(error))
            continue
        report(name=name, path=path, result=call(library, function))
    os._exit(0)  # unloading takes long and proves nothing


if __name__ == "__main__":
    main()
