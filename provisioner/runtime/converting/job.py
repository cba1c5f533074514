"""How these scripts talk with `provision convert`: a job on standard input, and files.

They run in the conversion's scratch folder. A case is one list of arrays: the inputs of one call
of the model, or its outputs.
"""

import json
import keyword
import os
import re
import sys
import traceback
from typing import Any, Callable, Dict, List

import numpy

Json = Dict[str, Any]
Case = List[Any]


class Refusal(Exception):
    """Something that can't be done, with a code for the tool and words for the user."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def write_cases(name: str, cases: List[Case]) -> None:
    arrays: Json = {}
    for number, case in enumerate(cases):
        for place, array in enumerate(map(numpy.asarray, case)):
            if array.dtype.kind == "O":  # TensorFlow's strings, which only a pickle could hold
                texts = [t.encode() if isinstance(t, str) else t for t in array.ravel()]
                array = numpy.array(texts, bytes).reshape(array.shape)
            arrays["{}_{}".format(number, place)] = array
    numpy.savez(name, **arrays)


def read_cases(name: str) -> List[Case]:
    cases: Dict[str, Case] = {}
    with numpy.load(name) as arrays:
        for key in arrays.files:
            array = arrays[key]
            is_text = array.dtype.kind in "SU"
            cases.setdefault(key.split("_")[0], []).append(
                array.astype(object) if is_text else array
            )
    return list(cases.values())


def users_code(path: str) -> Json:
    """The names that the file of --code defines."""
    import runpy

    if not path:
        return {}
    sys.path.insert(0, os.path.dirname(path))
    try:
        names = runpy.run_path(path, run_name=os.path.splitext(os.path.basename(path))[0])
    except Exception as error:
        raise Refusal("code-failed", summary_of(error)) from error
    return {name: value for name, value in names.items() if not name.startswith("__")}


def function_name(layer: str) -> str:
    """What --code calls the function of this Lambda layer."""
    name = re.sub(r"\W|^(?=\d)", "_", layer)
    return name + "_" if keyword.iskeyword(name) else name


def summary_of(error: BaseException) -> str:
    return "{}: {}".format(type(error).__name__, error)


def answer(work: Callable[[Json], Json]) -> None:
    """Do the job, write answer.json and leave."""
    try:
        result = work(json.load(sys.stdin))
    except Refusal as refusal:
        traceback.print_exc()
        result = {"error": str(refusal), "code": refusal.code}
    except Exception as error:
        traceback.print_exc()
        result = {"error": summary_of(error), "code": ""}
    with open("answer.json", "w") as file:
        json.dump(result, file)
    sys.stderr.flush()
    os._exit(0)  # some releases take long to shut down, or crash doing it
