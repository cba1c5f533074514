import tomllib

import pytest
import yaml

from provisioner.catalog.releases import releases
from tests.support.cli import Folder, run
from tests.support.packages import build_wheel
from tests.support.standins import stand_in_library
from tests.support.toolkits import stand_in_toolkit

MARKERS = "import tensorflow; print(set(tensorflow.markers.values()))"


def request_of(folder, name="tf-2.4"):
    return tomllib.loads((folder / "provision.toml").read_text())["environments"][name]


def locked(folder, name="tf-2.4"):
    return yaml.safe_load((folder / f"{name}.conda-lock.yml").read_text())["package"]


@pytest.mark.parametrize(
    ("release", "source"), [("2.4", "conda"), ("2.4", "pip"), ("2.10", "pip"), ("2.4", "none")]
)
def test_it_builds_an_environment_that_works_unactivated(folder, release, source):
    name = f"tf-{release}"
    result = folder.provision("create", "--tf", release, "--source", source, "--python", "3.8")

    assert folder.evaluate(MARKERS, name=name) == ("set()" if source == "none" else "{1}")
    assert result.stdout.splitlines()[-1] == "Next: provision shell"
    assert ("8 NVIDIA libraries load" in result.stdout) == (source != "none")
    assert ("cuSOLVER" in result.stderr) == ((release, source) == ("2.4", "pip"))
    assert folder.python("-m", "pip", "check", name=name).returncode == 0
    assert request_of(folder, name) == {
        "tensorflow": release,
        "python": "3.8",
        "source": source,
        "platforms": ["linux-64"],
    }


def test_the_lock_has_a_hash_for_every_file_and_no_distribution_twice(shared_project):
    packages = locked(shared_project)
    names = [package["name"] for package in packages]

    assert all(len(package["hash"]["sha256"]) == 64 for package in packages)
    assert len(names) == len(set(names))
    assert {"pip", "python", "cudnn", "tensorflow", "leaf"} <= set(names)


def test_the_caps_hold_back_what_tensorflow_itself_allows(shared_project):
    assert shared_project.evaluate("import protobuf; print(protobuf.__version__)") == "3.20.3"


def test_git_sees_only_the_request_and_the_lock(project):
    run(["git", "init", "-q"], cwd=project.path, check=True)
    untracked = run(["git", "status", "--porcelain"], cwd=project.path).stdout.split()[1::2]

    assert untracked == ["provision.toml", "tf-2.4.conda-lock.yml"]


def test_pip_and_console_scripts_run_in_an_awkward_folder(shared_project):
    scripts = shared_project.prefix() / "bin"

    assert str(shared_project.prefix()) in run([scripts / "pip", "--version"]).stdout
    assert run([scripts / "leaf"]).stdout == "2.0\n"
    assert run([scripts / "pydoc", "len"]).returncode == 0


def test_a_machine_without_a_driver_is_told_so(folder, driver):
    without = folder.json("create", "--tf", "2.4")
    with_one = folder.json("create", "--tf", "2.4", env={"LD_LIBRARY_PATH": driver})

    assert [warning["code"] for warning in without["warnings"]] == ["driver-missing"]
    assert with_one["warnings"] == []
    assert with_one["checked"]["cudnn"] == "8.0.0"


def test_the_licence_is_pointed_to_when_the_libraries_are_first_fetched(folder, tmp_path):
    env = {"PROVISION_CACHE_DIR": tmp_path / "cache"}
    first = folder.provision("create", "--tf", "2.4", env=env)
    second = folder.provision("create", "--tf", "2.4", "--name", "other", env=env)

    assert (first.stderr.count("licence"), second.stderr.count("licence")) == (1, 0)
    assert "MB to download" in first.stderr
    assert "\x1b" not in first.stderr + first.stdout


def test_a_dry_run_writes_nothing_and_opens_no_registry(folder, tmp_path):
    nowhere = {"CONDA_CHANNEL_ALIAS": "file:///none", "PROVISION_CACHE_DIR": tmp_path / "cache"}
    plan = folder.json("create", "--tf", "2.4", "--dry-run", env=nowhere)
    linux = plan["platforms"]["linux-64"]

    assert (plan["name"], plan["tensorflow"], plan["python"]) == ("tf-2.4", "2.4.4", "3.8")
    assert (linux["source"], linux["cuda"], linux["cudnn"]) == ("conda", "11.0", "8.0")
    assert linux["libraries"][0] == "libcudart.so.11.0"
    assert plan["warnings"] == []
    assert [path.name for path in tmp_path.rglob("*")] == ["project"]


@pytest.mark.parametrize(
    ("arguments", "status", "code", "words"),
    [
        ("--tf 2.99", 1, "release-too-new", [*releases()][-1]),
        ("--tf 1.16", 1, "unknown-release", "1.15, 2.0"),
        ("--tf 2.4.9", 1, "unknown-release", "2.4.4"),
        ("--tf banana", 2, "release-invalid", "banana"),
        ("--tf 2.4 --python 3.11", 1, "python-unsupported", "3.6, 3.7, 3.8"),
        ("--tf 2.4 --source 11.2", 2, "usage", "release decides"),
        ("--tf 2.4 --platform osx-arm64", 2, "usage", "osx-arm64"),
        ("--tf 2.4 --name ../up", 2, "usage", "--name"),
        ("--tf 2.4 --with=--index-url=x", 2, "requirement-invalid", "options"),
        ("--tf 2.4 --with numpy>=2", 1, "cap-crossed", "LSTM"),
        ("--tf 2.4 --with wants-new-protobuf", 1, "cap-crossed", "protobuf<3.21"),
        ("--tf 2.4 --with wants-new-numpy", 1, "unsolvable", "numpy"),
        ("--tf 2.4 --with no-such-thing", 1, "package-unavailable", "no-such-thing"),
        ("--tf 2.4 --with-conda no-such-thing", 1, "package-unavailable", "no-such-thing"),
        ("--tf 2.4 --with tensorflow-gpu", 1, "tensorflow-as-requirement", "tensorflow-gpu"),
        ("--tf 2.4 --nonsense", 2, "usage", "--nonsense"),
        ("", 2, "usage", "Which TensorFlow"),
    ],
)
def test_a_mistake_gets_a_short_message_and_leaves_nothing(folder, arguments, status, code, words):
    error = folder.error("create", *arguments.split(), status=status)

    assert error["code"] == code
    assert words in error["message"]
    assert list(folder.path.iterdir()) == []


@pytest.mark.parametrize(("release", "way_out"), [("2.13", "--source pip"), ("2.2", "--cuda-dir")])
def test_a_channel_without_the_toolkit_leads_to_a_source_that_exists(folder, release, way_out):
    error = folder.error("create", "--tf", release, "--python", "3.8", "--source", "conda")

    assert error["code"] == "package-unavailable"
    assert way_out in error["fix"]


def test_a_prefix_with_other_files_is_left_alone(folder, tmp_path):
    thesis = tmp_path / "documents" / "thesis.tex"
    thesis.parent.mkdir()
    thesis.write_text("years of work")

    assert (
        folder.error("create", "--tf", "2.4", "--prefix", thesis.parent)["code"] == "prefix-foreign"
    )
    assert list(thesis.parent.iterdir()) == [thesis]
    assert list(folder.path.iterdir()) == []


def test_a_prefix_stays_out_of_the_committed_files_and_belongs_to_one_project(folder, tmp_path):
    prefix = tmp_path / "elsewhere"
    folder.provision("create", "--tf", "2.4", "--prefix", prefix)
    other = Folder(tmp_path / "other", folder.env)

    assert folder.provision("run", "which", "python").stdout == f"{prefix}/bin/python\n"
    assert all("elsewhere" not in p.read_text() for p in folder.path.iterdir() if p.is_file())
    assert other.error("create", "--tf", "2.4", "--prefix", prefix)["code"] == "prefix-foreign"


def test_projects_that_share_a_folder_of_environments_keep_their_own(folder, tmp_path):
    shared = {**folder.env, "PROVISION_ENVS_DIR": tmp_path / "envs"}
    projects = [Folder(tmp_path / parent / "work", shared) for parent in "ab"]
    prefixes = {project.json("create", "--tf", "2.4")["prefix"] for project in projects}

    assert len(prefixes) == 2
    assert all(prefix.startswith(str(tmp_path / "envs")) for prefix in prefixes)


def test_under_a_taken_name_only_what_was_typed_is_compared(folder):
    folder.provision("create", "--tf", "2.4", "--with", "leaf")

    assert folder.json("create", "--tf", "v2.4.4")["changed"] is False
    assert folder.error("create", "--tf", "2.4", "--python", "3.7")["code"] == "name-taken"
    assert request_of(folder)["requirements"] == ["leaf"]

    forced = folder.provision("create", "--tf", "2.4", "--python", "3.7", "--force")
    assert "drops: Python 3.8, requirement leaf" in forced.stderr
    assert folder.evaluate("import sys; print(sys.version[:3])") == "3.7"
    assert folder.evaluate(MARKERS) == "{1}"
    assert folder.python("-c", "import leaf").returncode == 1


def test_a_source_only_package_builds_with_the_locked_tools(folder):
    result = folder.json("create", "--tf", "2.4", "--with", "source-only")

    assert folder.evaluate("import source_only; print(source_only.built)") == "True"
    assert "unlocked-build-tools" not in [warning["code"] for warning in result["warnings"]]


@pytest.mark.parametrize(
    ("source", "package"), [("none", "wants-tensorflow"), ("conda", "wants-tensorflow-gpu")]
)
def test_the_chosen_distribution_meets_a_dependency_on_another(folder, source, package):
    folder.provision("create", "--tf", "2.4", "--source", source, "--with", package)

    assert len([p for p in locked(folder) if p["name"].startswith("tensorflow")]) == 1
    assert folder.python("-m", "pip", "check").returncode == 0
    assert folder.json("sync", "--exact")["changed"] is False


def test_a_distribution_that_conda_brings_is_one_that_tensorflow_accepts(folder):
    folder.provision("create", "--tf", "2.4", "--with-conda", "conda-plots")

    assert folder.evaluate("import numpy; print(numpy.origin, numpy.__version__)") == "conda 1.19.5"
    assert [p["manager"] for p in locked(folder) if p["name"] == "numpy"] == ["conda"]


@pytest.mark.parametrize("wanted", ["protobuf>=4", "nvidia-cudnn-cu11>=9", "tensorflow-cpu"])
def test_a_plain_pip_install_cannot_break_it(folder, wanted):
    folder.provision("create", "--tf", "2.10", "--python", "3.8")
    refused = folder.python("-m", "pip", "install", wanted, name="tf-2.10")

    assert refused.returncode == 1
    assert "(constraint)" in refused.stdout
    assert folder.python("-m", "pip", "install", "leaf", name="tf-2.10").returncode == 0


@pytest.mark.parametrize(("numpy", "keras"), [("1.26.4", "3.15.1"), ("2.0.0", "3.16.0")])
def test_keras_stays_at_a_version_that_can_save_with_the_chosen_numpy(
    folder, registry, tmp_path, numpy, keras
):
    index = registry.copy(tmp_path / "registry")
    for version in ("3.15.1", "3.16.0"):
        build_wheel(index.index, "keras", version, {}, requires=["numpy"])
    index.reindex()
    asked = ["--with=keras", f"--with=numpy=={numpy}", "--ignore-cap=numpy", "--source=none"]
    folder.provision(
        "create", "--tf=2.10", "--python=3.8", *asked, "--no-install", env=index.variables()
    )

    assert f"keras-{keras}-" in (folder / "tf-2.10.conda-lock.yml").read_text()


def test_a_cap_can_be_ignored_by_name(folder):
    folder.provision("create", "--tf", "2.4", "--with", "protobuf>=4", "--ignore-cap", "protobuf")

    assert folder.evaluate("import protobuf; print(protobuf.__version__)") == "4.25.0"


def test_an_installed_toolkit_serves_and_its_paths_stay_on_this_machine(folder, tmp_path):
    toolkit, cudnn = stand_in_toolkit(tmp_path, "2.4", "linux-64")
    folder.provision("create", "--tf", "2.4", "--cuda-dir", toolkit, "--cuda-dir", cudnn)

    assert folder.evaluate(MARKERS) == "{1}"
    assert request_of(folder)["source"] == "system"
    assert all(toolkit.name not in p.read_text() for p in folder.path.iterdir() if p.is_file())

    (folder / ".provision/local.toml").unlink()
    assert folder.error("sync")["code"] == "cuda-dir-needed"
    folder.provision("sync", "--cuda-dir", toolkit, "--cuda-dir", cudnn)


def test_what_is_wrong_with_a_toolkit_is_named(folder, tmp_path):
    toolkit, cudnn = stand_in_toolkit(tmp_path / "good", "2.4", "linux-64")
    newer, _ = stand_in_toolkit(tmp_path / "newer", "2.15", "linux-64")
    _, old_cudnn = stand_in_toolkit(tmp_path / "old", "2.4", "linux-64", cudnn="7.6")

    def error(*folders):
        return folder.error("create", "--tf", "2.4", *(f"--cuda-dir={f}" for f in folders))

    assert "libcudnn.so.8" in error(toolkit)["message"]
    assert "Found instead: libcublas.so.12" in error(newer, cudnn)["message"]
    assert "cuDNN is 7.6" in error(toolkit, old_cudnn)["message"]
    stand_in_library(toolkit / "lib64" / "libcufft.so.10", bits=32)
    assert error(toolkit, cudnn)["code"] == "library-wrong-architecture"
    assert list(folder.path.iterdir()) == []
