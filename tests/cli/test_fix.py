"""What `fix` cures, with small real packages whose names and habits change between versions."""

import json

import pytest

from tests.support.cli import COMMAND, run
from tests.support.fixing import LEARNS, FixProject
from tests.support.packages import build_wheel
from tests.support.repositories import write_files


@pytest.fixture
def project(fixing):
    return fixing


def test_faults_are_cured_in_turn_and_only_the_bound_that_is_needed_stays(project):
    project.create("plots")
    code = "import plots\nplots.draw([], colour=1)\nplots.style('paper')\nplots.Figure().size()\n"
    assert project.cures(code) == ["plots<4"]
    manifest = (project / "provision.toml").read_text()
    assert "\"plots<4\",  # fix: AttributeError: 'Figure' has no attribute 'size'" in manifest
    project.provision("delete")
    project.provision("sync", "--locked")
    project.provision("run", "python", "main.py")


def test_a_pin_that_one_cure_narrowed_takes_a_yes_before_the_next_moves_it(project):
    project.create("plots>=4")
    answer = project.fix("import plots\nplots.draw([], colour=1)\nplots.old()\n")
    assert [each["change"] for each in answer["changes"]] == ["plots>=4,<6"]
    assert "Move your pin plots>=4 to 3.0.1?" in answer["findings"][0]["message"]


def test_a_newer_version_is_bounded_where_the_name_ends_again(project):
    project.create("plots<3")
    refused = project.fix("import plots\nplots.new()\n")
    assert (refused["outcome"], refused["changes"]) == ("needs-you", [])
    assert refused["findings"][0]["fixes"][0]["command"][-3:] == ["--yes", "python", "main.py"]
    assert project.cures("import plots\nplots.new()\n", "--yes") == ["plots>=7,<9"]


def test_a_dependency_moves_for_a_pin_and_a_child_process_counts(project):
    project.create("charts==1.0")
    (project / "worker.py").write_text("import charts\n")
    code = "import subprocess, sys\nsubprocess.run([sys.executable, 'worker.py'], check=True)\n"
    assert project.cures(code) == ["plots<4"]


def test_modules_that_are_optional_or_imported_by_name_are_added(project):
    project.create("frames")
    code = "import frames, importlib\nimportlib.import_module('ya' + 'ml')\nframes.table()\n"
    assert project.cures(code) == ["pyyaml", "prints-tables"]


def test_the_error_is_cured_that_a_failing_cleanup_hides(project):
    project.create()
    code = "try:\n    import yaml\n    file = open('log', 'w')\nfinally:\n    file.close()\n"
    assert project.cures(code) == ["pyyaml"]


def test_an_unknown_package_takes_a_yes(project):
    project.create()
    assert project.fix("import stranger\nstranger.greet()\n")["outcome"] == "needs-you"
    assert project.cures("import stranger\nstranger.greet()\n", "--yes") == ["stranger"]


@pytest.mark.slow
def test_a_crash_and_a_version_without_a_wheel(project):
    project.create("fragile", "aged")
    assert project.cures("import fragile\nfrom aged import gone\n") == ["fragile<2", "aged<2"]


@pytest.mark.slow
def test_python_moves_for_a_version_that_needs_it(project):
    project.create("legacy")
    assert project.cures("from legacy import gone\n") == ["Python 3.7, legacy<2"]


@pytest.mark.slow
def test_python_moves_for_a_name_of_its_own(project):
    project.create()
    assert project.cures("import time\ntime.clock()\n") == ["Python 3.7"]


@pytest.mark.slow
def test_a_bare_clone_whose_old_pin_no_longer_builds(project):
    (project / "provision.toml").write_text(
        'version = 1\n[environments.env]\ntensorflow = "2.4"\nsource = "none"\n'
        'requirements = ["rotten==1.0"]\n'
    )
    assert project.fix("import rotten\n")["outcome"] == "needs-you"
    assert project.cures("import rotten\n", "--yes") == ["rotten>1.0"]


def test_with_no_project_it_creates_one(project):
    (project / "requirements.txt").write_text("tensorflow-cpu==2.4.4\nplots\n")
    assert project.cures("import plots\nplots.old()\n") == ["plots<4"]
    assert (project / "requirements.txt").read_text() == "tensorflow-cpu==2.4.4\nplots\n"


@pytest.mark.slow
def test_someones_environment_is_taken_over_and_the_hint_goes_on_from_there(project, tmp_path):
    theirs = FixProject(tmp_path / "theirs", project.env)
    theirs.create("plots")
    code = "import yaml, plots\nplots.old()\n"
    stopped = project.fix(code, "--from", str(theirs.prefix()))
    assert [each["change"] for each in stopped["changes"]] == ["pyyaml"]
    again = run(
        [*COMMAND, *stopped["findings"][0]["fixes"][0]["command"][1:]],
        cwd=project.path,
        env=project.env,
    )
    assert json.loads(again.stdout)["changes"][0]["change"] == "plots<4", again.stderr
    assert theirs.evaluate("import plots; print(hasattr(plots, 'old'))") == "False"


@pytest.mark.slow
def test_a_call_that_gives_another_number_of_values(project):
    project.create("plots")
    assert project.cures("import plots\nleft, right = plots.size()\n") == ["plots<9"]


@pytest.mark.slow
def test_the_projects_own_package_is_built_after_a_yes(project):
    project.create()
    (project / "src" / "mine").mkdir(parents=True)
    (project / "src" / "mine" / "__init__.py").touch()
    setup = "setup(name='mine', version='1', packages=['mine'], package_dir={'': 'src'})"
    (project / "setup.py").write_text(f"from setuptools import setup\n{setup}\n")
    assert project.cures("import mine\n", "--yes") == ["-e ."]


@pytest.mark.parametrize("name", ["mine", "yaml"])  # the index has a package that holds yaml
def test_without_a_yes_the_projects_own_package_is_only_made_importable(project, name):
    project.create()
    write_files(project.path, {f"src/{name}/__init__.py": "", "setup.py": "open('ran', 'w')"})
    assert project.cures(f"import {name}\n") == [f"importable folder ./src/{name}"]
    assert not (project / "ran").exists()


def test_a_package_of_another_program_in_the_project_is_not_taken(project):
    project.create()
    write_files(project.path, {"lesson1/mine/__init__.py": ""})
    assert project.fix("import mine\n", "--yes")["changes"] == []


@pytest.mark.slow
def test_a_damaged_package_is_installed_again(project):
    project.create("parts")
    (module,) = project.prefix().glob("lib/python3.8/site-packages/parts/inner.py")
    module.unlink()  # it is a link into the cache
    module.write_text("raise ImportError('cut short')\n")
    assert project.cures("import parts.inner\n") == ["parts installed again"]


def test_only_the_errors_type_and_the_missing_name_are_stored(project):
    project.create()
    code = "try:\n    import yaml\nexcept ImportError as error:\n"
    code += "    raise RuntimeError('unzip -P hunter2 failed') from error\n"
    project.cures(code)
    project.cures("import stranger  # hunter2\n", "--yes")
    stored = (project / "provision.toml").read_text()

    assert '"pyyaml",  # fix: RuntimeError\n' in stored
    assert "# fix: ModuleNotFoundError: No module named 'stranger'\n" in stored
    assert "hunter2" not in stored + project.provision("why", "pyyaml").stdout


def test_a_compatibility_mode_needs_a_yes(project, registry, tmp_path):
    local = registry.copy(tmp_path / "registry")
    v1 = "def set_random_seed(seed): pass\ndef disable_v2_behavior(): pass\n"
    files = {"tensorflow/__init__.py": "", "tensorflow/compat/__init__.py": ""}
    build_wheel(local.index, "tensorflow-cpu", "2.4.4", files | {"tensorflow/compat/v1.py": v1})
    build_wheel(local.index, "tf-slim", "1.1.0", {"tf_slim/__init__.py": ""})
    local.reindex()
    project.env |= local.variables()
    project.create()
    before = project.files
    answer = project.fix("import tensorflow as tf\ntf.set_random_seed(1)\n")

    assert (answer["outcome"], project.files) == ("needs-you", before)
    assert "Set --compat v1? That holds for every program" in json.dumps(answer["findings"])


def test_an_error_that_no_rule_knows_is_cured_and_all_that_moved_is_told(project):
    project.create("tables")
    answer = project.fix("import tables\ntables.mean([1, 'a'])\n")

    assert answer["moved"] == [{"package": "tables", "from": "5.0", "to": "2.0"}]
    kept = [(each["change"], each["verdict"]) for each in answer["tries"] if each["kept"]]
    assert kept == [("tables<3", "passes")]
    assert "tables went back from 5.0 to 2.0." in project.last.stderr


def test_a_package_that_nothing_names_is_found_by_date_and_the_others_stay(project):
    project.create("report", "plots")
    assert project.cures("import plots, report\nassert len(report.rows) < 3\n") == ["engine<3"]
    assert "as-of" not in (project / "provision.toml").read_text()


def test_the_searches_alone_cure_a_missing_name(project):
    project.create("plots")
    project.env |= {"PROVISION_FIX_SHORTCUTS": "0"}
    assert project.cures("import plots\nplots.old()\n") == ["plots<4"]


def test_a_cure_that_uncovers_another_error_in_its_statement_stays(project):
    project.create("plots", "tables")
    assert project.cures("import plots, tables\nplots.old() or tables.mean('a')\n") == [
        "plots<4",
        "tables<3",
    ]


def test_an_argument_that_is_ignored_now_is_a_failure(project):
    project.create("tables")
    assert project.cures("import tables\ntables.fit(lr=3)\n") == ["tables<4"]


def test_an_error_that_was_caught_and_printed_is_cured_if_it_can_be(project):
    project.create("plots")
    code = "import plots\ntry:\n    plots.old()\nexcept Exception as error:\n    print(error)\n"
    assert project.cures(code) == ["plots<4"]


def test_a_cure_stays_whose_error_comes_long_after_one_that_was_caught(project):
    project.create("plots")
    code = "import plots, time\ntry:\n    plots.old()\nexcept Exception as e:\n    print(e)\n"
    assert project.cures(f"{code}time.sleep(3.5)\nimport yaml\n") == ["pyyaml", "plots<4"]


def test_tests_are_cured_one_by_one(project):
    project.create("pytest", "plots", "tables")
    code = (
        "import plots, tables, pytest\ndef test_a(): plots.old()\ndef test_b(): tables.mean('a')\n"
    )
    code += "@pytest.mark.xfail\ndef test_c(): 1 / 0\n"
    assert project.cures(code, command=("pytest", "main.py")) == ["plots<4", "tables<3"]
    assert "# fix: AttributeError: module 'plots' has" in (project / "provision.toml").read_text()


def test_a_program_comes_from_conda(project):
    project.create()
    project.env |= {"PATH": "/nowhere"}
    assert project.cures("import subprocess\nsubprocess.run(['ffmpeg'])\n") == ["ffmpeg from conda"]


def test_a_package_that_only_developers_are_told_to_install_takes_a_yes(project):
    project.create("tool")
    assert project.fix("import tool, stranger\n")["outcome"] == "needs-you"


def test_another_release_is_proven_first_and_then_takes_a_yes(project):
    project.create()
    before, answer = project.files, project.fix(LEARNS)

    assert (answer["outcome"], project.files) == ("needs-you", before)
    assert "Move from TensorFlow 2.4 to 2.10?" in answer["findings"][0]["message"]
    assert project.cures(LEARNS, "--yes") == ["TensorFlow 2.10"]
    assert "TensorFlow went forward from 2.4.4 to 2.10.1." in project.last.stderr
