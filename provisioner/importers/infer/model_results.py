"""Weights that give other numbers on another release, where the code builds other layers."""

import re
from typing import Any

from provisioner.catalog.models import minors_in, model_rules
from provisioner.catalog.releases import version_key
from provisioner.importers.code.reading import ProjectCode
from provisioner.importers.infer.model_needs import ModelNeeds
from provisioner.importers.listing import with_release
from provisioner.problems import Problem

Difference = dict[str, Any]  # a row of `differences` in models.toml


def differences_for(needs: ModelNeeds, code: ProjectCode) -> list[Difference]:
    """Those that bear on these weights. A whole model records its layers' arguments."""
    if needs.model.format not in ("keras-weights", "object-checkpoint"):
        return []
    rows = model_rules()["differences"]
    return [row for row in rows if row.get("mark") in needs.model.marks or _is_used(row, code)]


def _is_used(row: Difference, code: ProjectCode) -> bool:
    for path, facts in code.tensorflow_files.items():
        has_name = any(re.fullmatch(row["names"], name) for name in facts.api_names)
        if has_name and row.get("text", "").encode() in path.read_bytes():
            return True
    return False


def open_question(needs: ModelNeeds, code: ProjectCode, asked: list[str]) -> Problem | None:
    """The choice that only the user can make, if releases among `asked` would each load them."""
    rows = [] if needs.standalone else differences_for(needs, code)
    writers = [minor for minor in _possible_writers(needs) if minor in asked]
    newest = {tuple(_is_past(minor, row) for row in rows): minor for minor in writers}
    if len(newest) < 2:
        return None
    dividing = [row for row in rows if len({_is_past(minor, row) for minor in writers}) == 2]
    message = f"{needs.model.path.name} may be from TensorFlow {' or '.join(newest.values())}, "
    message += "and neither the code nor a date tells which. Each loads it without an error, but "
    message += f"they give other results: {'; '.join(map(_said, dividing))}."
    fixes = []
    for sides, minor in newest.items():
        alike = [each for each in writers if tuple(_is_past(each, row) for row in rows) == sides]
        span = f"{alike[0]} to {minor}" if alike[1:] else minor
        fixes.append(with_release(f"If it was trained with {span}", minor))
    return Problem("release-ambiguous", message, tuple(fixes), "error")


def other_results(needs: ModelNeeds, code: ProjectCode, minor: str) -> Problem | None:
    """A warning, where `minor` certainly computes otherwise than the release that saved them."""
    if not needs.standalone:
        for row in differences_for(needs, code):
            if all(
                _is_past(each, row) != _is_past(minor, row) for each in _possible_writers(needs)
            ):
                message = (
                    f"{needs.model.path.name} {needs.evidence[0]}, and may give other results "
                )
                message += f"on TensorFlow {minor}: {_said(row)}."
                fix = with_release("For the results that it was trained for", needs.best())
                return Problem("model-results-differ", message, (fix,))
    return None


def _possible_writers(needs: ModelNeeds) -> list[str]:
    """A mark may have ruled out releases that seldom wrote it, and yet could."""
    marks = (row for name, row in model_rules()["marks"].items() if name in needs.model.marks)
    fitting = (
        r for r in marks if "seldom-by" in r and minors_in(r["written-by"])[0] in needs.writers
    )
    seldom = {minor for row in fitting for minor in minors_in(row["seldom-by"])}
    return sorted({*needs.writers, *seldom}, key=version_key)


def _is_past(minor: str, row: Difference) -> bool:
    return version_key(minor) >= version_key(row["since"])


def _said(row: Difference) -> str:
    return f"in {row['since']}, {row['what']}"
