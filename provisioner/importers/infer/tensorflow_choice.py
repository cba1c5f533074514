"""Which TensorFlow a project's files ask for."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from provisioner.catalog.conda_names import pypi_name
from provisioner.catalog.releases import Release, minor_of, releases, version_key
from provisioner.catalog.unverified import is_known, is_newer
from provisioner.errors import ProvisionError
from provisioner.importers.code.releases import NameEvidence
from provisioner.importers.infer.model_evidence import ModelEvidence
from provisioner.importers.infer.weighing import as_stated, contradicted_by_code, within_code
from provisioner.importers.listing import Entry, ImportReport, Listing, with_release
from provisioner.importers.rules import is_listed, is_tensorflow, rules
from provisioner.importers.versions import (
    applies,
    as_series,
    below,
    disagreement,
    intersect,
    overlap,
    releases_in,
)
from provisioner.planning.release_spec import parse_release_spec
from provisioner.problems import Fix


class TensorFlowChoice(NamedTuple):
    text: str  # for the request
    candidates: list[Release]
    moved: bool = False  # not the release that the project's other pins were made for
    python: str = ""  # set where the files ask for another release with each Python
    version: str = ""  # the patch, once the date has decided it
    possible: Sequence[str] = ()  # the releases among which the date chose


def choose_tensorflow(
    listing: Listing,
    code: NameEvidence,
    models: ModelEvidence,
    typed: str,
    platforms: tuple[str, ...],
    pythons: list[str],
) -> TensorFlowChoice:
    """`pythons` are the minor versions that are still possible."""
    report, named = listing.report, listing.tensorflow
    if typed:
        return _override(typed, named, code, report)
    claims = [entry for entry in named if applies(entry, platforms, pythons)]
    for entry in named:
        if claims and entry not in claims:
            report.drop(entry.written, "it is for another platform or Python")
    claims, python = _for_one_python(claims or named, platforms, pythons)
    names = {entry.name for entry in claims}
    wanted = _agree(claims + [e for e in listing.constraints if e.name in names], listing)
    for entry in {entry.file: entry for entry in reversed(claims)}.values():
        report.because("TensorFlow", f"{entry.file.name} names {entry.written.partition(';')[0]}")
    wanted = _as_recorded(wanted, listing, platforms, pythons)
    if not (report.evidence.get("TensorFlow") or listing.models):
        _require_a_sign(listing, code)
    if moved := contradicted_by_code(wanted, code, listing):
        wanted = SpecifierSet()
    pythons = [python] if python else pythons
    wanted = as_stated(models.loadable(within_code(wanted, code, listing), pythons), listing)
    if len(releases_in(wanted)) > 1:
        # A floor tells of the code's age only where there is no code to read.
        floors = [] if code.demands or listing.models else claims
        wanted = models.as_written(_narrow(wanted, floors, listing, pythons), pythons)
    text = _as_request(wanted, report)
    for entry in claims:
        reason = "the distribution and NVIDIA libraries for each platform follow from the release"
        report.change(entry.written, f"taken as TensorFlow {text}", reason, "tensorflow")
    final = [release for minor, release in releases().items() if minor == minor_of(text)]
    return TensorFlowChoice(text, releases_in(wanted) or final, moved, python)


def _as_recorded(
    wanted: SpecifierSet, listing: Listing, platforms: tuple[str, ...], pythons: list[str]
) -> SpecifierSet:
    recorded = [e for e in listing.recorded if is_tensorflow(e.name) and e.versions]
    for entry in (entry for entry in recorded if applies(entry, platforms, pythons)):
        if overlap(wanted, entry.versions):
            listing.report.because(
                "TensorFlow", f"{entry.file.name} records {entry.pinned or entry.versions}"
            )
            return entry.versions if entry.pinned else wanted & entry.versions
        listing.report.change(str(entry), "ignored", "the project's other files have moved on")
    return wanted


def _override(
    typed: str, named: list[Entry], code: NameEvidence, report: ImportReport
) -> TensorFlowChoice:
    asked = parse_release_spec(typed).versions
    asked = as_series(Entry("", typed, Path(), asked)).versions
    overridden = [e for e in named if not overlap(as_series(e).versions, asked) or not asked]
    for entry in named:
        report.change(entry.written, f"taken as TensorFlow {typed}", "--tf says so", "tensorflow")
    report.because("TensorFlow", "--tf says so")
    is_foreign = set(code.fitting(releases())).isdisjoint(r.minor for r in releases_in(asked))
    return TensorFlowChoice(typed, releases_in(asked), moved=bool(overridden) or is_foreign)


def _for_one_python(
    claims: list[Entry], platforms: tuple[str, ...], pythons: list[str]
) -> tuple[list[Entry], str]:
    """Where markers give each Python its own release, take the newest pair that exists."""
    if any("python" in entry.marker for entry in claims) and not overlap(intersect(claims)):
        for python in reversed(pythons):
            own = [entry for entry in claims if applies(entry, platforms, [python])]
            if own and any(python in release.pythons for release in releases_in(intersect(own))):
                return own, python
    return claims, ""


def _agree(claims: list[Entry], listing: Listing) -> SpecifierSet:
    # `==1.15` is 1.15.0 to pip, but people mean the series.
    claims = [as_series(e) if e.pinned.count(".") < 2 else e for e in claims]
    if overlap(wanted := intersect(claims)):
        return wanted
    # One machine often had both builds installed, at different versions.
    gpu = [entry for entry in claims if "gpu" in entry.name]
    one_list = len({(entry.file, entry.marker) for entry in claims}) == 1
    series = [as_series(entry) for entry in claims]
    for attempt in ([gpu] if gpu and one_list else []) + [series]:
        if overlap(wanted := intersect(attempt)):
            others = [e.pinned for e in claims if e.pinned and not overlap(wanted, e.versions)]
            listing.report.warn(
                "tensorflow-named-twice",
                f"The project names {' and '.join(map(str, claims))}. "
                f"TensorFlow {wanted} is taken.",
                *(with_release("For the other", version) for version in others),
            )
            return wanted
    example = _as_request(claims[0].versions, listing.report)
    raise disagreement("TensorFlow", claims, with_release("Choose one", example))


def _require_a_sign(listing: Listing, code: NameEvidence) -> None:
    if code.demands:
        listing.report.because("TensorFlow", "no list names it, but the code imports it")
        return
    if (listing.source.is_file() or listing.importable) and any(
        is_tensorflow(entry.name) for entry in listing.stated
    ):
        return
    signs = [entry for entry in listing.entries if is_listed(entry.name, "implies-tensorflow")]
    signs += [e for e in listing.stated if is_tensorflow(e.name) and e.file in listing.report.files]
    if not signs:
        files = ", ".join(file.name for file in listing.report.files) or "the project's files"
        raise ProvisionError(
            "tensorflow-not-named",
            f"No TensorFlow is named in {files}.",
            with_release("Take the newest release of the project's time", "latest"),
            Fix("Or name the release with --tf."),
        )
    listing.report.warn(
        "tensorflow-inferred",
        f"The project names no TensorFlow, but {signs[0]} needs it.",
        Fix("If you know its release, name that with --tf."),
    )


def _hint(entry: Entry) -> list[Release]:
    """The releases that another package's version supports; none if it says nothing."""
    name, hints = pypi_name(entry.name), rules()["hints"]
    minor = minor_of(entry.pinned)
    if name == "cudatoolkit":
        return [release for release in releases().values() if release.cuda == minor]
    if name in hints["in-step"] and minor in releases():
        in_step = SpecifierSet(hints["in-step"][name])
        if minor in in_step:
            return [releases()[minor]]
    for ceiling, supported in hints["below"].get(name, {}).items():
        if not overlap(entry.versions, f">={ceiling}"):
            return releases_in(SpecifierSet(supported))
    return []


def _is_weak(entry: Entry) -> bool:
    return is_listed(entry.name, "weak-hints")


def _narrow(
    wanted: SpecifierSet, claims: list[Entry], listing: Listing, pythons: list[str]
) -> SpecifierSet:
    is_open = overlap(wanted, ">=1000")
    candidates = [r for r in releases_in(wanted) if set(r.pythons) & set(pythons)]
    keras = [entry for entry in (*listing.mentioned, *listing.stated) if entry.name == "keras"]
    hints = [(entry, _hint(entry)) for entry in (*listing.entries, *keras) if not entry.marker]
    if not is_open:
        # A range that someone chose gives way only to packages that are tied to one release.
        hints = [(entry, supported) for entry, supported in hints if not _is_weak(entry)]
    for entry, supported in sorted(hints, key=lambda hint: (_is_weak(hint[0]), len(hint[1]))):
        left = [release for release in candidates if release in supported]
        if left and left[-1] != candidates[-1]:
            major, minor = version_key(left[-1].minor)
            wanted = below(wanted, f"{major}.{minor + 1}")
            listing.report.warn(
                "tensorflow-narrowed",
                f"TensorFlow is held to {left[-1].minor} or older for {entry}.",
                with_release("To take the newest all the same", candidates[-1].minor),
            )
        candidates = left or candidates
    has_floor = any(e.versions and not overlap(e.versions, "<0.1") for e in claims)
    if is_open and has_floor and candidates and candidates[0].minor.startswith("1."):
        later = [release.minor for release in candidates[-1:] if release.minor[0] != "1"]
        listing.report.warn(
            "tensorflow-1-assumed",
            f"{claims[0]} has a 1.x floor and no ceiling, so the project is taken as TensorFlow 1 "
            "code, which TensorFlow 2 mostly can't run.",
            *(with_release("If it is TensorFlow 2 code", minor) for minor in later),
        )
        return below(wanted, "2")
    return wanted


def _as_request(wanted: SpecifierSet, report: ImportReport) -> str:
    exact = sorted(
        (clause.version for clause in wanted if clause.operator in ("==", "===")),
        key=lambda text: (text.endswith("*"), -len(text)),
    )
    if not exact or (exact[0].endswith("*") and (len(wanted) > 1 or exact[0].count(".") < 2)):
        return ",".join(sorted(map(str, wanted), key=lambda s: (s[0] != ">", s))) or "latest"
    try:
        version = Version(exact[0].removesuffix(".*"))
    except InvalidVersion:
        return exact[0]
    text, minor = version.public, f"{version.major}.{version.minor}"
    if version.is_prerelease or text == minor or minor not in releases():
        return text
    # Only the newest releases still get patches.
    if is_known(text) or (is_newer(text) and minor in [*releases()][-2:]):
        return text
    report.change(f"TensorFlow {text}", f"widened to {minor}", "that patch can't be installed")
    return minor
