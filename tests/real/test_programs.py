"""`repair` on real ONNX Runtime and CTranslate2, with no TensorFlow beside them."""

import shutil

import pytest

from tests.support.cli import Folder
from tests.support.diagnosis import Theirs, conda_forge_python, faults

pytestmark = pytest.mark.slow
# Each opens by name what the program opens when a model first runs on the GPU.
ONNX_RUNTIME = """
import ctypes, os, onnxruntime
folder = os.path.join(os.path.dirname(onnxruntime.__file__), "capi")
ctypes.CDLL(os.path.join(folder, "libonnxruntime_providers_shared.so"), ctypes.RTLD_GLOBAL)
for name in ("libcudart.so.12", "libcublasLt.so.12", "libcufft.so.11", "libcudnn.so.9"):
    ctypes.CDLL(name)
"""
CTRANSLATE2 = """
import ctypes, ctranslate2
for name in ("libcublas.so.12", "libcudnn_ops_infer.so.8", "libcudnn_cnn_infer.so.8"):
    ctypes.CDLL(name)
"""


@pytest.mark.parametrize(
    ("requirements", "program"),
    [
        (["onnxruntime-gpu==1.20.2"], ONNX_RUNTIME),
        (["ctranslate2==4.4.0", "setuptools<81"], CTRANSLATE2),
    ],
    ids=["onnxruntime", "ctranslate2"],
)
def test_its_libraries_load_until_the_undo(tmp_path, real_variables, driver, requirements, program):
    folder = Folder(tmp_path, {**real_variables, "LD_LIBRARY_PATH": driver})
    venv = Theirs.venv(folder, conda_forge_python("3.10"), *requirements, name="venv")
    before = venv.contents()
    assert "cannot open shared object file" in venv.run("-c", program).stderr
    assert {cause for cause, _ in faults(venv.doctor())} == {"library-missing"}

    assert faults(venv.repair("--yes")) == []
    venv.evaluate(program)
    venv.repair("--undo")
    assert venv.contents() == before
    shutil.rmtree(tmp_path)
