"""Made-up inputs that fit a model: each input's type, its range, and its open dimensions."""

from typing import Any, Callable, List, Optional

import numpy

from .job import Case, Json, Refusal, summary_of

Run = Callable[[Case], Case]

# Each is a kind of values for float inputs, and the size of a batch. A model may have been made
# for any of them, and only some will keep its outputs from saturating.
_KINDS = [("unit", 2), ("normal", 3), ("bytes", 2), ("faint", 1), ("whole", 2)]
_OPEN_SIZES = {"sequence": [12, 7, 32, 64, 100], "image": [96, 64, 224, 256, 32, 320, 512]}
_USUAL_SHAPES: List[List[Optional[int]]] = [
    [None, None, None, 3],
    [None, None, None, 1],
    [None, None, 3],
    [None, None],
    [None],
]
_COUNTS_OF_IDS = [100, 10, 2]
_WORDS = ["the", "film", "was", "good", "not", "very", "bad", "and", "a", "it"]


def made_up(inputs: List[Json], run: Run) -> List[Case]:
    """`run` finds out which sizes and ids the model takes. Some cases may still fail in it."""
    for each in inputs:
        if each["shape"] is None:
            each["shape"] = _shape_that_runs(each, inputs, run)
    sizes = _sizes_that_run(inputs, run)
    for each in inputs:
        if _is_whole(each) and not each.get("ids"):
            each["ids"] = _most_ids(each, inputs, sizes[0], run)
    random = numpy.random.RandomState(0)
    return [
        [_values(each, kind, batch, sizes[number % len(sizes)], random) for each in inputs]
        for number, (kind, batch) in enumerate(_KINDS)
    ]


def _is_whole(spec: Json) -> bool:
    dtype: str = spec["dtype"]
    return dtype.startswith(("int", "uint")) and dtype != "uint8"


def _trial(inputs: List[Json], size: int, run: Run) -> Optional[Exception]:
    random = numpy.random.RandomState(0)
    try:
        run([_values(each, "unit", 2, size, random) for each in inputs])
    except Exception as error:
        return error
    return None


def _shape_that_runs(spec: Json, inputs: List[Json], run: Run) -> List[Optional[int]]:
    """For an input of a graph that doesn't even say how many dimensions it has."""
    if all(each["shape"] is not None for each in inputs if each is not spec):
        for shape in _USUAL_SHAPES:
            trying = [dict(each, shape=shape) if each is spec else each for each in inputs]
            if not _trial(trying, _OPEN_SIZES["image"][0], run):
                return shape
    raise Refusal("needs-inputs", "The input {} has no known shape.".format(spec["name"]))


def _sizes_that_run(inputs: List[Json], run: Run) -> List[int]:
    """Two for the open dimensions, so that a size which the converter has fixed is noticed."""
    open_ones = [each for each in inputs if None in each["shape"][1:]]
    if not open_ones:
        return [0]
    kind = "image" if any(len(each["shape"]) > 3 for each in open_ones) else "sequence"
    sizes: List[int] = []
    error: Optional[Exception] = None
    for size in _OPEN_SIZES[kind]:
        error = _trial(inputs, size, run)
        sizes += [] if error else [size]
        if len(sizes) == 2:
            break
    if error and not sizes:
        raise Refusal("needs-inputs", "It runs on no input that was made up. " + summary_of(error))
    return sizes


def _most_ids(spec: Json, inputs: List[Json], size: int, run: Run) -> int:
    """An id beyond the end of a table is an error, which shows how far it goes."""
    for count in _COUNTS_OF_IDS[:-1]:
        trying = [dict(each, ids=count) if each is spec else each for each in inputs]
        if not _trial(trying, size, run):
            return count
    return _COUNTS_OF_IDS[-1]


def _values(spec: Json, kind: str, batch: int, size: int, random: Any) -> Any:
    shape = [given or (batch if axis == 0 else size) for axis, given in enumerate(spec["shape"])]
    dtype = spec["dtype"]
    if dtype == "string":
        words = spec.get("words") or _WORDS
        length = 1 if spec.get("is_one_word") else 6
        texts = [" ".join(random.choice(words, length)) for _ in range(int(numpy.prod(shape)))]
        return numpy.array([text.encode() for text in texts], object).reshape(shape)
    if dtype == "bool" or ("mask" in spec["name"].lower() and len(shape) == 2):
        values = numpy.ones(shape) if len(shape) > 1 else random.randint(0, 2, shape)
    elif spec.get("ids") or _is_whole(spec):
        values = random.randint(0, spec.get("ids") or _COUNTS_OF_IDS[-1], shape)
        values.flat[0] = (spec.get("ids") or _COUNTS_OF_IDS[-1]) - 1
    else:
        values = _floats("bytes" if dtype == "uint8" else kind, shape, random)
    return _padded(numpy.array(values), spec).astype(dtype)


def _floats(kind: str, shape: List[int], random: Any) -> Any:
    if kind == "whole":
        return random.randint(0, 10, shape)
    if kind in ("normal", "faint"):
        return random.normal(0, 1 if kind == "normal" else 0.05, shape)
    values = random.uniform(0, 1, shape)
    if len(shape) == 4:  # to a network, one picture of noise is much like another
        patches = random.uniform(0, 1, [shape[0], 4, 4, shape[3]])
        rows, columns = (numpy.arange(size) * 4 // size for size in shape[1:3])
        values = 0.8 * patches[:, rows][:, :, columns] + 0.2 * values
    return values * (255 if kind == "bytes" else 1)


def _padded(values: Any, spec: Json) -> Any:
    """Where it may be a sequence, one row ends early and another starts late, for the masks."""
    is_sequence = values.ndim == 3 or (values.ndim == 2 and (spec.get("ids") or values.min() == 1))
    if (is_sequence or "mask_value" in spec) and values.ndim > 1 and values.shape[1] > 1:
        padding = max(values.shape[1] // 3, 1)
        values[0, -padding:] = spec.get("mask_value", 0)
        values[1:2, :padding] = spec.get("mask_value", 0)
    return values


def from_the_user(path: str, inputs: List[Json]) -> Case:
    """The arrays of --inputs, by the inputs' names or else in their order."""
    try:
        with numpy.load(path, allow_pickle=False) as file:
            given = {name: file[name] for name in file.files}
    except Exception as error:
        message = "It isn't a file of numpy.savez. " + summary_of(error)
        raise Refusal("inputs-invalid", message) from error
    names = [each["name"] for each in inputs]
    if not set(names) <= set(given):
        is_unnamed = len(names) == 1 or all(name.startswith("arr_") for name in given)
        if len(given) != len(names) or not is_unnamed:
            message = "It holds {}, and the model's inputs are {}."
            raise Refusal("inputs-invalid", message.format(", ".join(given), ", ".join(names)))
        given = dict(zip(names, given.values()))
    case = []
    for each in inputs:
        array, shape = given[each["name"]], each["shape"]
        if shape is None:
            each["shape"] = shape = [None, *list(array.shape[1:])] if array.ndim else []
        if len(shape) != array.ndim or any(a and a != b for a, b in zip(shape, array.shape)):
            message = "{} has the shape {}, and the model takes {}."
            raise Refusal("inputs-invalid", message.format(each["name"], array.shape, tuple(shape)))
        case.append(array.astype(object if each["dtype"] == "string" else each["dtype"]))
    return case
