"""When no GPU would run a new environment: its alternatives, and the one that the user takes."""

from dataclasses import replace

from provisioner.errors import MovingToWsl, ProvisionError
from provisioner.planning.alternatives import Alternative, Alternatives
from provisioner.planning.fixes import edit_of, with_edit
from provisioner.problems import Edit, InWsl, Problem, Retry
from provisioner.project.project import Project
from provisioner.project.request import default_name
from provisioner.reporting import Reporter


def make_offer(
    problem: Problem,
    found: Alternatives,
    project: Project,
    name: str,
    reporter: Reporter,
    *,
    keeps_name: bool,
) -> tuple[Problem, list[str]]:
    """`problem` with each alternative as a fix, and the name that the project can take for each.

    `name` is that of the environment which was asked for. After a warning, it exists.
    """
    named, names = [], []
    for each in found.all:
        new = name if name and keeps_name else default_name(each.minor)
        new += f"-{each.kind}" if name and new != name and new in project.requests else ""
        words: tuple[str, ...] = () if new == default_name(each.minor) else ("--name", new)
        if new == name and name in project.requests:
            words += ("--force",)
        edit = edit_of(each.fix) or Edit()
        edit = edit._replace(retry=edit.retry._replace(add=words))
        named.append(replace(each, fix=with_edit(each.fix, edit)))
        names.append(new)
    replaces = [problem.severity != "error" and new == name for new in names]
    reporter.record("ways", [_data(*pair, reporter) for pair in zip(named, replaces, strict=True)])
    return problem._replace(fixes=tuple(e.fix for e in named) or problem.fixes), names


def ask(offer: Problem, names: list[str], reporter: Reporter) -> tuple[Edit, str] | None:
    """The edit and the name that the user takes instead; None to go on with what was asked."""
    answer = reporter.choose_fix(offer)
    if answer is True:
        return None
    if answer is False:
        raise ProvisionError("cancelled", "Nothing was created.")
    if isinstance(answer.action, InWsl):
        raise MovingToWsl(answer.action)
    if not isinstance(answer.action, Edit):
        raise ProvisionError("cancelled", "Nothing was created.", answer)
    return answer.action, names[offer.fixes.index(answer)]


def _data(choice: Alternative, replaces: bool, reporter: Reporter) -> dict[str, object]:
    what, cost, tested = choice.description
    edit = edit_of(choice.fix) or Edit()
    add, without = edit.retry
    for_real = Retry((*add, "--force") if replaces else add, (*without, "--dry-run", "--json"))
    fix = with_edit(choice.fix, edit._replace(retry=for_real))
    return {
        "kind": choice.kind,
        "release": choice.minor,
        "inside_wsl": choice.in_wsl,
        "what": what,
        "cost": cost or "none",
        "proof": tested,
        "command": reporter.command(fix.action, is_done=False),
    }
