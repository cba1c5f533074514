"""A rule's fixes: those that it writes out, and those that follow from the release and the GPU."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from provisioner.catalog.api_names import (
    KerasSeries,
    keras_series,
    keras_with,
    releases_with,
    standalone_keras,
)
from provisioner.catalog.companions import add_on_ceilings
from provisioner.catalog.gpus import last_driver_clause, lowest_driver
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
# One of a rule's `fixes`: the name of a table in fixes.toml, or such a table itself.
Entry = str | dict[str, Any]


def fixes_for(
    rule: Rule, details: Details, clues: Clues, name: str = "", remedy: Remedy | None = None
) -> list[Fix]:
    """Return the fixes for a finding of `rule`, the best first. fixes.toml explains the entries.

    `name` is a name of TensorFlow's or Keras's that the code uses and doesn't find. `remedy` gives
    the fix that repairs the log's environment, where that environment is known. For a rule that
    lists `repair`, that is then the only fix. The list may be empty.
    """
    if remedy and "repair" in rule.fixes:
        return [remedy(details)]

    minors = list(details.tensorflow)
    entries = rule.fixes
    if details.program:
        entries = _for_another_program(rule, details.program)
    elif minors and releases()[minors[-1]].is_cpu_only:  # there are no libraries to repair it with
        entries = ["create" if entry == "repair" else entry for entry in entries]

    fixes = []
    for entry in entries:
        match entry:
            case "pin":
                fixes.append(Fix("Install a version that works", adding(rule.pin)))
            case "rebuild" if remedy:
                fixes.append(remedy(details))
            case "check" | "create" if remedy:
                pass
            case "create":
                fixes += _new_environment(minors, clues)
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
            case _ if _applies_to_platform(_table(entry).get("only", ""), clues):
                fixes.append(fix_from_table(entry, driver_for(minors, clues)))

    one_per_summary = {fix.summary: fix for fix in fixes}
    return list(one_per_summary.values())


def fix_from_table(entry: Entry, driver: str = "") -> Fix:
    """Return the fix that a table like those of fixes.toml writes out, or one there by its name.

    `driver` takes the place of {driver} in its summary.
    """
    table = _table(entry)
    action: Action
    if command := _command(table.get("command")):
        action = command
    elif "edit" in table:
        action = Edit(**table["edit"])
    elif "shell" in table:
        action = Shell(tuple(table["shell"]))
    else:
        action = Manual(tuple(table.get("steps", ())), _command(table.get("then")))
    return Fix(table["summary"].format(driver=driver), action, table.get("cost", ""))


def driver_for(minors: list[str], clues: Clues) -> str:
    """Return the words that say which NVIDIA driver to install for these releases.

    They name the lowest that the newest release needs, and the last that knows the log's GPU.
    """
    if with_gpu_builds := _with_gpu_builds(minors):
        lowest = _lowest_driver_text(releases()[with_gpu_builds[-1]].cuda, clues.platform)
    elif clues.last_driver:
        lowest = "the newest"
    else:
        lowest = "the current version"

    if clues.last_driver is None:
        return f"{lowest}; {terms()['older-gpus']}"
    return lowest + last_driver_clause(clues.last_driver)


def _lowest_driver_text(cuda: str, platform: str) -> str:
    """Word the lowest driver for that CUDA: on `platform`, or on each if it has no GPU builds."""
    gpu_platforms = list(first_with_gpu_builds().cuda_builds)
    first, *others = [platform] if platform in gpu_platforms else gpu_platforms
    elsewhere = [f" ({lowest_driver(cuda, each)} on {platforms()[each].label})" for each in others]
    return f"{lowest_driver(cuda, first)} or later{''.join(elsewhere)}"


def _applies_to_platform(only: str, clues: Clues) -> bool:
    """Whether a fix that is `only` for a platform, for `wsl`, or for any ("") may suit the log."""
    if not only:
        return True
    if only == "wsl":
        return clues.wsl
    return clues.platform in ("", only) and not clues.wsl


def _table(entry: Entry) -> dict[str, Any]:
    """Return a fix's table: the one of that name in fixes.toml, or the entry itself."""
    return dict(load_rules("fixes")[entry]) if isinstance(entry, str) else entry


def _command(words: list[str] | None) -> Command | None:
    """Return the command of ours that a table spells as a verb and its options, if it has one."""
    return Command(words[0], tuple(words[1:])) if words else None


def _for_another_program(rule: Rule, program: str) -> list[Entry]:
    """Return the entries to use in place of a rule's fixes, where the log isn't TensorFlow's."""
    general = [entry for entry in rule.fixes if not _table(entry).get("tensorflow")]
    if rule.cause == "dependency-mismatch":
        if rule.pin:
            return ["pin"]
        return general or ["pip-check"]
    if general != rule.fixes and rule.cause in terms()["library-causes"]:
        return [programs()[program].fix or "repair"]
    return general or rule.fixes


def options_for(
    release: Release, host: Host, request: Request | None = None, names: Collection[str] = ()
) -> list[Alternative]:
    """Return planning's ways to run a release's code on `host`, the best first and the CPU last.

    `names` are those of TensorFlow that the code uses. Each fix edits `request`, and without one
    it always names its release.
    """
    options = alternatives(release, host.platform, host, request, names).all
    return options if request else [_naming_its_release(option) for option in options]


def _naming_its_release(option: Alternative) -> Alternative:
    """Return the option with a fix that sets the release, even if that is the one in use."""
    edit = edit_of(option.fix) or Edit()
    edit = edit._replace(set={"tensorflow": option.minor, **edit.set})
    return replace(option, fix=with_edit(option.fix, edit))


def _options(
    minor: str, clues: Clues, cards: Collection[int] = (), name: str = ""
) -> list[Alternative]:
    """Return the ways to run a release's code on the log's platform, on GPUs of these capabilities.

    `name` is one that the code uses. The CPU is among the ways only if no other works outside WSL2.
    """
    found = options_for(releases()[minor], _host(clues, cards), names=[name] if name else [])
    is_on_gpu = any(each.kind != "cpu" and not each.in_wsl for each in found)
    return [each for each in found if each.kind != "cpu" or not is_on_gpu]


def _host(clues: Clues, cards: Collection[int]) -> Host:
    """Return a made-up machine with the log's platform, and GPUs of these compute capabilities."""
    return Host(_platform(clues), tuple(Gpu("", card) for card in cards))


def _new_environment(minors: list[str], clues: Clues) -> list[Fix]:
    """Return the fixes that make a new environment for one of the releases the log may come from.

    The newest of `minors` is taken, and if possible one that runs on the log's first GPU. Without
    `minors` it is the latest release, and for one that is too old for a GPU build it is 1.15.
    """
    if not minors:
        return [fix_from_table("latest")]
    if releases()[minors[-1]].is_cpu_only:
        return [fix_from_table("successor")]

    cards = clues.capabilities[:1]
    running = [m for m in minors if not cards or runs_on(m, cards[0], clues.platform)]
    minor = _newest(running or minors, clues)
    return [as_create(option) for option in _options(minor, clues, cards)]


def as_create(option: Alternative) -> Fix:
    """Return an option's fix as a `create` of a new environment, with none of today's packages."""
    summary = f"{option.fix.summary}, in a new environment"
    return option.fix._replace(summary=summary, action=Command("create", option.options))


def _with_package(package: str, minors: list[str], clues: Clues) -> list[Fix]:
    """Return the fixes that make a new environment, with the `package` that pip didn't find.

    Only a name that the catalog knows is worth asking for again, so any other is left out.
    """
    fixes = _new_environment(minors, clues)
    if package not in distributions_of(package.replace("-", "_")):
        return fixes
    return [
        fix._replace(action=fix.action._replace(options=(*fix.action.options, "--with", package)))
        for fix in fixes
        if isinstance(fix.action, Command)
    ]


def _for_add_on(evidence: str, minors: list[str]) -> list[Fix]:
    """Return a fix that installs the right version of each add-on that the line `evidence` names.

    There is none unless `minors`, the releases that the log may come from, is a single one.
    """
    ceilings = add_on_ceilings(minors[0]) if len(minors) == 1 else {}
    return [
        Fix(f"Install the {name} that was made for TensorFlow {minors[0]}", adding(name + ceiling))
        for name, ceiling in ceilings.items()
        if re.search(name.replace("-", "."), evidence, re.IGNORECASE)
    ]


def _for_gpu(minors: list[str], clues: Clues, assumed: int) -> list[Fix]:
    """Return the fixes that run the code of the log's release, one of `minors`, on the log's GPU.

    If the log names no GPU, `assumed` is the compute capability that such a log usually means, or
    0 if there is no usual one.
    """
    cards = list(clues.capabilities)
    if assumed and not cards:
        cards = [assumed]
    if not cards:
        return [fix_from_table("pick-for-gpu")]
    if not any(runs_on(minor, cards[0]) for minor in releases()):
        return [fix_from_table("on-cpu"), fix_from_table("from-source")]

    # A log may leave open whether the code is for TensorFlow 1 or 2, and their options differ.
    suspects = _releases_to_replace(minors, clues, cards[0])
    newest_by_major = {minor.split(".")[0]: minor for minor in suspects}
    fixes = []
    for major, minor in reversed(newest_by_major.items()):
        for option in _options(minor, clues, cards):
            if len(newest_by_major) > 1:
                fixes.append(_with_condition(f"For TensorFlow {major} code", option.fix))
            else:
                fixes.append(option.fix)
    return fixes


def _releases_to_replace(minors: list[str], clues: Clues, capability: int) -> list[str]:
    """Return the releases whose code is to be brought onto a GPU of that capability.

    They are those of the log's `minors` that don't run on it. If all do, it is the only one that
    the log allows, or else the newest of all that runs there.
    """
    known = _with_gpu_builds(minors)
    if failing := [minor for minor in known if not runs_on(minor, capability, clues.platform)]:
        return failing
    if len(known) == 1:
        return known
    working = [minor for minor in releases() if runs_on(minor, capability, _platform(clues))]
    newest = (working or list(releases()))[-1]
    return [newest]


def _for_code(specifier: str, name: str, clues: Clues) -> list[Fix]:
    """Return the fixes for code that needs a release in the range `specifier` that has `name`.

    Either may be "", which allows any release. If `name` doesn't tell releases apart, the fixes
    only make a new environment from the project's files or the same packages.
    """
    minors = [m for m in releases() if m in matching(specifier) and m in releases_with(name)]
    if name and len(minors) in (0, len(releases())):  # the name doesn't tell releases apart
        return [fix_from_table("from-project"), fix_from_table("rebuild")]
    if keras := _old_keras_with(name):
        return _with_keras(keras, clues, name)

    # A name that came later is best had in the series that is installed, whose other names stay.
    is_in_latest = list(releases())[-1] in minors
    if is_in_latest:
        installed = clues.narrow(set(releases()) - set(minors))
        installed_majors = {minor.split(".")[0] for minor in installed}
        minors = [minor for minor in minors if minor.split(".")[0] in installed_majors] or minors

    minor = _newest(minors, clues)
    fixes = [option.fix for option in _options(minor, clues, clues.capabilities, name)]
    is_gpu_known = clues.capabilities or clues.is_examined
    if not (is_gpu_known or is_in_latest):
        fixes += _for_later_cards(minor, name, clues)
    return fixes


def _old_keras_with(name: str) -> KerasSeries | None:
    """Return the last standalone Keras for TensorFlow 1 that has `name`, or None.

    The result is None too if a Keras that comes with TensorFlow has the name.
    Keras 2.4 only stands for tf.keras, so code that needs the old `keras` has an earlier one.
    """
    for_tensorflow_1 = standalone_keras(last_of_series(1), [name])
    comes_with_tensorflow = any(not keras_series()[series].version for series in keras_with(name))
    if name.startswith("keras.") and for_tensorflow_1 and not comes_with_tensorflow:
        return keras_series()[for_tensorflow_1[-1]]
    return None


def _for_later_cards(minor: str, name: str, clues: Clues) -> list[Fix]:
    """Return further fixes, in case the user's GPU is too new for the release that we recommend.

    That release is `minor`, chosen because it has the `name` that the code uses. The log names no
    GPU, so the fixes are for the first generation that it doesn't run on, and say so.
    """
    for card, label in terms()["later-cards"].items():
        if not runs_on(minor, int(card), clues.platform):
            options = _options(minor, clues, [int(card)], name)
            on_gpu = [option for option in options if option.kind != "cpu"]
            return [_with_condition(f"With {label}", option.fix) for option in on_gpu]
    return []


def _with_keras(keras: KerasSeries, clues: Clues, name: str) -> list[Fix]:
    """Return the fixes that run TensorFlow 1 code, which uses `name`, with that Keras pinned."""
    pin = f"keras=={keras.version}"
    fixes = []
    for option in _options(last_of_series(1), clues, clues.capabilities, name):
        edit = edit_of(option.fix) or Edit()
        fix = with_edit(option.fix, edit._replace(add={**edit.add, "requirements": (pin,)}))
        fixes.append(fix._replace(summary=f"{fix.summary} with Keras {keras.version}"))
    return fixes


def _with_condition(condition: str, fix: Fix) -> Fix:
    """Return the fix with a condition before its summary, as in `With an RTX 50 GPU, use ...`."""
    return fix._replace(summary=f"{condition}, {fix.summary[0].lower()}{fix.summary[1:]}")


def _newest(minors: list[str], clues: Clues) -> str:
    """Return the last of `minors` with a GPU build for the log's platform, or else the last."""
    with_a_build = [minor for minor in minors if _platform(clues) in releases()[minor].cuda_builds]
    return (with_a_build or minors)[-1]


def _with_gpu_builds(minors: list[str]) -> list[str]:
    return [minor for minor in minors if not releases()[minor].is_cpu_only]


def _platform(clues: Clues) -> str:
    """Return the log's platform, or the catalog's first if the log doesn't show one."""
    return clues.platform or next(iter(platforms()))
