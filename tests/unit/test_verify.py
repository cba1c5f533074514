"""`python -m tools.verify`: its data, its page, and that a row never mixes two products."""

import os
import re
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.support.cli import REPOSITORY, run
from tests.support.repositories import commit, write_files
from tools import public_files
from tools.projects.repositories import CloneError, repositories
from tools.projects.verdicts import Verdict
from tools.verify import __main__ as command
from tools.verify import page, runners, verification
from tools.verify.product import committed_product
from tools.verify.results import Results, Run
from tools.verify.sets import counted_sets
from tools.verify.verification import PAGE, RESULTS, ProductChanged, Verification

SETS = counted_sets()
DAY = "2024-01-01"


def test_the_page_is_what_the_results_give():
    """If not, run `python -m tools.verify --page`."""
    results = Results.read(REPOSITORY / RESULTS)
    written = page.START + page.sections(SETS.values(), results) + page.END

    assert written in (REPOSITORY / PAGE).read_text("utf-8")
    assert {*results.complete, *results.unfinished} <= set(SETS)


@pytest.mark.parametrize("counted", SETS.values(), ids=SETS)
def test_a_sets_inputs_exist(counted):
    assert counted.runner in runners.RUNNERS
    assert {*counted.method.successes, *counted.method.always_shown} <= set(Verdict)
    for file in re.findall(r"`((?:tests|tools)/.+?)`", counted.description + counted.method.text):
        assert (REPOSITORY / file).exists()

    for listed in counted.inputs:
        if counted.runner in ("repositories", "cards", "clones"):
            found = repositories([listed])
            assert found and all(each.commit and (each.program or each.command) for each in found)
        elif counted.runner in ("models", "conversions", "notebooks"):
            files = public_files.public_files(listed)
            assert files and all(each.repository.commit for each in files)
        else:
            file, _, test = listed.partition("::")
            text = (REPOSITORY / file).read_text("utf-8")
            assert not test or f"def {test.partition('[')[0]}(" in text


def test_every_file_of_programs_is_counted():
    files = (REPOSITORY / "tests/data").glob("*.toml")
    of_programs = {file.name for file in files if "\nstart = " in file.read_text("utf-8")}
    counted = {each.inputs[0] for each in SETS.values() if each.runner == "programs"}
    assert counted == {f"tests/data/{name}" for name in of_programs}


def test_every_verdict_has_a_label():
    assert set(page.LABELS) == set(Verdict)


def test_a_row_tells_what_create_did_from_what_fix_added():
    cost = {"seconds": 80, "megabytes": 900, "seconds-beyond": 40}
    verdicts = {"a": "unchanged", "b": "unchanged", "c": "cured", "d/e": "false-own-error"}
    cases = {name: {"verdict": verdict, **cost} for name, verdict in verdicts.items()}

    assert page.summary(SETS["batch-1"].method, cases) == (
        "3 of 4 run. Ran with no change: 2. Cured by `fix`: 1. False `own-error`: 1 (`d/e`). "
        "False `runs`: 0. Those that ran took a median of 80 s and 900 MB, "
        "with 40 s outside the program's own runs."
    )
    assert page.summary(SETS["reports"].method, cases).startswith("`fix` is right about 1 of 4.")


class Checkout:
    """A repository with a product, and one set whose cases end as `endings` says."""

    def __init__(self, folder):
        self.root, self.work = folder / "repository", folder / "work"
        self.counted = replace(SETS["reports"], name="small")
        self.endings = {"a": {"verdict": "cured"}, "b": {"verdict": "stuck"}}
        self.ran = []
        write_files(self.root, {PAGE: f"Above\n{page.START}{page.END}Below\n", RESULTS: ""})
        Results({"small": Run("0ld0000", figure="1 of 9.")}).write(self.root / RESULTS)
        commit(self.root, {"provisioner/a.py": "", "envs/a.toml": ""}, DAY)

    def cases(self, inputs):
        return {name: lambda name=name: self.end(name) for name in self.endings}

    def end(self, name):
        self.ran.append(name)
        ending = self.endings[name]
        if isinstance(ending, BaseException):
            raise ending
        return ending() if callable(ending) else ending

    def verify(self, **options):
        self.ran = []
        product = committed_product(self.root)
        one = Verification(self.root, product, {"small": self.counted}, self.work, **options)
        return one.run_set(self.counted)

    @property
    def row(self):
        return re.search(r"^\| `small`.*", (self.root / PAGE).read_text(), re.M)[0]


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    made = Checkout(tmp_path)
    monkeypatch.setitem(runners.RUNNERS, "programs", made.cases)
    monkeypatch.setattr(command, "REPOSITORY", made.root)
    return made


def test_it_goes_on_after_an_interruption_and_a_commit_of_docs(checkout):
    first_commit = committed_product(checkout.root).commit
    checkout.endings["b"] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        checkout.verify()
    assert checkout.row.endswith("| 1 of 9. | 0ld0000, **older** |")

    commit(checkout.root, {"README.md": "new"}, DAY)
    checkout.endings["b"] = {"verdict": "stuck"}
    assert checkout.verify() and checkout.ran == ["b"]
    assert checkout.row.endswith(f"Called `stuck`: 1 (`b`). | {first_commit} |")
    assert checkout.verify() and checkout.ran == []
    assert re.fullmatch(r"Above\n.*\nBelow\n", (checkout.root / PAGE).read_text(), re.S)


@pytest.mark.parametrize("file", ["provisioner/a.py", "envs/a.toml"])
def test_a_row_never_mixes_two_products(checkout, file):
    checkout.verify()
    commit(checkout.root, {file: "second"}, DAY)
    checkout.endings["b"] = {"verdict": "cured"}
    checkout.verify(pattern="b")
    assert "about 1 of 2" in checkout.row and "**older**" in checkout.row

    commit(checkout.root, {file: "third"}, DAY)
    checkout.verify()
    assert checkout.ran == ["a", "b"]
    assert "about 2 of 2" in checkout.row and "**older**" not in checkout.row


def test_a_case_during_which_the_product_changed_is_dropped(checkout):
    def edit():
        write_files(checkout.root, {"provisioner/a.py": "edited"})
        return {"verdict": "cured"}

    checkout.endings["a"] = edit
    with pytest.raises(ProductChanged):
        checkout.verify()
    assert Results.read(checkout.root / RESULTS).unfinished == {}


def test_uncommitted_changes_to_the_product_are_refused(checkout, capsys):
    write_files(checkout.root, {"provisioner/new.py": ""})
    assert command.main(["reports"]) == 1
    assert "provisioner/new.py" in capsys.readouterr().err and checkout.ran == []


def test_the_row_follows_the_sets_cases_and_again_repeats_them(checkout):
    checkout.verify()
    checkout.endings = {"b": {"verdict": "cured"}, "c": {"verdict": "cured"}}
    checkout.verify()
    assert checkout.ran == ["c"] and "about 1 of 2" in checkout.row

    checkout.verify(again=True, pattern="b")
    assert checkout.ran == ["b"] and "about 2 of 2" in checkout.row
    assert not checkout.verify(pattern="no-such-case")


@pytest.mark.parametrize(
    "ending", [KeyError("prefix"), {"verdict": "not-started", "error": {"code": "network"}}]
)
def test_a_fault_of_the_machine_or_the_tool_is_left_for_the_next_run(checkout, ending):
    checkout.endings["a"] = ending
    assert not checkout.verify() and checkout.ran == ["a", "b"]
    assert not checkout.verify() and checkout.ran == ["a"]
    assert "1 of 9." in checkout.row
    assert checkout.verify(counts_faults=True) == isinstance(ending, dict)


def test_logs_stay_out_of_the_results(checkout):
    checkout.endings["a"] = {"verdict": "cured", "seconds": 3, "log": "/home/me/secret"}
    checkout.verify()
    cases = Results.read(checkout.root / RESULTS).complete["small"].cases

    assert cases["a"] == {"verdict": "cured", "seconds": 3}
    assert "secret" in (checkout.work / "logs/small/a.json").read_text()


def test_a_sets_variables_hold_only_while_it_runs(checkout):
    checkout.counted = replace(checkout.counted, variables={"FOR_THIS_SET": "cured"})
    checkout.endings["b"] = lambda: {"verdict": os.environ["FOR_THIS_SET"]}
    assert checkout.verify() and "FOR_THIS_SET" not in os.environ


def test_strangers_programs_need_root_and_folders_that_they_can_enter(
    checkout, monkeypatch, capsys
):
    monkeypatch.setattr(verification.os, "geteuid", lambda: 1000)
    checkout.counted = replace(checkout.counted, runner="clones")
    assert not checkout.verify() and "needs Linux and root" in capsys.readouterr().out

    monkeypatch.setattr(verification.os, "geteuid", lambda: 0)
    checkout.root.chmod(0o700)
    assert not checkout.verify() and f"can't enter {checkout.root}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "expected"), [([], list(SETS)), (["kills", "gists", "kills"], ["kills", "gists"])]
)
def test_the_named_sets_are_run_or_else_all(checkout, monkeypatch, words, expected):
    ran = []
    monkeypatch.setattr(command, "work_folder", lambda: checkout.work)
    monkeypatch.setattr(command, "_run", lambda _, chosen: ran.extend(chosen))
    command.main(words)
    assert [counted.name for counted in ran] == expected


def test_an_unknown_set_is_refused(checkout, capsys):
    with pytest.raises(SystemExit):
        command.main(["reports", "typo"])
    assert "There is no set typo." in capsys.readouterr().err and checkout.ran == []


@pytest.fixture
def public_cases(tmp_path, monkeypatch):
    """A function that lists a set's cases, for two clones that have moved on since their record.

    In place of a result, a case returns the text of the file that it was given.
    """
    files = {"a/old": ["model.h5", "graph.pb"], "b/new": ["model.h5"]}
    listing = ""
    for name, paths in files.items():
        clone = tmp_path / name.replace("/", "+")
        commit(clone, {path: f"{path} of {name}" for path in paths}, DAY)
        recorded = run(["git", "rev-parse", "HEAD"], cwd=clone).stdout.strip()
        commit(clone, dict.fromkeys(paths, "later"), DAY)
        listing += f'[files."{name}"]\ncommit = "{recorded}"\npaths = {paths}\n'
    write_files(tmp_path, {"list.toml": listing})
    monkeypatch.setattr(public_files, "_LIST", tmp_path / "list.toml")

    comparison = SimpleNamespace(judge=lambda notebook: notebook.read_text())
    monkeypatch.setattr(runners.notebooks, "temporary_comparison", lambda: nullcontext(comparison))
    monkeypatch.setattr(runners, "try_model", lambda model: model.read_text())
    monkeypatch.setattr(runners, "try_conversion", lambda model, to: f"{model.read_text()}, {to}")
    with ExitStack() as cleanup:
        inputs = runners.Inputs(["files"], tmp_path, cleanup)
        yield lambda set_name: runners.RUNNERS[SETS[set_name].runner](inputs)


@pytest.mark.parametrize("set_name", ["public-models", "public-notebooks"])
def test_each_public_file_is_tried_as_it_was_recorded(public_cases, set_name):
    assert {name: case() for name, case in public_cases(set_name).items()} == {
        "a/old/model.h5": "model.h5 of a/old",
        "a/old/graph.pb": "graph.pb of a/old",
        "b/new/model.h5": "model.h5 of b/new",
    }


def test_a_public_model_is_converted_to_each_format_that_it_can_have(public_cases):
    cases = public_cases("public-conversions")

    assert len(cases) == 8 and "a/old/graph.pb to keras" not in cases
    assert cases["b/new/model.h5 to keras"]() == "model.h5 of b/new, keras"
    assert cases["a/old/graph.pb to onnx"]() == "graph.pb of a/old, onnx"


def test_a_public_file_that_its_commit_lacks_is_not_a_miss(public_cases, tmp_path):
    listing = tmp_path / "list.toml"
    listing.write_text(listing.read_text().replace("graph.pb", "gone.pb"))
    cases = public_cases("public-models")

    with pytest.raises(CloneError, match=r"has no gone\.pb"):
        cases["a/old/gone.pb"]()
    assert cases["a/old/model.h5"]() == "model.h5 of a/old"


def test_a_skipped_test_has_not_passed(tmp_path):
    file = tmp_path / "test_it.py"
    file.write_text("import pytest\ndef test_a(): assert 0\ndef test_b(): pytest.skip()\n")

    assert runners.try_test(f"{file}::test_a")["verdict"] == "fails"
    with pytest.raises(runners.NotMeasured):
        runners.try_test(f"{file}::test_b")
