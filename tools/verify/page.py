"""The part of docs/verification.md that is written from sets.toml and results.json."""

import itertools
import statistics
from collections.abc import Iterable
from pathlib import Path

from provisioner.system.files import write_atomic
from tools.projects.command import Result
from tools.projects.verdicts import Verdict
from tools.verify.results import Results, Run
from tools.verify.sets import CountedSet, Method

START = "<!-- verify -->\n"
END = "<!-- /verify -->\n"
_TABLE_HEAD = ["| Set | Tuned on | Result | Commit |", "|---|---|---|---|"]
_MOST_CASES_NAMED = 10

# A row gives its counts in this order.
LABELS = {
    Verdict.PASSES: "Worked",
    Verdict.REFUSED: "Refused with its error",
    Verdict.FALSE_READY: "False `Ready`",
    Verdict.FAILS: "Failed",
    Verdict.UNCHANGED: "Ran with no change",
    Verdict.CURED: "Cured by `fix`",
    Verdict.OTHER_ERROR: "Stopped at another error",
    Verdict.OWN_ERROR: "Rightly called `own-error`",
    Verdict.FALSE_OWN_ERROR: "False `own-error`",
    Verdict.UNCHECKED_OWN_ERROR: "Called `own-error`, which nothing checks",
    Verdict.FALSE_RUNS: "False `runs`",
    Verdict.WRONG_CHANGE: "Changed what had to stay",
    Verdict.STUCK: "Called `stuck`",
    Verdict.NEEDS_YOU: "Called `needs-you`",
    Verdict.ERROR: "Ended with an error of `provision`",
    Verdict.NOT_STARTED: "Couldn't be started",
}


def write_page(page: Path, sets: Iterable[CountedSet], results: Results) -> None:
    """Replace what stands between the page's two markers."""
    before, rest = page.read_text("utf-8").split(START)
    _, after = rest.split(END)
    write_atomic(page, before + START + sections(sets, results) + END + after)


def sections(sets: Iterable[CountedSet], results: Results) -> str:
    """Return the Markdown that says which rows are current, and a section for each method."""
    sets = list(sets)
    lines = [_which_are_current(sets, results)]
    for method, its_sets in itertools.groupby(sets, key=lambda each: each.method):
        lines += ["", f"### {method.heading}", "", method.text.strip(), "", *_TABLE_HEAD]
        lines += [_row(each, results) for each in its_sets]
    return "\n".join(lines) + "\n\n"


def _which_are_current(sets: list[CountedSet], results: Results) -> str:
    """Return the sentences that say how many rows are of the present product."""
    runs = [results.complete.get(each.name) for each in sets]
    current = [run for run in runs if run and _is_current(run, results)]
    if not current:
        return (
            "**No row below is of the present product.** "
            "Each gives the set's last result, with the commit that recorded it."
        )

    present = f"of the present product, which is that of commit {current[0].commit}."
    if len(current) == len(sets):
        return f"Every row below is {present}"
    return (
        f"Of the {len(sets)} rows below, {len(current)} are {present} "
        "**Those marked as older are not.**"
    )


def _is_current(run: Run, results: Results) -> bool:
    """Whether `run` is of the product that was checked out when the page was last written."""
    return bool(run.product) and run.product == results.present


def _row(counted: CountedSet, results: Results) -> str:
    """Return the table's line for a set, with its last complete run."""
    run = results.complete.get(counted.name)
    if run:
        result = run.figure or summary(counted.method, run.cases)
        commit = run.commit if _is_current(run, results) else f"{run.commit}, **older**"
        if run.note:
            commit += f"; {run.note}"
    else:
        result = "No result is recorded."
        commit = ""

    tuned = "yes" if counted.tuned else "no"
    return f"| `{counted.name}`: {counted.description} | {tuned} | {result} | {commit} |"


def summary(method: Method, cases: dict[str, Result]) -> str:
    """Return the sentences that count a run's `cases` by their verdicts, and name the misses."""
    successes = [each for each in cases.values() if each["verdict"] in method.successes]
    sentences = [method.headline.format(count=len(successes), total=len(cases))]

    for verdict, label in LABELS.items():
        names = sorted(name for name, each in cases.items() if each["verdict"] == verdict)
        is_all_of_the_headline = method.successes == [verdict]
        if is_all_of_the_headline or not (names or verdict in method.always_shown):
            continue
        is_worth_naming = verdict not in method.successes or verdict is Verdict.REFUSED
        if is_worth_naming and 0 < len(names) <= _MOST_CASES_NAMED:
            listed = ", ".join(f"`{name}`" for name in names)
            sentences.append(f"{label}: {len(names)} ({listed}).")
        else:
            sentences.append(f"{label}: {len(names)}.")

    if method.shows_cost and successes:
        sentences.append(_median_cost(successes))
    return " ".join(sentences)


def _median_cost(cases: list[Result]) -> str:
    """Return a sentence with the median time and download that `fix` took for these cases."""
    seconds, megabytes, beyond = (
        statistics.median(each[key] for each in cases)
        for key in ("seconds", "megabytes", "seconds-beyond")
    )
    return (
        f"Those that ran took a median of {seconds:.0f} s and {megabytes:.0f} MB, "
        f"with {beyond:.0f} s outside the program's own runs."
    )
