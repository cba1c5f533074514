"""`repair` on the local registry's small packages."""

import os
import shutil
import signal
import sys

import pytest

from tests.support.cli import run
from tests.support.diagnosis import Theirs, faults, replace_file
from tests.support.diagnosis_fixtures import SUITABLE, WHEELS
from tests.support.packages import build_wheel
from tests.support.registry import TENSORFLOW
from tests.support.toolkits import stand_in_channel, stand_in_toolkit

pytestmark = pytest.mark.usefixtures("with_driver")

FOUND = "import tensorflow; print(set(tensorflow.markers.values()))"
NO_REGISTRY = {"PIP_INDEX_URL": "file:///absent", "CONDA_CHANNEL_ALIAS": "file:///absent"}
# The real command, killed as it is about to make its Nth rename in the environment.
KILLED = """
import os, signal, sys
from provisioner.cli.main import main

left, prefix = int(sys.argv.pop(1)), sys.argv[3]

def count(name, arguments):
    global left
    if name == "os.rename" and prefix in str(arguments[0]):
        left -= 1
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count)
main()
"""


def changes(result):
    return {each["package"]: (each["from"], each["to"]) for each in result["changes"]}


def killed(venv, count, *arguments):
    command = [sys.executable, "-c", KILLED, count, "repair", "--python", venv.prefix]
    assert run([*command, *arguments], env=venv.folder.env).returncode == -signal.SIGKILL


def test_one_repair_fixes_it_and_undo_puts_all_back(broken, tmp_path):
    replace_file(broken.site / "sitecustomize.py", "import sys; sys.theirs = True")
    cached = tmp_path / "hard link"
    os.link(broken.site / "numpy/__init__.py", cached)
    before = broken.contents()
    assert broken.evaluate(FOUND) == "{None}"

    plan = broken.repair("--dry-run")
    assert changes(plan)["numpy"] == ("2.0.0", "1.26.4")
    assert changes(plan)["protobuf"] == ("4.25.0", "3.20.3")
    assert changes(plan)["nvidia-cudnn-cu11"] == ("9.1.0.70", "8.9.6.50")
    assert broken.repair(status=1)["error"]["code"] == "not-confirmed"
    assert broken.contents() == before

    assert broken.repair("--yes")["changes"] == plan["changes"]
    assert broken.evaluate(FOUND) == "{1}"
    assert broken.evaluate("import sys; print(sys.theirs)") == "True"
    assert run([broken.prefix / "bin/numpy"]).stdout == "1.26.4\n"
    assert "2.0.0" in cached.read_text()
    assert broken.doctor()["findings"] == []
    assert broken.repair("--yes")["changed"] is False

    broken.repair("--undo", env={**NO_REGISTRY, "PROVISION_CACHE_DIR": tmp_path / "empty"})
    assert broken.contents() == before
    assert broken.evaluate("import numpy; print(numpy.__version__)") == "2.0.0"
    assert broken.repair("--undo", status=1)["error"]["code"] == "nothing-to-undo"


@pytest.mark.parametrize("count", [1, 30])
def test_a_killed_repair_can_be_undone(broken, count):
    before = broken.contents()
    killed(broken, count, "--yes")
    assert broken.contents() != before
    broken.repair("--undo", env=NO_REGISTRY)
    assert broken.contents() == before


def test_the_next_command_settles_a_killed_one(broken):
    before = broken.contents()
    killed(broken, 20, "--yes")
    broken.repair("--yes")
    assert broken.evaluate(FOUND) == "{1}"
    killed(broken, 4, "--undo")
    broken.repair("--undo")
    assert broken.contents() == before


def test_a_failed_repair_is_taken_back_and_says_so(broken, registry, tmp_path):
    faulty = registry.copy(tmp_path / "registry")
    build_wheel(faulty.index, "nvidia-cufft-cu11", "10.9.0.58", {"nvidia/cufft/README": "empty"})
    faulty.reindex()
    before = broken.contents()
    variables = {**faulty.variables(), "PROVISION_CACHE_DIR": tmp_path / "cache"}
    result = broken.repair("--yes", status=1, env=variables)
    assert result["error"]["code"] == "library-missing"
    assert "Nothing was changed" not in result["error"]["message"]
    assert [each["code"] for each in result["warnings"]] == ["repair-taken-back"]
    assert broken.contents() == before


def test_taking_back_a_killed_repair_counts_as_a_change(broken):
    broken.repair("--yes", "--source", "none")
    killed(broken, 3, "--yes")
    result = broken.repair("--yes", "--source", "none")
    assert (result["changes"], result["changed"]) == ([], True)


def test_a_refusal_does_not_deny_that_a_killed_repair_was_taken_back(broken):
    killed(broken, 3, "--yes")
    broken.pip("uninstall", "tensorflow")
    result = broken.repair("--yes", status=1)
    assert result["error"]["code"] == "repair-refused"
    assert "Nothing was changed" not in result["error"]["message"]
    assert [each["code"] for each in result["warnings"]] == ["repair-taken-back"]


def test_undo_leaves_a_later_install_alone(broken):
    broken.repair("--yes")
    broken.install("numpy==1.19.5")
    before = broken.contents()
    assert "numpy==1.26.4" in broken.repair("--undo", status=1)["error"]["fix"]
    assert broken.contents() == before


def test_libraries_that_are_there_only_get_the_hook(by_hand, driver):
    by_hand.folder.env |= {"LD_LIBRARY_PATH": driver, "XLA_FLAGS": None}
    result = by_hand.repair("--yes", env=NO_REGISTRY)
    assert (result["changes"], result["hook"]) == ([], True)
    assert by_hand.evaluate(FOUND) == "{1}"
    part = by_hand.site / "nvidia/cudnn/lib/libcudnn_ops_train.so.8"
    part.unlink()
    assert list(changes(by_hand.repair("--yes"))) == ["nvidia-cudnn-cu11"]
    by_hand.repair("--undo")
    assert not part.exists() and by_hand.doctor()["hook"]
    by_hand.repair("--undo")
    assert not by_hand.doctor()["hook"]


def test_a_library_that_was_damaged_in_the_cache_too(broken, tmp_path):
    broken.folder.env["PROVISION_CACHE_DIR"] = tmp_path / "own cache"
    broken.repair("--yes")
    os.truncate(broken.site / "nvidia/cufft/lib/libcufft.so.10", 4500)
    assert faults(broken.doctor())[0] == ("library-wrong-architecture", "libcufft.so.10")
    assert list(changes(broken.repair("--yes"))) == ["nvidia-cufft-cu11"]


def test_conda_libraries_go_in_a_private_folder(folder, base_python):
    venv = Theirs.venv(folder, base_python, "tensorflow==2.4.4")
    before = venv.contents()
    assert set(venv.repair("--yes", "--source", "conda")["private"]) == {"cudatoolkit", "cudnn"}
    assert venv.evaluate(FOUND) == "{1}"
    assert not (venv.prefix / "conda-meta").exists()
    venv.repair("--undo")
    assert venv.contents() == before


def test_a_channel_supplies_what_conda_forge_lacks(folder, base_python, tmp_path):
    venv = Theirs.venv(folder, base_python, *SUITABLE)
    repair = ("--yes", "--source", "conda")
    assert venv.repair(*repair, status=1)["error"]["code"] == "package-unavailable"

    venv.repair(*repair, "--channel", stand_in_channel(tmp_path / "channel", "2.10", "linux-64"))
    assert venv.evaluate(FOUND) == "{1}"


def test_a_conda_environment_with_condas_numpy(folder, new_conda_environment):
    theirs = Theirs(folder, new_conda_environment(folder / "env", "cudnn", "numpy 1.26.*"))
    theirs.install("tensorflow==2.4.4", "protobuf==3.20.3", "--no-deps")
    before = theirs.contents()
    result = theirs.repair("--yes")
    assert changes(result) == {
        "numpy": ("1.26.4", "1.19.5"),
        "nvidia-cuda-nvcc-cu11": (None, "11.8.89"),
    }
    theirs.repair("--undo")
    assert theirs.contents() == before


def test_an_installed_toolkit(folder, base_python, tmp_path):
    venv = Theirs.venv(folder, base_python, *SUITABLE)

    def folders(name, cudnn):
        made = stand_in_toolkit(tmp_path / name, "2.10", "linux-64", cudnn)
        return [word for each in made for word in ("--cuda-dir", each)]

    assert (
        venv.repair("--yes", *folders("old", "8.0"), status=1)["error"]["code"] == "cudnn-mismatch"
    )
    assert list(changes(venv.repair("--yes", *folders("new", "8.2")))) == ["nvidia-cuda-nvcc-cu11"]
    loaded = {each["name"]: each["path"] for each in venv.doctor()["libraries"]}
    assert {"libcudart.so.11.0", "libcudnn.so.8"} <= loaded.keys()
    assert all(path.startswith(f"{tmp_path}/new") for path in loaded.values())
    assert venv.repair("--yes")["changed"] is False


def test_wheels_that_another_package_pins_stay(broken):
    metadata = "Name: torch\nVersion: 2.4\nRequires-Dist: nvidia-cudnn-cu11==9.1.0.70\n"
    replace_file(broken.site / "torch-2.4.dist-info/METADATA", metadata)
    result = broken.repair("--yes")
    assert set(changes(result)) == {"numpy", "protobuf"}
    assert len(result["private"]) == len(WHEELS)
    assert broken.evaluate(FOUND) == "{1}"
    assert (broken.site / "nvidia/cudnn/lib/libcudnn.so.9").exists()


def test_packages_that_the_change_upsets(broken, registry, tmp_path):
    """One has a version that suits, and moves to it. The other has none, and is named."""
    wider = registry.copy(tmp_path / "registry")
    build_wheel(wider.index, "plots", "1.0", {"plots.py": ""}, ["numpy"])
    build_wheel(wider.index, "plots", "2.0", {"plots.py": ""}, ["numpy>=2"])
    wider.reindex()
    broken.folder.env |= wider.variables()
    broken.install("plots", "wants-new-protobuf", "leaf==1.0")
    result = broken.repair("--yes", "--source", "none")
    assert set(changes(result)) == {"numpy", "protobuf", "plots"}
    assert "wants-new-protobuf" in result["warnings"][0]["message"]


def test_a_source_counts_only_for_the_platform_that_it_names(broken):
    def source(*typed):
        return broken.repair("--dry-run", *(f"--source={each}" for each in typed))["source"]

    assert source("win-64=none") == "pip"
    assert source("linux-64=none", "pip") is None


def test_a_later_pip_install_is_guarded(folder, new_conda_environment):
    theirs = Theirs(folder, new_conda_environment(folder / "env", "pip"))
    theirs.install("tensorflow==2.10.1")
    (theirs.prefix / "pip.conf").write_text("[global]\ntimeout = 7\n")
    before = theirs.contents()
    theirs.repair("--yes", "--source", "none")
    refused = theirs.run(
        "-m",
        "pip",
        "install",
        "numpy==2.0.0",
        env={"PIP_CONSTRAINT": None, "PIP_CONFIG_FILE": None},
    )
    assert refused.returncode == 1 and "(constraint)" in refused.stdout
    assert "timeout = 7" in (theirs.prefix / "pip.conf").read_text()
    theirs.repair("--undo")
    assert theirs.contents() == before


def test_another_program_gets_its_libraries_with_or_without_tensorflow(folder, base_python):
    venv = Theirs.venv(folder, base_python)
    code = TENSORFLOW.format(version="3.24.0", libraries=["libcublas.so.11", "libcudnn.so.8"])
    replace_file(venv.site / "ctranslate2/__init__.py", code)
    replace_file(venv.site / "ctranslate2-3.24.0.dist-info/METADATA", "Name: ctranslate2")
    found, before = FOUND.replace("tensorflow", "ctranslate2"), venv.contents()
    assert {each["program"] for each in venv.doctor()["findings"]} == {"ctranslate2"}

    wheels = venv.repair("--yes")["programs"]["ctranslate2"]
    assert {"nvidia-cublas-cu11", "nvidia-cudnn-cu11"} <= set(wheels)
    assert "nvidia-cusolver-cu11" not in wheels
    assert venv.evaluate(found) == "{1}"
    venv.repair("--undo")
    assert venv.contents() == before

    venv.install(*SUITABLE)
    assert venv.repair("--yes")["findings"] == []
    assert venv.evaluate(found) == venv.evaluate(FOUND) == "{1}"
    assert venv.repair("--dry-run")["hook"] is False


def test_an_ignored_cap_stays_crossed(broken):
    assert "protobuf" not in changes(broken.repair("--yes", "--ignore-cap", "Protobuf"))
    assert faults(broken.doctor()) == [("dependency-mismatch", "protobuf")]


def test_a_cpu_build_is_exchanged(folder, base_python):
    venv = Theirs.venv(folder, base_python, "tensorflow-cpu==2.10.1")
    result = changes(venv.repair("--yes"))
    assert (result["tensorflow-cpu"], result["tensorflow"]) == (("2.10.1", None), (None, "2.10.1"))
    assert venv.evaluate(FOUND) == "{1}"


@pytest.mark.parametrize("kind", ["conda's base", "system's Python"])
def test_a_shared_python_gets_a_create_line(folder, new_conda_environment, kind):
    shared = Theirs(folder, new_conda_environment(folder / "shared"))
    shared.install("tensorflow==2.10.1")
    if kind == "conda's base":
        (shared.prefix / "condabin").mkdir()
    else:
        shutil.rmtree(shared.prefix / "conda-meta")
    before = shared.contents()
    error = shared.repair("--yes", status=1)["error"]
    assert kind in error["message"] and shared.contents() == before
    plan = folder.json(*error["fixes"][0]["command"][1:], "--dry-run")
    assert (plan["tensorflow"], plan["python"]) == ("2.10.1", "3.8")


def test_a_provisioned_environment_is_left_to_sync(shared_project):
    error = shared_project.error("repair", "--python", shared_project.prefix(), "--yes")
    assert [fix["command"] for fix in error["fixes"]] == [["provision", "sync"]]
