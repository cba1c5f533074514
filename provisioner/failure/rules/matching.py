"""The causes that a log shows, the root cause first."""

import math
from typing import BinaryIO

from provisioner.failure.findings import HARMLESS, rank
from provisioner.failure.rules.clues import Clues, gather, matching, program_of, runs_on
from provisioner.failure.rules.fixes import Remedy
from provisioner.failure.rules.rulebook import Rule, rules
from provisioner.failure.rules.scan import Hit, scan
from provisioner.failure.rules.wording import finding_for
from provisioner.problems import Problem

WEIGHTS = ("cause", "symptom", "warning")


def explain_log(stream: BinaryIO, remedy: Remedy | None = None) -> list[Problem]:
    """What the rules alone find."""
    return findings_in(scan(stream), remedy)


def end_of_question(hits: list[Hit]) -> int | None:
    """Where the replies start in a pasted thread."""
    faults = (hit.position for hit in hits if hit.rule.cause not in ("", HARMLESS))
    first = next(faults, math.inf)
    return next((h.position for h in hits if h.rule.id == "reply" and h.position > first), None)


def findings_in(hits: list[Hit], remedy: Remedy | None = None) -> list[Problem]:
    """In a pasted thread, the asker's error comes first, and is judged by the asker's lines."""
    end = end_of_question(hits) or math.inf
    own = _findings([hit for hit in hits if hit.position < end], remedy)
    found = own | {key: f for key, f in _findings(hits, remedy).items() if key not in own}
    return sorted(found.values(), key=lambda finding: finding.code == HARMLESS)


def _findings(hits: list[Hit], remedy: Remedy | None) -> dict[tuple[str, str], Problem]:
    everything = hits
    clues = gather(_applicable(hits))
    possible = set(clues.narrow(matching("")))
    implied = _unsupported_gpu(hits, clues)
    if clues.last_driver:
        implied = [*implied, Hit(rules()["old-gpu"], {}, "")]
    hits = [
        hit
        for hit in _applicable(hits + implied)
        if hit.rule.cause and possible.issubset(matching(hit.rule.only))
    ]
    if any(hit.rule.weight == "cause" and hit.rule.cause != HARMLESS for hit in hits):
        hits = [hit for hit in hits if hit.rule.weight != "symptom"]
    hits.sort(key=_precedence)
    findings: dict[tuple[str, str], Problem] = {}
    for hit in hits:
        candidates, program = _candidates(hit.rule, clues, possible), program_of(hit, everything)
        for rule in candidates:
            finding = finding_for(rule, hit, clues, remedy, program)
            details = finding.details._replace(certain=len(candidates) == 1)
            about = details.library.lower() or details.package if rule.cause != HARMLESS else ""
            findings.setdefault((rule.cause, about or rule.id), finding._replace(details=details))
    return findings


def _precedence(hit: Hit) -> tuple[bool, int, int]:
    return hit.rule.cause == HARMLESS, WEIGHTS.index(hit.rule.weight), rank(hit.rule.cause)


def _applicable(hits: list[Hit]) -> list[Hit]:
    matched = {hit.rule.id for hit in hits}
    # A file that is there, but unusable, isn't missing too.
    present = {
        hit.values.get("library")
        for hit in hits
        if hit.rule.cause in ("library-wrong-architecture", "library-shadowed")
    } - {None}
    hits = [hit for hit in hits if not hit.rule.needs or matched.intersection(hit.rule.needs)]
    return [
        hit
        for hit in hits
        if not any(_overrules(other, hit) for other in hits)
        and not (hit.rule.cause == "library-missing" and hit.values.get("library") in present)
    ]


def _overrules(other: Hit, hit: Hit) -> bool:
    if other.rule.id not in hit.rule.unless:
        return False
    return len({each.values["library"] for each in (hit, other) if "library" in each.values}) < 2


def _unsupported_gpu(hits: list[Hit], clues: Clues) -> list[Hit]:
    """No line says so when a card is too new for the build, but two lines together do."""
    if _supports_gpu(clues) is not False:
        return []
    card = next(hit for hit in hits if "capability" in hit.values)
    return [Hit(rules()["gpu-and-build"], {}, card.evidence, card.position)]


def _supports_gpu(clues: Clues) -> bool | None:
    """None when the log leaves the card or the release too open to tell."""
    if not clues.capabilities or not clues.hints:
        return None
    verdicts = {
        any(runs_on(minor, capability) for capability in clues.capabilities)
        for minor in clues.narrow(matching(""))
    }
    return verdicts.pop() if len(verdicts) == 1 else None


def _candidates(rule: Rule, clues: Clues, possible: set[str]) -> list[Rule]:
    """The rule and its alternatives, less those that the rest of the log rules out."""
    listed = [rule, *(rules()[name] for name in rule.otherwise)]
    left = [
        candidate
        for candidate in listed
        if possible.intersection(matching(candidate.releases))
        and not (candidate.cause == "gpu-unsupported" and _supports_gpu(clues))
    ]
    return left or [rule]
