"""What a log shows: first the cause of the error that ended the run, then the rest."""

import re

from provisioner.catalog.companions import signs
from provisioner.catalog.modules import distributions_of
from provisioner.explain.log import Log
from provisioner.failure import causes
from provisioner.failure.failure import Failure
from provisioner.failure.findings import errors_in, finding
from provisioner.failure.needs import outside_need
from provisioner.failure.rules.fixes import Remedy, written
from provisioner.failure.rules.matching import findings_in
from provisioner.failure.rules.rulebook import terms
from provisioner.failure.rules.wording import public_name
from provisioner.failure.symptoms import missing_module, named_lack
from provisioner.failure.tracebacks import is_a_list_of_errors
from provisioner.failure.typos import api_name_meant
from provisioner.problems import Command, Fix, Manual, Problem, adding

UNEXPLAINED = "unexplained"
_ONLY_A_RUN_TELLS = ("dependency-mismatch", "package-missing")


def diagnose_log(log: Log, remedy: Remedy | None = None) -> list[Problem]:
    """Warnings about the GPU before an error that isn't about it come after that error."""
    found, failure = findings_in(log.hits, remedy), log.failure
    if not failure:
        return found
    if log.causes_of_failure and is_a_list_of_errors(log.tail):
        return sorted(found, key=lambda each: each.code not in log.causes_of_failure)
    plain = outside_need(failure) or _mixed_install(log, failure) or _typo(failure)
    if not (plain or log.causes_of_failure):
        plain = causes.missing_package(failure) or causes.missing_input(failure)
        plain = plain or causes.likely_mistake(failure)
    if plain:
        return [plain, *(each for each in found if each.code not in log.causes_of_failure)]
    aside = set() if log.may_be_the_gpu else set(terms()["gpu-causes"])
    rest = findings_in([hit for hit in log.hits if hit.rule.cause not in aside], remedy)
    first = [each for each in errors_in(rest) if each.code not in aside]
    later = [each for each in found if each.code in aside or each.severity != "error"]
    return (first or [unexplained(log, failure)]) + later


def with_next_steps(
    findings: list[Problem], log: Log, *, is_examined: bool, options: tuple[str, ...] = ()
) -> list[Problem]:
    """The first finding gets the commands that will find out more. `options` are for `fix`."""
    if not (first := next(iter(errors_in(findings)), None)):
        return findings
    fixes = list(first.fixes)
    if log.failure and first.code in terms()["fixable-causes"] and not first.details.program:
        package = first.details.package if first.code == "dependency-mismatch" else ""
        fixes.append(_fix_command(log.script, package, options))
    is_open = not (first.details.certain or first.code in _ONLY_A_RUN_TELLS)
    if is_examined or is_open:
        fixes = [f for f in fixes if f not in (written("repair"), written("check"))]
        fixes += [] if is_examined else [written("examine")]
    return [first._replace(fixes=tuple(fixes)), *findings[1:]]


def _fix_command(script: str, package: str, options: tuple[str, ...]) -> Fix:
    what = f"try other versions of {package}" if package else "change the environment"
    summary, cost = f"Let fix {what} until the program works", "it runs several times"
    if script:
        command = Command("fix", (*options, "python", script))
        return Fix(f"{summary}; add its arguments, if any", command, cost)
    then = Manual(then=Command("fix", options))
    return Fix(f"{summary}. Put this before the command that failed", then, cost)


def _mixed_install(log: Log, failure: Failure) -> Problem | None:
    """What TensorFlow fails to import from itself says nothing about the user's code."""
    is_own_part = public_name(named_lack(failure) or "tf.").startswith("tf.")
    is_import = re.match(r"\w+: (cannot import name|No module named)", failure.headline)
    is_known = not log.causes_of_failure.isdisjoint(["environment-broken", "msvc-runtime"])
    if not (log.is_raised_in_tensorflow and is_import and is_own_part) or is_known:
        return None
    message = "TensorFlow can't import a part of itself: files are lost, or two releases are mixed."
    fixes = written("repair"), written("rebuild")
    return finding("environment-broken", message, *fixes, evidence=failure.headline)


def _typo(failure: Failure) -> Problem | None:
    """A name that no release ever had, and that is much like one that some release has."""
    name = public_name(named_lack(failure))
    message, meant = f"No release has {name}.", ""
    if re.match(r"(tf|keras)\.", name):
        meant = api_name_meant(*name.rsplit(".", 1))
    elif failure.kind == "NameError":
        message = f"{failure.headline.partition(': ')[2].partition('. ')[0].capitalize()}."
        meant = "".join(re.findall(r"Did you mean: '(\w+)'", failure.headline))
    fix = f"It looks misspelt: write {meant}."
    return causes.own_error(failure, message, fix) if meant else None


def unexplained(log: Log, failure: Failure) -> Problem:
    """No rule knows the error, but its words or its frames may tell whose it is."""
    about = {"evidence": failure.headline, "certain": False}
    name = named_lack(failure)
    if packages := distributions_of(name):
        package = packages[0]
        message = f"The installed {package} lacks {name}. Another version may have it."
        known = (
            s.needs for s in signs() if any(f"{name}.".startswith(f"{n}.") for n in s.names.split())
        )
        fixes = [
            Fix(f"Install a {package} that has it", adding(*needs)) for needs in known if needs
        ]
        return finding("dependency-mismatch", message, *fixes[:1], package=package, **about)
    if name and name == missing_module(failure):
        message = f"{name} isn't installed, and the log doesn't show which package holds it."
        return finding("package-missing", message, **about)
    where = f"It was raised in {log.modules[0].partition('.')[0]}. " if log.modules else ""
    message = f"{where}The log doesn't show whether the program or its environment is at fault."
    return finding(UNEXPLAINED, message, **about)
