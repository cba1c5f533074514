"""A rule's fixes: those that it writes out, and those that follow from the release and the GPU."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from provisioner.catalog.api_names import KerasSeries, keras_series, keras_with, releases_with
from provisioner.catalog.companions import add_on_ceilings
from provisioner.catalog.gpus import lowest_driver, up_to
from provisioner.catalog.modules import distributions_of
from provisioner.catalog.platforms import platforms
from provisioner.catalog.programs import programs
from provisioner.catalog.releases import Release, first_with_gpu_builds, releases
from provisioner.failure.rules.clues import Clues, matching, runs_on
from provisioner.failure.rules.rulebook import Rule, load_rules, terms
from provisioner.planning.alternatives import Alternative, alternatives
from provisioner.planning.api_usage import last_of_series
from provisioner.planning.fixes import edit_of, with_edit
from provisioner.planning.wsl import is_worth_offering
from provisioner.problems import Action, Command, Details, Edit, Fix, Manual, Shell, adding
from provisioner.project.request import Request
from provisioner.system.host import Gpu, Host

# Where the environment is known: the fix that puts its libraries, hook and packages right.
Remedy = Callable[[Details], Fix]
Entry = str | dict[str, Any]


def fixes_for(
    rule: Rule, details: Details, clues: Clues, name: str = "", remedy: Remedy | None = None
) -> list[Fix]:
    """`name` is one that the code lacks."""
    entries, minors = rule.fixes, list(details.tensorflow)
    if remedy and "repair" in entries:
        return [remedy(details)]
    if details.program:
        entries = _for_another_program(rule, details.program)
    elif minors and releases()[minors[-1]].is_cpu_only:
        entries = ["create" if entry == "repair" else entry for entry in entries]
    fixes = []
    for entry in entries:
        match entry:
            case "pin":
                fixes += [Fix("Install a version that works", adding(rule.pin))]
            case "rebuild" if remedy:
                fixes += [remedy(details)]
            case "check" | "create" if remedy:
                pass
            case "create":
                fixes += _afresh(minors, clues)
            case "gpu":
                fixes += _for_gpu(minors, clues, rule.assumed_capability)
            case "in-wsl" if not is_worth_offering(_host(clues, clues.capabilities)):
                pass
            case "code":
                fixes += _for_code(rule.code, name, clues)
            case "add-on":
                fixes += _for_add_on(details.evidence, minors)
            case "with":
                fixes += _with_package(details.package, minors, clues)
            case _ if _is_for(_table(entry).get("only", ""), clues):
                fixes += [written(entry, driver_for(minors, clues))]
    return list({fix.summary: fix for fix in fixes}.values())


def written(entry: Entry, driver: str = "") -> Fix:
    """A table like those of fixes.toml, or the name of one there."""
    table = _table(entry)
    action: Action = Manual(tuple(table.get("steps", ())), _command(table.get("then")))
    if "edit" in table:
        action = Edit(**table["edit"])
    elif "shell" in table:
        action = Shell(tuple(table["shell"]))
    summary = table["summary"].format(driver=driver)
    return Fix(summary, _command(table.get("command")) or action, table.get("cost", ""))


def driver_for(minors: list[str], clues: Clues) -> str:
    """The lowest that the newest of these releases needs, and the last that knows the GPU."""
    lowest = "the newest" if clues.last_driver else "the current version"
    if known := _with_gpu_builds(minors):
        cuda, everywhere = releases()[known[-1]].cuda, first_with_gpu_builds().cuda_builds
        first, *others = [clues.platform] if clues.platform in everywhere else everywhere
        lowest = f"{lowest_driver(cuda, first)} or later"
        lowest += "".join(f" ({lowest_driver(cuda, p)} on {platforms()[p].label})" for p in others)
    if clues.last_driver is None:
        return f"{lowest}; {terms()['older-gpus']}"
    return lowest + up_to(clues.last_driver)


def _is_for(only: str, clues: Clues) -> bool:
    if only == "wsl":
        return clues.wsl
    return not only or (clues.platform in ("", only) and not clues.wsl)


def _table(entry: Entry) -> dict[str, Any]:
    return dict(load_rules("fixes")[entry]) if isinstance(entry, str) else entry


def _command(words: list[str] | None) -> Command | None:
    return Command(words[0], tuple(words[1:])) if words else None


def _for_another_program(rule: Rule, program: str) -> list[Entry]:
    own = [entry for entry in rule.fixes if not _table(entry).get("tensorflow")]
    if rule.cause == "dependency-mismatch":
        return ["pin"] if rule.pin else own or ["pip-check"]
    if own != rule.fixes and rule.cause in terms()["library-causes"]:
        return [programs()[program].fix or "repair"]
    return own or rule.fixes


def options_for(
    release: Release, host: Host, request: Request | None = None, names: Collection[str] = ()
) -> list[Alternative]:
    """Planning's alternatives. Without a request to edit, each names its release."""
    found = alternatives(release, host.platform, host, request, names).all
    for number, each in enumerate([] if request else found):
        edit = edit_of(each.fix) or Edit()
        edit = edit._replace(set={"tensorflow": each.minor, **edit.set})
        found[number] = replace(each, fix=with_edit(each.fix, edit))
    return found


def _options(
    minor: str, clues: Clues, cards: Collection[int] = (), name: str = ""
) -> list[Alternative]:
    """The CPU is among them only if the release itself can't have the GPU."""
    found = options_for(releases()[minor], _host(clues, cards), names=[name] if name else [])
    is_on_gpu = any(each.kind != "cpu" and not each.in_wsl for each in found)
    return [each for each in found if each.kind != "cpu" or not is_on_gpu]


def _host(clues: Clues, cards: Collection[int]) -> Host:
    return Host(_platform(clues), tuple(Gpu("", card) for card in cards))


def _afresh(minors: list[str], clues: Clues) -> list[Fix]:
    """For the newest of the releases that the log may come from."""
    if not minors:
        return [written("latest")]
    if releases()[minors[-1]].is_cpu_only:
        return [written("successor")]
    cards = clues.capabilities[:1]
    running = [m for m in minors if all(runs_on(m, card, clues.platform) for card in cards)]
    return list(map(as_create, _options(_newest(running or minors, clues), clues, cards)))


def as_create(option: Alternative) -> Fix:
    """With none of the packages that are there now."""
    summary = f"{option.fix.summary}, in a new environment"
    return option.fix._replace(summary=summary, action=Command("create", option.options))


def _with_package(package: str, minors: list[str], clues: Clues) -> list[Fix]:
    """Only a name that is known is worth asking for again."""
    fixes = _afresh(minors, clues)
    if package not in distributions_of(package.replace("-", "_")):
        return fixes
    return [
        fix._replace(action=fix.action._replace(options=(*fix.action.options, "--with", package)))
        for fix in fixes
        if isinstance(fix.action, Command)
    ]


def _for_add_on(evidence: str, minors: list[str]) -> list[Fix]:
    ceilings = add_on_ceilings(minors[0]) if len(minors) == 1 else {}
    return [
        Fix(f"Install the {name} that was made for TensorFlow {minors[0]}", adding(name + ceiling))
        for name, ceiling in ceilings.items()
        if re.search(name.replace("-", "."), evidence, re.IGNORECASE)
    ]


def _for_gpu(minors: list[str], clues: Clues, assumed: int) -> list[Fix]:
    """What runs the log's release on its GPU, or on the one that such a log usually means."""
    cards = list(clues.capabilities)
    if assumed and not cards:
        cards = [assumed]
    if not cards:
        return [written("pick-for-gpu")]
    if not any(runs_on(minor, cards[0]) for minor in releases()):
        return [written("on-cpu"), written("from-source")]
    known = _with_gpu_builds(minors)
    failing = [m for m in known if not runs_on(m, cards[0], clues.platform)]
    working = [m for m in releases() if runs_on(m, cards[0], _platform(clues))] or [*releases()]
    # A log may leave open whether the code is for TensorFlow 1 or 2, and their options differ.
    series = {m.split(".")[0]: m for m in failing or (known if len(known) == 1 else working[-1:])}
    return [
        _given(f"For TensorFlow {major} code" if len(series) > 1 else "", each.fix)
        for major, minor in reversed(series.items())
        for each in _options(minor, clues, cards)
    ]


def _for_code(specifier: str, name: str, clues: Clues) -> list[Fix]:
    """What runs code that needs a release in that range, or one with that name."""
    minors = [m for m in releases() if m in matching(specifier) and m in releases_with(name)]
    if name and len(minors) in (0, len(releases())):
        return [written("from-project"), written("rebuild")]
    keras = [row for series, row in keras_series().items() if series in keras_with(name)]
    # Keras 2.4 only stands for tf.keras, so code that needs the old `keras` has an earlier one.
    own = [row for row in keras if row.releases[0].startswith("1.")]
    if name.startswith("keras.") and own and all(row.version for row in keras):
        return _with_keras(own[-1], clues, name)
    # A name that came later is best had in the series that is installed, whose other names stay.
    installed = {minor.split(".")[0] for minor in clues.narrow(set(matching("")) - set(minors))}
    is_new = list(releases())[-1] in minors
    minor = _newest([m for m in minors if m.split(".")[0] in installed and is_new] or minors, clues)
    fixes = [each.fix for each in _options(minor, clues, clues.capabilities, name)]
    for card, label in terms()["later-cards"].items():
        is_possible = not (clues.capabilities or clues.is_examined or is_new)
        if is_possible and not runs_on(minor, int(card), clues.platform):
            later = (o for o in _options(minor, clues, [int(card)], name) if o.kind != "cpu")
            return fixes + [_given(f"With {label}", each.fix) for each in later]
    return fixes


def _with_keras(keras: KerasSeries, clues: Clues, name: str) -> list[Fix]:
    fixes, pin = [], (f"keras=={keras.version}",)
    for each in _options(last_of_series(1), clues, clues.capabilities, name):
        edit = edit_of(each.fix) or Edit()
        fixes.append(with_edit(each.fix, edit._replace(add={**edit.add, "requirements": pin})))
    return [fix._replace(summary=f"{fix.summary} with Keras {keras.version}") for fix in fixes]


def _given(condition: str, fix: Fix) -> Fix:
    summary = f"{condition}, {fix.summary[0].lower()}{fix.summary[1:]}"
    return fix._replace(summary=summary) if condition else fix


def _newest(minors: list[str], clues: Clues) -> str:
    return ([m for m in minors if _platform(clues) in releases()[m].cuda_builds] or minors)[-1]


def _with_gpu_builds(minors: list[str]) -> list[str]:
    return [minor for minor in minors if not releases()[minor].is_cpu_only]


def _platform(clues: Clues) -> str:
    return clues.platform or next(iter(platforms()))
