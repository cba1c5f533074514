"""Running a converted file in a fresh process, and holding it against the model that it is from."""

from dataclasses import dataclass
from typing import NamedTuple

from provisioner.convert import comparison
from provisioner.convert.children import ChildFailed
from provisioner.convert.comparison import TOLERANCE, Comparison, read_cases
from provisioner.convert.description import Json
from provisioner.convert.routes import Attempt, Routes
from provisioner.errors import ProvisionError
from provisioner.reporting import some_of

_GIVE_INPUTS = "Give it some real inputs with --inputs, in a file that numpy.savez wrote."
# A converter may have fused the very last layers, so that their outputs exist no more.
_LAST_LAYERS = 3


class Differs(ProvisionError):
    def __init__(self, message: str, difference: float) -> None:
        super().__init__("convert-differs", f"{message} No file was written.")
        self.difference = difference


class Agreement(NamedTuple):
    difference: float
    cases: int
    note: str  # where more than the outputs had to be compared


def require_comparable(routes: Routes, *, has_users_case: bool) -> None:
    """Before anything is converted. The user's case is the first."""
    folder = routes.children.folder
    cases = comparison.comparable(*(read_cases(folder / f"{n}.npz") for n in ("outputs", "nudged")))
    why = "gives NaN or random outputs, or ones that a rounding of its inputs changes"
    if not cases:
        raise _unchecked(f"For every input that was tried, the model itself {why}.")
    if has_users_case and 0 not in cases:
        raise _unchecked(f"For the arrays of --inputs, the model itself {why}.")


def _unchecked(why: str) -> ProvisionError:
    message = f"A conversion couldn't be checked, so no file was written. {why}"
    return ProvisionError("convert-unchecked", message, _GIVE_INPUTS)


@dataclass(frozen=True)
class Check:
    routes: Routes
    attempt: Attempt
    source_job: Json

    def agreement(self) -> Agreement:
        """Raises unless the outputs agree, and that proves something."""
        self._run_result({})
        folder = self.routes.children.folder
        found = comparison.compare(
            *(read_cases(folder / f"{name}.npz") for name in ("outputs", "nudged", "results"))
        )
        if not found.agrees:
            raise self._differs(found)
        note = self._by_earlier_layers(found) if found.unproven else ""
        return Agreement(found.difference, len(found.cases), note)

    def _differs(self, found: Comparison) -> Differs:
        output = self.routes.recorded["outputs"][found.worst_output]
        message = f"The output {output} has another shape, other whole numbers or NaN."
        if found.difference < float("inf"):
            message = f"The output {output} is off by {found.difference:.3g} of its largest "
            message += f"value, and the tolerance is {TOLERANCE:g}."
        try:
            layers = self._layers_found(found.worst_case)
        except ChildFailed:  # the difference is still worth telling
            layers = []
        if first := self._first_that_differs(layers):
            message += f" The first layer that differs is {first}."
        return Differs(message, found.difference)

    def _by_earlier_layers(self, found: Comparison) -> str:
        names = some_of([self.routes.recorded["outputs"][each] for each in found.unproven], 3)
        problem = f"The output {names} is constant, saturated or whole for all that was tried"
        try:
            layers = self._layers_found(found.cases[0])
        except ChildFailed as failure:
            raise _unchecked(f"{problem}, and its layers can't be read: {failure}") from None
        witnesses = [name for name, is_found in layers[-_LAST_LAYERS:] if is_found]
        first = self._first_that_differs(layers)
        if first and self.routes.target.name == "keras":
            raise Differs(f"The outputs agree, but the layer {first} doesn't.", float("inf"))
        if not witnesses:
            raise _unchecked(f"{problem}, and no layer shortly before it could be compared.")
        return f"{problem}, so the layer {witnesses[-1]} was compared too."

    def _layers_found(self, case: int) -> list[tuple[str, bool]]:
        """The model's layers that could show a fault, each with whether the file has its values."""
        source, children = self.routes.source, self.routes.children
        job = self.source_job | {"steps": ["earlier"], "case": case}
        names = children.run(source.environment, "source", job)["layers"]
        self._run_result({"case": case})
        (expected,) = read_cases(children.folder / "earlier.npz") or [[]]
        (tensors,) = read_cases(children.folder / "inside.npz") or [[]]
        return [
            (name, comparison.is_among(values[: self.attempt.batch], tensors))
            for name, values in zip(names, expected, strict=True)
            if comparison.could_show_a_fault(values)
        ]

    def _first_that_differs(self, layers: list[tuple[str, bool]]) -> str:
        """In a graph, one that is missing before another that is there was only fused."""
        if self.routes.target.name != "keras":
            last = max((n for n, (_, is_found) in enumerate(layers) if is_found), default=-1)
            layers = layers[last + 1 :]
        return next((name for name, is_found in layers if not is_found), "")

    def _run_result(self, more: Json) -> None:
        routes, attempt = self.routes, self.attempt
        target, code = routes.target, routes.source.code
        job = {
            "to": target.name,
            "file": routes.file,
            "load": target.load_line(routes.file, code, attempt.custom),
            "code": str(code.absolute()) if code and attempt.custom else "",
            "inputs": [each["name"] for each in routes.recorded["inputs"]],
            "outputs": routes.recorded["outputs"],
            "states": attempt.states,
            "batch": attempt.batch,
        }
        routes.children.run(target.environment, "result", job | more)
