"""From a bare clone to a first run: the right folder, no needless CUDA, and no needless stop."""

import json
import tomllib
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest

from tests.support.cli import COMMAND, run
from tests.support.fixing import LEARNS, FixProject
from tests.support.repositories import commit, write_files
from tests.support.server import Server

IMPORTS = "import tensorflow\n"
LISTED = {"requirements.txt": "tensorflow==2.4.4\n"}


def request_of(project):
    (table,) = tomllib.loads((project / "provision.toml").read_text())["environments"].values()
    return table


def test_the_root_is_found_from_a_subfolder(fixing):
    commit(fixing.path, {"requirements.txt": "tensorflow==2.4.4\nleaf==1.0"}, "2024-01-01")
    examples = FixProject(fixing / "examples", fixing.env)

    assert examples.cures("import leaf\nopen('main.py')\n") == []
    assert request_of(fixing)["requirements"] == ["leaf==1.0"]
    assert not (examples / "provision.toml").exists()


def test_with_no_card_no_cuda_is_fetched_and_a_gpu_that_turns_up_is_told_of(
    fixing, tmp_path, driver
):
    fixing.env = fixing.env | {"PROVISION_CACHE_DIR": tmp_path / "cache"}
    write_files(fixing.path, LISTED)
    assert fixing.cures(IMPORTS) == []
    assert "cudnn" in (fixing / "tf-2.4.conda-lock.yml").read_text()
    assert not [*tmp_path.rglob("libcudnn.so*")]
    assert fixing.provision("run", "python", "main.py").stderr == ""

    on_a_node = {"LD_LIBRARY_PATH": driver}
    said = fixing.provision("run", "python", "main.py", env=on_a_node).stderr
    assert "Stand-in GPU may stay idle" in said
    fixing.provision(*said.partition("run: provision")[2].split(), env=on_a_node)
    assert fixing.provision("run", "python", "main.py", env=on_a_node).stderr == ""


def test_a_release_whose_gpu_build_needs_a_card_comes_as_its_cpu_build(fixing):
    write_files(fixing.path, {"requirements.txt": "tensorflow-gpu==1.13.2\n"})
    assert fixing.cures(IMPORTS) == []
    assert (request_of(fixing)["source"], fixing.last.stderr.count("Trial")) == ("none", 0)


def test_it_takes_the_options_of_create_and_then_changes_what_they_made(fixing):
    write_files(fixing.path, {"requirements.txt": "tensorflow\nbranch\nplots\n"})
    options = ("--tf", "2.4", "--python", "3.7", "--source", "none", "--without", "plots")
    assert fixing.cures("import branch, tables", *options, "--with", "tables") == []
    assert fixing.cures("import leaf; assert leaf.__version__ == '1.0'", "--override=leaf<2") == []

    request = request_of(fixing)
    assert (request["python"], request["source"]) == ("3.7", "none")
    assert request["requirements"] == ["branch", "tables"]


def test_a_hint_after_a_renaming_cure_lacks_the_old_name(fixing):
    write_files(fixing.path, {"requirements.txt": "tensorflow<2.5\nplots==4.0.1\n"})
    answer = fixing.fix(f"{LEARNS}import plots\nplots.old()\n", "-n", "tf-2.4")

    assert (answer["name"], answer["outcome"]) == ("tf-2.10", "needs-you")
    command = answer["findings"][0]["fixes"][0]["command"]
    assert command == ["provision", "fix", "--json", "--yes", "python", "main.py"]


def test_a_typed_change_is_not_reported_as_none(fixing):
    fixing.create()
    assert fixing.cures("", "--with", "leaf") == []
    assert "It runs. From now on" in fixing.last.stderr

    assert fixing.cures("", "--with", "leaf") == []
    assert "Nothing had to change" in fixing.last.stderr


def test_the_first_fix_of_a_refusal_takes_a_yes(fixing):
    write_files(fixing.path, LISTED)
    (finding,) = fixing.fix(IMPORTS, "--python", "3.11")["findings"]
    assert "has no wheel for Python 3.11" in finding["message"]
    assert not (fixing / "provision.toml").exists()

    allowed = run([*COMMAND, *finding["fixes"][0]["command"][1:]], cwd=fixing.path, env=fixing.env)
    assert [each["change"] for each in json.loads(allowed.stdout)["changes"]] == ["Python 3.8"]


def test_pytest_comes_with_what_the_project_lists_for_tests_and_the_plugins_it_turns_on(fixing):
    lists = {"requirements-test.txt": "leaf==1.0\nflake8\n", "requirements-dev.txt": "plots\n"}
    write_files(fixing.path, LISTED | lists | {"pytest.ini": "[pytest]\naddopts = --timeout=60\n"})
    changes = fixing.cures("import leaf\ndef test_it(): pass\n", command=("pytest", "main.py"))
    assert changes == ["pytest, leaf==1.0", "pytest-timeout"]


@pytest.mark.slow
@pytest.mark.parametrize("also_listed", ["", "tf_scores"])
def test_an_address_in_the_readme_is_installed_after_a_yes(fixing, tmp_path, also_listed):
    script = "from setuptools import setup\nsetup(name='tf_scores', py_modules=['tf_scores'])"
    commit(tmp_path / "hub/tf_scores.git", {"setup.py": script, "tf_scores.py": ""}, "2024-01-01")
    fixing.env = fixing.env | {
        "GIT_CONFIG_COUNT": 1,
        "GIT_CONFIG_KEY_0": f"url.{(tmp_path / 'hub').as_uri()}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://git.example.test/",
    }
    address = "git+https://git.example.test/tf_scores.git"
    listed = {"requirements.txt": f"tensorflow==2.4.4\n{also_listed}"}
    write_files(fixing.path, listed | {"README.md": f"```\npip install {address}\n```\n"})

    answer = fixing.fix("import tf_scores\n")
    assert answer["outcome"] == "needs-you"
    assert also_listed or "README.md" in answer["findings"][0]["message"]
    assert fixing.cures("import tf_scores\n", "--yes")[-1] == address


def test_an_address_that_cant_be_fetched_is_not_looked_up_in_the_index(fixing, tmp_path):
    address = f"git+{(tmp_path / 'tf_scores.git').as_uri()}"
    readme = f"```\npip install {address}\n```\n"
    write_files(fixing.path, {"requirements.txt": "tensorflow==2.4.4", "README.md": readme})

    with Server(Path(url2pathname(urlsplit(fixing.env["PIP_INDEX_URL"]).path))) as index:
        fixing.env = fixing.env | {"PIP_INDEX_URL": index.url}
        answer = fixing.fix("import tf_scores\n", "--yes")

    assert [each["change"] for each in answer["tries"]] == [address]
    assert [path for path in index.not_found if "scores" in path] == []


def test_a_range_with_two_dots_is_no_pinned_patch(fixing):
    write_files(fixing.path, {"requirements.txt": "tensorflow>=2.4,<2.5\n"})
    assert fixing.fix(LEARNS)["outcome"] == "runs"
