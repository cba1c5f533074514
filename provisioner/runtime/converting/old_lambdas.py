"""Lambda layers that were saved by a Python which can't be installed."""

import dis
import importlib
import re
import sys
import types
from typing import Any, List, Optional

import numpy
import tensorflow as tf

from .job import Json, Refusal, function_name

# What means the same from Python 3.4 to 3.7. That leaves out every jump.
_UNCHANGED = re.compile(
    r"(LOAD|STORE)_FAST|LOAD_(CONST|GLOBAL|ATTR)|(UNARY|BINARY|INPLACE)_\w+|RETURN_VALUE|POP_TOP"
    r"|BUILD_(TUPLE|LIST|SLICE)|IMPORT_(NAME|FROM)|CALL_FUNCTION"
)
_KEPT = ("name", "arguments", "batch_input_shape", "dtype")


def lambda_class(job: Json, names: Json, keras: Any, notes: List[str]) -> Any:
    """In place of Keras' own. `names` are those of the user's code."""

    class Lambda:
        @staticmethod
        def from_config(config: Json) -> Any:
            function = _from_bytecode(config, job, names) or _from_the_user(config, names, notes)
            settings = {key: value for key, value in config.items() if key in _KEPT and value}
            return keras.layers.Lambda(function, **settings)

    return Lambda


def _from_the_user(config: Json, names: Json, notes: List[str]) -> Any:
    is_named = config.get("function_type") == "function"
    name = config["function"] if is_named else function_name(config["name"])
    if name not in names:
        raise Refusal("lambda-lacks", name)
    notes.append(
        "The code of {} can't be run, so your {} stood for it on both sides of the comparison. "
        "Nothing checked that they compute the same.".format(config["name"], name)
    )
    return names[name]


def _from_bytecode(config: Json, job: Json, names: Json) -> Any:
    """None unless it is Python 3's, and simple enough to be laid out for this one."""
    is_near = "3.5" in job["pythons"] and sys.version_info < (3, 8)
    if not is_near or config.get("function_type") != "lambda":
        return None
    keras = importlib.import_module(job["keras"])
    usual = {"K": keras.backend, "keras": keras, "np": numpy, "tf": tf}
    function = keras.utils.generic_utils.func_load(config["function"], globs=dict(usual, **names))
    old = function.__code__
    instructions = as_wordcode(old.co_code)
    if instructions is None:
        return None
    counts = old.co_argcount, old.co_kwonlyargcount, old.co_nlocals, old.co_stacksize, old.co_flags
    tables = old.co_consts, old.co_names, old.co_varnames
    new_code: Any = types.CodeType
    function.__code__ = new_code(
        *counts, instructions, *tables, old.co_filename, old.co_name, old.co_firstlineno, b""
    )
    return function


def as_wordcode(old: bytes) -> Optional[bytes]:
    """Until Python 3.5 an instruction had one byte, or three with an argument. Now each has two."""
    new, place = bytearray(), 0
    while place < len(old):
        size = 3 if old[place] >= dis.HAVE_ARGUMENT else 1
        argument = int.from_bytes(old[place + 1 : place + size], "little")
        # A call's high byte counted its keyword arguments, which later got another instruction.
        if argument > 255 or not _UNCHANGED.fullmatch(dis.opname[old[place]]):
            return None
        new += bytes([old[place], argument])
        place += size
    return bytes(new)
