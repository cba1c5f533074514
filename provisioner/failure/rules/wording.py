"""Turning a matched rule into a finding, with the releases and fixes filled in."""

import re
from contextlib import suppress

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from provisioner.catalog.api_names import releases_with
from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.catalog.names import canonical
from provisioner.catalog.programs import programs
from provisioner.catalog.releases import releases
from provisioner.failure.findings import HARMLESS, finding
from provisioner.failure.rules.clues import (
    Clues,
    describe,
    either,
    matching,
    releases_wanting,
)
from provisioner.failure.rules.fixes import Remedy, fixes_for
from provisioner.failure.rules.rulebook import Rule, terms
from provisioner.failure.rules.scan import Hit
from provisioner.problems import Details, Problem


def finding_for(
    rule: Rule, hit: Hit, clues: Clues, remedy: Remedy | None = None, program: str = ""
) -> Problem:
    minors, name = [] if program else _releases_for(rule, hit, clues), _name_in(hit)
    library, package = hit.values.get("library", ""), hit.values.get("package", "").lower()
    details = Details(library, rule.package or package, tuple(minors), hit.evidence, program)
    known = [releases()[minor] for minor in minors if minor in releases()]
    pythons = [f"TensorFlow {r.minor} is built for Python {either(r.pythons)}." for r in known]
    words = hit.values | {
        "wanted-by": _wanted_by(clues.narrow(releases_wanting(library)), program),
        "pythons": pythons[0] if len(known) == 1 else "",
        "has-name": _who_has(name),
    }
    fixes = fixes_for(rule, details, clues, name, remedy)
    message = " ".join(rule.message.format_map(words).split())
    return finding(rule.cause, message, *fixes, **details._asdict())


def _releases_for(rule: Rule, hit: Hit, clues: Clues) -> list[str]:
    """The releases that the log may come from; none when it tells too little."""
    if rule.cause == HARMLESS:
        return []
    if rule.cause in ("python-unsupported", "package-unavailable"):
        # The install failed, so the log's paths and Python say nothing of the release.
        return _asked_for(hit) or list(clues.stated[:1])
    if "{wanted-by}" in rule.message and not clues.stated:
        return clues.narrow(releases_wanting(hit.values["library"]))
    candidates = clues.narrow(matching(rule.releases))
    return candidates if len(candidates) < len(releases()) else []


def _asked_for(hit: Hit) -> list[str]:
    """The releases in the range of a requirement on TensorFlow."""
    if canonical(hit.values.get("package", "")) in DISTRIBUTIONS and "range" in hit.values:
        with suppress(InvalidSpecifier):
            wanted = SpecifierSet(hit.values["range"])
            minors = {minor: wanted & f"=={minor}.*" for minor in releases()}
            return [minor for minor, both in minors.items() if not both.is_unsatisfiable()]
    return []


def _name_in(hit: Hit) -> str:
    """The name that an import or an attribute failed on, as code spells it."""
    # Python 2 doesn't say which module it was.
    values = {"module": "tensorflow", **hit.values} if "name" in hit.values else hit.values
    return public_name(".".join(values[key] for key in ("module", "name") if key in values))


def public_name(name: str) -> str:
    for inner, public in terms()["public-names"]:
        name = re.sub(inner, public, name)
    return name


def _who_has(name: str) -> str:
    minors = [minor for minor in releases() if minor in releases_with(name)]
    if len(minors) in (0, len(releases())):
        return f"This TensorFlow or Keras lacks {name or 'a name that the code uses'}."
    return f"The code uses {name}, which comes with TensorFlow {describe(minors)}."


def _wanted_by(minors: list[str], program: str) -> str:
    if program:
        return f"It is {programs()[program].label} that opens it."
    if not minors:
        return str(terms()["wanted-by-none"])
    cudas = list(dict.fromkeys(releases()[minor].cuda for minor in minors))
    cuda = f"{cudas[0]} to {cudas[-1]}" if len(cudas) > 3 else either(cudas)
    return f"It is opened by TensorFlow {describe(minors)}, built for CUDA {cuda}."
