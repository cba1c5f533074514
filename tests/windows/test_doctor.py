"""`doctor` and `repair` on venvs under Wine."""

import shutil
import subprocess

import pytest

from tests.support import verify
from tests.support.diagnosis import (
    TheirsOnWindows,
    conda_forge_python,
    faults,
    replace_file,
    set_aside,
)
from tests.support.standins import MINGW, stand_in_library
from tests.support.toolkits import stand_in_libraries
from tests.windows.folder import WindowsFolder

CUDNN, PART, ZLIB = "cudnn64_8.dll", "cudnn_cnn_infer64_8.dll", "zlibwapi.dll"
FOUND = "import tensorflow; print(set(tensorflow.markers.values()))"
NO_HOOK = {"PROVISION_HOOK": "0"}
PATIENT = {"timeout": 1800}


@pytest.mark.wine
def test_stand_ins(empty, both_registry):
    venv = TheirsOnWindows(empty, conda_forge_python("3.8", "win-64"), "3.8")
    index = ("--default-index", both_registry.index.as_uri())
    venv.install(*index, "--no-deps", "tensorflow==2.4.4", "numpy==2.0.0")
    # The registry's wheel has no ptxas for Windows.
    source = '#include <stdio.h>\nint main(void) { puts("release 11.8, V11.8.89"); }'
    subprocess.run(
        [MINGW, "-o", empty / "ptxas.exe", "-xc", "-"], input=source, text=True, check=True
    )
    toolkit = stand_in_libraries(empty / "toolkit", "2.4", "win-64")
    on_path = {"path": [empty / "toolkit", empty.path]}

    stand_in_library(toolkit[PART], needs=[ZLIB])
    toolkit["cudnn_adv_train64_8.dll"].unlink()
    stand_in_library(toolkit["cufft64_10.dll"], needs=["vcruntime140_9.dll"])
    stand_in_library(toolkit["curand64_10.dll"], bits=32)
    assert faults(venv.doctor(**on_path)) == [
        ("msvc-runtime", "vcruntime140_9.dll"),
        ("dependency-mismatch", "numpy"),
        ("library-wrong-architecture", "curand64_10.dll"),
        ("library-missing", ZLIB),
        ("library-missing", "cudnn_adv_train64_8.dll"),
        ("libdevice-missing", ""),
    ]

    before = venv.contents()
    assert venv.repair("--yes", "--source", "conda", **on_path)["findings"] == []
    assert venv.evaluate(FOUND, **on_path) == "{1}"
    venv.repair("--undo")
    assert venv.contents() == before


@pytest.fixture(scope="module")
def repaired(wine, real_windows_variables):
    """Real TensorFlow with NumPy 2 and cuDNN 9, and what doctor said before its repair."""
    folder = WindowsFolder(wine, wine.folder(), real_windows_variables)
    try:
        venv = TheirsOnWindows(folder, conda_forge_python("3.10", "win-64"), "3.10")
        venv.install("tensorflow==2.10.1")
        venv.install("--no-deps", "--no-cache", "nvidia-cudnn-cu11")
        venv.before = venv.doctor(**PATIENT)
        venv.repair("--yes", **PATIENT)
        yield venv
    finally:
        shutil.rmtree(folder.path.parent)


@pytest.mark.slow
def test_a_real_venv_is_repaired(repaired):
    assert repaired.before["imports"] is False
    assert faults(repaired.before)[0] == ("dependency-mismatch", "numpy")
    assert ("cudnn-mismatch", CUDNN) in faults(repaired.before)
    report = repaired.doctor(**PATIENT)
    assert (faults(report), report["gpus_listed"]) == ([], 1)
    verify.trains(repaired.run)


@pytest.mark.slow
def test_a_missing_part_and_each_bad_zlib(repaired):
    with set_aside(repaired.site / "nvidia/cudnn/bin" / PART) as part:
        assert faults(repaired.doctor()) == [("library-missing", PART)]
        # As in cuDNN 8.3 to early 8.9, which have no wheel.
        stand_in_library(part, needs=[ZLIB])
        assert faults(repaired.doctor())[0] == ("library-missing", ZLIB)
        zlib = stand_in_library(repaired.folder / "downloads" / ZLIB, bits=32)
        assert faults(repaired.doctor(path=[zlib.parent]))[0] == (
            "library-wrong-architecture",
            ZLIB,
        )


@pytest.mark.slow
def test_a_wrong_toolkit_first_on_path(repaired):
    wrong = stand_in_libraries(repaired.folder / "CUDA v11.0", "2.10", "win-64", cudnn="8.0")
    path = [wrong[CUDNN].parent, *repaired.site.glob("nvidia/*/bin")]
    found = faults(repaired.doctor(path=path, env=NO_HOOK))
    assert {("library-shadowed", CUDNN), ("cudnn-mismatch", CUDNN)} <= set(found)
    assert faults(repaired.doctor(path=path)) == []


@pytest.mark.slow
def test_tensorflows_own_missing_runtime(repaired):
    module = repaired.site / "tensorflow/python/_pywrap_tensorflow_internal.pyd"
    needy = stand_in_library(repaired.folder / "module.dll", needs=["msvcp140_9.dll"])
    with set_aside(module):
        replace_file(module, needy.read_bytes())
        assert faults(repaired.doctor()) == [("msvc-runtime", "msvcp140_9.dll")]
