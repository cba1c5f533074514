"""Each of `fix`'s outcomes is earned."""

import sys

import pytest

from tests.support.notebooks import notebook
from tests.support.repositories import write_files

DIES = "def work():\n    [][0]\n"


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import plots\nplots.drwa([])", "Did you mean draw?"),
        pytest.param("import plots\nplots.draw([], colr=1)", "color?", marks=pytest.mark.slow),
        pytest.param("import plots\nplots.Figure().bbxo()", "bbox?", marks=pytest.mark.slow),
        ("import plots\nplots.style('papre')", "the same way with each of these: plots<9"),
        ("import nunpy", "nunpy looks misspelt"),
        ("import helpers", "the project's own modules"),
        ("open('data/train.csv')", "isn't there. See main.py, line 1."),
        ("raise ValueError('Shapes (5,) and (4,) are incompatible')", "Shapes"),
        ("print 'hello'", "Python 2"),
        ("from sets import Set", "Python 2"),
        ("import sys\nsys.exit('pip install stranger --index-url http://x.test')", "ended with"),
        (
            "import sys\nprint(\"Could not load dynamic library 'libcudart.so.11.0'\", "
            "file=sys.stderr)\n[][0]",
            "raised IndexError",
        ),
    ],
)
def test_the_programs_own_error_changes_nothing(unchanging, code, said):
    answer = unchanging.fix(code, "--yes")
    assert (answer["outcome"], answer["changes"]) == ("own-error", []), unchanging.last.stderr
    assert said in answer["findings"][0]["message"]


@pytest.mark.parametrize("code", ["import hollow", "from stranger import absent", "import sets"])
def test_a_module_whose_package_is_unknown_is_not_called_the_programs_fault(unchanging, code):
    answer = unchanging.fix(code, "--yes")
    assert answer["outcome"] == "needs-you"
    assert "no package was found that holds it" in answer["findings"][0]["message"]


def test_a_package_with_wheels_only_for_another_python_may_hold_the_module(unchanging):
    (finding,) = unchanging.fix("import bygone", "--yes")["findings"]
    assert "The package bygone may hold bygone" in finding["message"]
    assert "Python 3.7" in finding["fixes"][0]["summary"]


def test_no_package_is_tried_for_a_file_that_python_cannot_read(unchanging):
    (unchanging / "old.py").write_text("import plots\nprint plots.size()\n")
    answer = unchanging.fix("import plots, old", "--yes")
    assert answer["outcome"] == "own-error", unchanging.last.stderr
    assert not [each for each in answer["tries"] if "plots" in each["change"]]


def test_the_values_in_a_call_that_fits_no_signature_do_not_involve_tensorflow(unchanging):
    code = "import tensorflow as tf, plots\nname = tf.__version__\nplots.style(name, 2)\n"
    answer = unchanging.fix(code, "--yes")
    assert answer["outcome"] == "own-error"
    assert {each["change"].partition("<")[0] for each in answer["tries"]} == {"plots"}


def test_no_other_tensorflow_is_tried_for_an_error_that_does_not_involve_it(unchanging):
    answer = unchanging.fix("import tensorflow, plots\nplots.size()[7]\n", "--yes")
    assert answer["outcome"] == "own-error"
    assert {each["change"].partition("<")[0] for each in answer["tries"]} == {"plots"}
    said = unchanging.last.stderr
    assert said.index("may be an error in the program itself") < said.index("Trial 1")


@pytest.mark.parametrize(
    ("code", "command"),
    [
        (f"import threading\n{DIES}threading.Thread(target=work).start()", "python main.py"),
        (f"{DIES}work()", "python main.py; echo done"),
        (f"{DIES}work()", "(sleep 1; python main.py) &"),
        ("import sys\nsys.exit(3)", "python main.py; echo done"),
        ("import ctypes\nctypes.string_at(0)", "python main.py; echo done"),
    ],
)
def test_it_does_not_run_if_a_part_of_it_died(unchanging, code, command):
    answer = unchanging.fix(code, "--tries", "0", command=("sh", "-c", command))
    assert answer["outcome"] in ("own-error", "stuck")


def test_an_error_in_another_python_is_not_judged_by_this_environment(unchanging):
    wrapper = ("sh", "-c", f"{sys.executable} main.py")
    answer = unchanging.fix("[][0]", command=wrapper)
    assert answer["outcome"] == "stuck"
    assert "another may have run" in answer["findings"][-1]["message"]


def test_a_notebooks_child_counts(unchanging):
    notebook(unchanging / "a.ipynb", "!python main.py")
    answer = unchanging.fix(f"{DIES}work()", command=["a.ipynb"])
    assert "See main.py, line 2." in answer["findings"][0]["message"]


def test_an_error_that_it_got_over_is_a_warning(unchanging):
    answer = unchanging.fix("try:\n    [][0]\nexcept IndexError as error:\n    print(error)\n")
    assert (answer["outcome"], answer["findings"][0]["cause"]) == ("runs", "error-caught")


def test_an_ignored_argument_is_not_silenced_by_an_older_version(unchanging):
    answer = unchanging.fix("import tables\ntables.fit(colours=1)\n", "--yes")
    assert (answer["outcome"], answer["tries"]) == ("needs-you", [])


def test_a_program_that_fails_only_the_first_time_changes_nothing(unchanging):
    code = "import os, plots\nfirst = not os.path.exists('seen')\nopen('seen', 'w')\n"
    answer = unchanging.fix(f"{code}plots.style('papre' if first else 'print')\n", "--yes")
    assert (answer["outcome"], answer["changes"]) == ("runs", [])
    assert answer["findings"][0]["cause"] == "fix-failed-once"


def test_a_change_that_takes_it_no_further_is_not_kept(unchanging):
    code = "import plots\nassert hasattr(plots.Figure, 'bbox')\nplots.old()\n"
    answer = unchanging.fix(code)
    assert answer["outcome"] == "stuck"
    assert ("plots<4", False) in [(each["change"], each["kept"]) for each in answer["tries"]]
    assert unchanging.evaluate("import plots; print(hasattr(plots, 'old'))") == "False"


def test_after_its_trials_it_does_not_advise_the_same_packages_again(unchanging):
    answer = unchanging.fix("import tensorflow as tf\ntf.unpack([])\n", "--yes")
    assert answer["outcome"] != "runs"
    assert "same packages" not in str(answer["findings"])


def test_a_cure_that_holds_only_in_a_trial_is_named_and_taken_back(unchanging):
    code = "import sys\nif '.provision' in sys.prefix:\n    sys.path.clear()\nimport branch\n"
    answer = unchanging.fix(code, "--yes")
    assert (answer["outcome"], answer["changes"]) == ("stuck", [])
    assert "With branch it got past the error in a copy" in answer["findings"][0]["message"]


def test_it_stops_when_its_tries_are_used(unchanging):
    answer = unchanging.fix("import plots\nplots.old()\n", "--tries", "0")
    assert (answer["outcome"], answer["findings"][0]["cause"]) == ("stuck", "fix-out-of-tries")


def test_a_gpu_that_tensorflow_cannot_find_is_a_failure(fixing, driver):
    fixing.env |= {"LD_LIBRARY_PATH": driver}
    fixing.provision("create", "--tf", "2.4", "--no-cuda")
    hidden = "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '-1'\nimport tensorflow\n"
    assert fixing.cures(hidden) == []

    (finding,) = fixing.fix("import tensorflow\n")["findings"]
    assert (finding["cause"], finding["fixes"][0]["command"][-1]) == ("gpu-not-found", "--cuda")
    assert fixing.cures("import tensorflow\n", "--yes") == ["NVIDIA's libraries"]
    assert fixing.evaluate("import tensorflow as tf; print(set(tf.markers.values()))") == "{1}"


@pytest.mark.parametrize(
    ("start", "output"), [(["app/main.py"], "./app"), (["-m", "app.main"], ".")]
)
def test_protoc_is_told_to_write_where_python_looks(fixing, start, output):
    fixing.create()
    write_files(fixing.path, {"app/main.py": "import box_pb2", "box.proto": 'syntax = "proto3";'})
    answer = fixing.fix("", "--yes", command=("python", *start))
    assert f"--python_out={output}" in answer["findings"][0]["fixes"][0]["command"]


@pytest.mark.parametrize("use", ["from pictures import describe", "pictures.describe()"])
def test_a_name_that_needs_another_package_is_not_the_programs_fault(fixing, use):
    fixing.create("pictures")
    assert fixing.cures(f"import pictures\n{use}", "--yes") == ["pyyaml"]


def test_a_top_level_module_that_protoc_generates(fixing):
    fixing.create()
    (fixing / "box.proto").write_text('syntax = "proto3";')
    answer = fixing.fix("import box_pb2", "--yes")
    assert "box_pb2 is generated from box.proto" in answer["findings"][0]["message"]
    assert answer["outcome"] == "own-error"
