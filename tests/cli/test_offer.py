import os
import pty
import select
import shlex

import pytest

from provisioner.catalog.releases import releases
from tests.support.packages import build_wheel, index_wheels
from tests.support.registry import TENSORFLOW
from tests.support.repositories import write_files


def follow(folder, way):
    return folder.json(*shlex.split(way["command"])[1:], "--dry-run")


def test_each_printed_command_plans_and_keeps_the_packages(folder):
    typed = ("--tf", "1.15", "--python", "3.6", "--with", "leaf>=1", "--with", "numpy==1.16.4")
    ways = folder.json("create", *typed, "--gpu", "RTX 4090", "--dry-run")["ways"]

    assert [way["kind"] for way in ways] == ["v1", "nvidia", "cpu"]
    assert "unverified" in ways[1]["proof"]
    for plan in (follow(folder, way) for way in ways):
        assert "leaf>=1" in plan["requirements"]
        assert "gpu-unsupported" not in [warning["code"] for warning in plan["warnings"]]


@pytest.mark.parametrize(
    ("typed", "code", "words"),
    [
        (
            ("--tf", "2.15", "--platform", "win-64"),
            "windows-native-unsupported",
            "--platform win-64 --with leaf --json --wsl",
        ),
        (("--tf", "1.12", "--gpu", "RTX 3060"), "source-unavailable", "--compat v1"),
    ],
)
def test_a_refusal_gives_the_ways(folder, typed, code, words):
    error = folder.error("create", *typed, "--with", "leaf")
    commands = [line.partition("provision create")[2] for line in error["fix"].splitlines()]

    assert error["code"] == code and words in error["fix"]
    for command in filter(None, commands):
        assert folder.json("create", *shlex.split(command), "--dry-run")["requirements"] == ["leaf"]


def test_on_a_terminal_it_goes_on_with_the_way_chosen(folder, driver):
    folder.env |= {"LD_LIBRARY_PATH": driver, "STANDIN_CAPABILITY": "8.6"}
    ours, theirs = pty.openpty()
    with folder.start("create", "--tf", "2.1", stdin=theirs, stderr=theirs) as process:
        os.write(ours, b"\n")
        while process.poll() is None:
            if select.select([ours], [], [], 0.1)[0]:
                os.read(ours, 10_000)

    assert process.returncode == 0
    assert folder.evaluate("import tensorflow; print(tensorflow.__version__)") == "2.4.4"


def test_versions_shows_the_way_for_each_release(folder):
    rows = folder.json("versions", "--gpu", "RTX 5080")["releases"]
    ways = {row["release"]: row["way"] for row in rows}

    assert [row["release"] for row in rows if row["suits"]] == [f"2.{n}" for n in range(18, 23)]
    assert (ways["1.15"], ways["2.19"], ways["2.21"]) == (
        "--tf 2.21 --compat v1",
        "--tf 2.19 (patched kernels)",
        None,
    )


def test_nvidias_build_comes_from_its_own_index_and_stands_for_tensorflow(
    folder, registry, tmp_path
):
    libraries = releases()["1.15"].as_built("nvidia").cuda_builds["linux-64"].libraries
    code = TENSORFLOW.format(version="1.15.5", libraries=libraries)
    needs = ["nvidia-cudnn-cu11~=8.7", "tensorrt~=8.5", "numpy>=1.19,<1.24"]
    for version in ("1.15.5+nv22.12", "1.15.5+nv23.3"):
        build_wheel(
            tmp_path / "nvidia",
            "nvidia-tensorflow",
            version,
            {"tensorflow/__init__.py": code},
            needs,
        )
    build_wheel(tmp_path / "nvidia", "leaf", "9.0", {"leaf.py": ""})
    index_wheels(tmp_path / "nvidia")
    add_on = build_wheel(
        folder.path / "wheels", "add-on", "1.0", {"add_on.py": ""}, ["tensorflow>=1.14", "leaf"]
    )
    folder.env["PROVISION_NVIDIA_INDEX"] = (tmp_path / "nvidia").as_uri()
    wanted = f"./{add_on.relative_to(folder.path)}"

    said = folder.provision("create", "--tf", "1.15", "--build", "nvidia", "--with", wanted).stderr
    frozen = folder.python("-m", "pip", "list", "--format=freeze", name="tf-1.15").stdout.split()
    markers = "import tensorflow; print(set(tensorflow.markers.values()))"

    assert "unverified" in said
    assert {"nvidia-tensorflow==1.15.5+nv22.12", "leaf==2.0", "tensorflow==1.15.5"} <= set(frozen)
    assert folder.evaluate(markers, name="tf-1.15") == "{1}"


def test_code_dated_before_1_15_is_offered_nvidias_build(folder):
    code = "import tensorflow as tf\ntf.contrib.opt.ScipyOptimizerInterface\n"
    write_files(folder.path, {"main.py": code}, "2019-03-01")
    plan = folder.json("create", "--from", ".", "--gpu", "RTX 4090", "--dry-run")

    assert [way["kind"] for way in plan["ways"]] == ["nvidia", "cpu"]
    assert folder.json(*shlex.split(plan["ways"][0]["command"])[1:], "--dry-run")["python"] == "3.8"


def test_a_way_keeps_what_the_code_needs_of_keras_and_scipy(folder):
    def plan(code, *options):
        write_files(folder.path, {"main.py": f"import keras, tensorflow as tf\ntf.Session\n{code}"})
        return folder.json("create", "--from", ".", "--gpu", "RTX 4090", "--dry-run", *options)

    assert plan("keras.models.Model(a, b)")["ways"][0]["kind"] == "v1"
    assert plan("keras.models.Model(input=a, output=b)")["ways"][0]["kind"] == "nvidia"
    images = "import scipy.misc\nscipy.misc.imread"
    assert "scipy<1.3" in plan(images, "--tf", "2.10", "--compat", "v1")["requirements"]
