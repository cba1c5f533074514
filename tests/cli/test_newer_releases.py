"""Versions of TensorFlow that the index has, and the catalog doesn't."""

import shutil

import pytest

from provisioner.catalog import stacks
from provisioner.catalog.releases import releases, version_key
from provisioner.catalog.unverified import tables_for
from tests.support.cli import Folder
from tests.support.models import saved_model
from tests.support.packages import build_wheel, index_wheels

NEWEST = [*releases().values()][-1]
NEXT = f"{version_key(NEWEST.minor)[0]}.{version_key(NEWEST.minor)[1] + 1}"
TAG = "cp38-cp38-manylinux_2_17_x86_64"
VERSION = "import tensorflow; print(tensorflow.__version__)"


@pytest.fixture(scope="module")
def ahead(registry, tmp_path_factory):
    index = shutil.copytree(registry.index, tmp_path_factory.mktemp("ahead") / "simple")
    for name in ("tensorflow", "tensorflow-cpu"):
        for version in ("2.4.5", f"{NEXT}.0"):
            files = {"tensorflow/__init__.py": f"__version__ = {version!r}"}
            wheels = ['nvidia-cudnn-cu99<11,>=10.1; extra == "and-cuda"']
            wheels += ['nvidia-cuda-runtime>=99.2; extra == "and-cuda"']
            build_wheel(index, name, version, files, ["leaf", *wheels], tag=TAG)
    index_wheels(index)
    return {"PIP_INDEX_URL": index.as_uri()}


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def test_a_newer_patch_is_taken_as_its_release(folder, ahead):
    plan = folder.json("create", "--tf", "2.4.5", "--dry-run", env=ahead)
    usual = folder.json("create", "--tf", "2.4", "--dry-run", env=ahead)

    assert (plan["tensorflow"], plan["verified"]) == ("2.4.5", False)
    assert (usual["tensorflow"], usual["verified"]) == ("2.4.4", True)
    assert plan["platforms"] == usual["platforms"]
    assert "release-unverified" in codes(plan)
    assert folder.error("create", "--tf", "2.4.6", env=ahead)["code"] == "unknown-release"


def test_a_newer_release_is_planned_from_its_wheel(folder, ahead):
    plan = folder.json("create", "--tf", NEXT, "--dry-run", env=ahead)

    target = plan["platforms"]["linux-64"]
    assert (plan["python"], target["cuda"], target["cudnn"]) == ("3.8", "99.2", "10.1")
    assert {"libcudart.so.99", "libcudnn.so.10"} <= set(target["libraries"])
    error = folder.error("create", "--tf", NEXT, "--source", "conda", env=ahead)
    assert error["fixes"][0]["command"][-2:] in (["--source", "pip"], ["pip", "--json"])


def test_its_lock_serves_a_teammate_and_can_be_changed(folder, ahead, tmp_path):
    folder.env |= ahead
    made = folder.json("create", "--tf", NEXT, "--source", "none")
    assert made["checked"]["tensorflow"] and "release-unverified" in codes(made)

    clone = Folder(tmp_path / "clone", folder.env)
    for file in folder.path.glob("*.*ml"):
        shutil.copy(file, clone.path)
    clone.provision("sync", "--locked", "--offline")
    clone.provision("add", "branch")
    assert clone.provision("run", "python", "-c", VERSION).stdout == f"{NEXT}.0\n"

    folder.provision("export", "bundle", "-o", tmp_path / "all.bundle")
    Folder(tmp_path / "far", folder.env).provision("sync", "--bundle", tmp_path / "all.bundle")


@pytest.mark.parametrize("versions", ["latest", ">=2.4"])
def test_an_open_range_keeps_to_verified_releases_and_names_the_newer(folder, ahead, versions):
    plan = folder.json("create", "--tf", versions, "--dry-run", env=ahead)

    assert plan["tensorflow"] == NEWEST.patches[0].version
    (warning,) = [each for each in plan["warnings"] if each["code"] == "newer-release"]
    taken = folder.provision(*warning["fixes"][0]["command"][1:], env=ahead)
    assert f'"tensorflow": "{NEXT}.0"' in taken.stdout


def test_a_project_that_pins_it_gets_it(folder, ahead):
    (folder / "requirements.txt").write_text(f"tensorflow=={NEXT}.0\nleaf\n")
    plan = folder.json("create", "--from", ".", "--dry-run", env=ahead)

    assert (plan["tensorflow"], plan["requirements"]) == (f"{NEXT}.0", ["leaf"])


def test_it_has_the_ops_of_the_newest_verified(folder, ahead):
    saved_model(folder / "net", NEWEST.patches[0].version, "MatMul", "XlaCallModule")
    plan = folder.json("create", "--from", "net", "--tf", NEXT, "--dry-run", env=ahead)

    assert plan["tensorflow"] == f"{NEXT}.0"
    assert "model-not-loadable" not in codes(plan)


def test_it_has_its_names_though_the_code_was_read_before_its_pin(folder, ahead):
    (folder / "main.py").write_text("import tensorflow as tf\ntf.function(tf.nn.relu)\n")
    (folder / "requirements.txt").write_text(f"tensorflow=={NEXT}.0\n")
    plan = folder.json("create", "--from", ".", "--compat", "keras2", "--dry-run", env=ahead)

    assert plan["tensorflow"] == f"{NEXT}.0"
    assert "compat-incomplete" not in codes(plan)


def test_the_verified_libraries_serve_while_they_meet_its_requirements():
    pins = stacks.stack_for(NEWEST, "linux-64", "pip").pip
    table, new_stacks = tables_for(NEXT, [pin.replace("==", ">=") for pin in pins])

    assert (table["stack"], new_stacks) == (NEWEST.stack, {})
    assert table["linux-64"]["libraries"] == NEWEST.cuda_builds["linux-64"].libraries
    assert tables_for(NEXT, [pin.replace("==", ">") for pin in pins])[1]
