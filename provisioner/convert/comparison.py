"""Whether two models' outputs agree, and whether their agreeing proves anything.

A case is the list of a model's outputs for one call.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy

# The largest difference, as a share of an output's largest value in that case.
TOLERANCE = 1e-4
_SMALLEST_SCALE = 0.01  # or rounding alone would tell apart outputs that are next to nothing
_MOST_POSITIONS = 2000
_FEWEST_TELLING = 2
Case = list[Any]


class Comparison(NamedTuple):
    cases: list[int]  # those that can be compared
    difference: float
    worst_case: int
    worst_output: int
    unproven: list[int]  # outputs that any model might give: constant, saturated or whole numbers

    @property
    def agrees(self) -> bool:
        return bool(self.cases) and self.difference <= TOLERANCE


def read_cases(path: Path) -> list[Case]:
    """As runtime/converting/job.py writes them."""
    cases: dict[str, Case] = {}
    with numpy.load(path) as arrays:
        for key in arrays.files:
            cases.setdefault(key.split("_")[0], []).append(arrays[key])
    return list(cases.values())


def comparable(expected: list[Case], nudged: list[Case]) -> list[int]:
    """The cases in which the model agrees with itself, for inputs that differ by a rounding.

    That leaves out NaN, random outputs, and inputs for which any two libraries would differ.
    """
    return [
        number
        for number, pair in enumerate(zip(expected, nudged, strict=True))
        if all(difference(*outputs) <= TOLERANCE / 10 for outputs in zip(*pair, strict=True))
    ]


def compare(expected: list[Case], nudged: list[Case], actual: list[Case]) -> Comparison:
    cases, outputs = comparable(expected, nudged), range(len(expected[0]))
    if any(len(case) != len(outputs) for case in actual):
        return Comparison(cases, numpy.inf, 0, 0, [])
    found = [(difference(expected[c][o], actual[c][o]), c, o) for c in cases for o in outputs]
    telling = [o for o in outputs if cases and _tells([expected[c][o] for c in cases])]
    # Classes beside their scores are no worse for being whole numbers.
    unproven = [
        o for o in outputs if o not in telling and (_is_float(expected[0][o]) or not telling)
    ]
    return Comparison(cases, *max(found, default=(0.0, 0, 0)), unproven)


def difference(expected: Any, actual: Any) -> float:
    """Infinite where the shapes differ, where either has NaN, and for other whole numbers."""
    if expected.shape != actual.shape:
        return float(numpy.inf)
    if not _is_float(expected):
        return 0.0 if numpy.array_equal(expected, actual) else float(numpy.inf)
    if not (numpy.isfinite(expected).all() and numpy.isfinite(actual).all()):
        return float(numpy.inf)
    return float(numpy.abs(expected - actual).max(initial=0) / _scale(expected))


def _is_float(values: Any) -> bool:
    return bool(values.dtype.kind == "f")


def _scale(values: Any) -> float:
    return float(numpy.abs(values).max(initial=_SMALLEST_SCALE))


def _tells(outputs: list[Any]) -> bool:
    """Whether an output follows its inputs, at values that lie short of its extremes."""
    if not _is_float(outputs[0]) or not all(each.size for each in outputs):
        return False
    rows = [row.ravel() for each in outputs for row in (each if each.ndim else [each])]
    margins = [
        10 * TOLERANCE * _scale(each) for each in outputs for _ in each.reshape(each.shape or 1)
    ]
    count = min(_MOST_POSITIONS, *map(len, rows))
    values = numpy.array([row[numpy.linspace(0, len(row) - 1, count).astype(int)] for row in rows])
    margin = numpy.array(margins)[:, None]
    varies = numpy.ptp(values, axis=0) > margin
    is_between = (values > values.min() + margin) & (values < values.max() - margin)
    return bool((varies & is_between).sum() >= _FEWEST_TELLING)


def could_show_a_fault(values: Any) -> bool:
    """For an earlier layer's output in a single case."""
    is_usable = _is_float(values) and numpy.isfinite(values).all()
    return bool(is_usable and values.ndim and _tells([values] if len(values) > 1 else [values[0]]))


def is_among(values: Any, tensors: Case) -> bool:
    """Whether a model's tensors have these values, in any order: converters move the axes."""
    wanted = numpy.sort(values, axis=None)
    alike = (numpy.sort(each, axis=None) for each in tensors if each.size == values.size)
    return any(difference(wanted, each) <= TOLERANCE for each in alike)
