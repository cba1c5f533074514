"""The cures in data/error-fixes.json are model-labelled."""

import json
import re

import pytest

from provisioner.explain.diagnosis import diagnose_log
from provisioner.explain.models import with_models
from tests.support.cli import REPOSITORY
from tests.unit.test_diagnosis import diagnosed, raised, read
from tests.unit.test_explain import explain, fix_text

CURES = json.loads((REPOSITORY / "tests/data/error-fixes.json").read_text(encoding="utf-8"))
CUDNN = "Could not load dynamic library 'libcudnn.so.8'\n"


@pytest.mark.parametrize("case", CURES, ids=lambda case: case["id"])
def test_the_first_finding_cures(case):
    first = diagnosed(case["log"])[0]
    assert first.severity == "error"
    assert first.details.program == case.get("program", "")
    assert re.search(case.get("fix_has", "."), fix_text(first), re.IGNORECASE), fix_text(first)
    assert not re.search(case.get("fix_lacks", "^$"), fix_text(first), re.IGNORECASE), fix_text(
        first
    )


def test_a_stated_release_outranks_a_librarys_name():
    (finding,) = explain(f"TensorFlow version: 2.3.1\n{CUDNN}")
    assert finding.details.tensorflow == ("2.3",)
    assert "`provision create --tf 2.3`" in fix_text(finding)


def test_the_askers_error_comes_before_those_of_replies():
    reply = "tensorflow==2.4.1\nDescriptors cannot be created directly\n"
    thread = f"ann commented on Jan 3\n{CUDNN}bob commented on Jan 4\n{reply}"
    asker, other = explain(thread)
    assert (asker.code, other.code) == ("library-missing", "dependency-mismatch")
    assert asker == explain(CUDNN)[0]
    assert explain(CUDNN + reply)[0].code == "dependency-mismatch"


@pytest.mark.parametrize(
    "line",
    ["cudnn64_8.dll not found", "error: cudnn64_8.dll is missing", "libcudnn.so.8 not found"],
)
def test_one_bare_line_is_enough(line):
    assert explain(line)[0].details.library == re.search(r"\S*cudnn\S*", line)[0]


def test_a_fatal_message_is_not_also_called_harmless():
    warning = "Could not load dynamic library 'libnvinfer.so.6'\n"
    assert [finding.severity for finding in explain(warning)] == ["note"]
    (fatal,) = explain(f"{warning}getInferLibVersion symbol not found")
    assert fatal.severity == "error"


def test_the_program_nearest_to_the_error_is_meant():
    torch, tensorflow = "site-packages/torch/x.py\n", "tensorflow/stream_executor/x.cc] "
    assert explain(torch + "~" * 500 + tensorflow + CUDNN)[0].details.program == ""
    assert explain(tensorflow + "~" * 500 + torch + CUDNN)[0].details.program == "torch"
    assert explain("faster_whisper/x.py\n" + torch + CUDNN)[0].details.program == "ctranslate2"


@pytest.mark.parametrize(
    ("log", "command"),
    [
        ("module 'tensorflow' has no attribute 'Session'", "--compat v1 --from ."),
        ("tf.app.run()\nAttributeError: 'module' object has no attribute 'app'", "--tf 1.15"),
        ("module 'tensorflow' has no attribute 'estimator'", "--tf 2.15 --from ."),
        ("DLL load\n\\lib\\site-packages\\ Keras 3 only supports", "--tf 2.10 --from ."),
        ("module 'tensorflow._api.v2.train' has no attribute 'AdamOptimizer'", "--tf 1.15"),
        ("cannot import name 'multi_gpu_model' from 'keras.utils'", "1.15 --with keras==2.3.1"),
        ("cannot import name 'img_to_array' from 'keras.preprocessing.image'", "--tf 2."),
    ],
)
def test_the_command_keeps_the_release_that_the_code_needs(log, command):
    assert command in fix_text(explain(log)[0])


@pytest.mark.parametrize(
    ("compiled", "release"),
    [("5110", "1.15"), ("6021", "1.15"), ("7004", "1.13"), (": 7.4.1", "1.14")],
)
def test_cudnns_version_names_the_release_in_either_spelling(compiled, release):
    log = f"Loaded runtime CuDNN library: 5005 but source was compiled with {compiled} (compat"
    assert f"provision create --tf {release}" in fix_text(explain(log)[0])
    assert ("1.11" in explain(log)[0].details.tensorflow) == (compiled == "7004")


@pytest.mark.parametrize(
    ("log", "fix"),
    [
        (
            'File "tensorflow.py", line 2, in <module>\n  tf.keras.datasets\n'
            "AttributeError: 'module' object has no attribute 'keras'",
            "Rename it",
        ),
        (
            "from tensorflow.python.keras._impl.keras.backend import abs\n"
            "ImportError: cannot import name 'abs'",
            "new environment with the same packages",
        ),
        ("Process finished with exit code -1073740791 (0xC0000409)", "`provision doctor`"),
    ],
)
def test_faults_that_dont_name_their_cause(log, fix):
    assert fix in fix_text(explain(log)[0])


def test_a_packages_module_may_be_named_tensorflow():
    assert not explain('File "/env/site-packages/mlflow/tensorflow.py", line 2, in <module>')


NO_CUDART = "ImportError: Could not find 'cudart64_90.dll'. TensorFlow requires that this DLL\n"
OTHER_ERRORS = [
    "ModuleNotFoundError: No module named 'cv2'",
    "TypeError: Descriptors cannot be created directly.",
    "AttributeError: module 'tensorflow' has no attribute 'Session' on TensorFlow 2.4",
]


@pytest.mark.parametrize("question", [NO_CUDART, raised(NO_CUDART), "cudart64_90.dll not found\n"])
@pytest.mark.parametrize(("heading", "bullet"), [("Related", ""), ("## Similar issues", "- ")])
def test_a_pages_list_of_other_errors_changes_nothing(question, heading, bullet):
    titles = "".join(f"{bullet}{error}\n" for error in OTHER_ERRORS)
    assert diagnosed(f"{question}{heading}\n{titles}") == diagnosed(question)


def test_a_list_after_a_traceback_needs_no_heading():
    question = raised(NO_CUDART)
    assert diagnosed(question + "\n".join(OTHER_ERRORS)) == diagnosed(question)


@pytest.mark.parametrize(
    "log",
    [
        f"Related\n{OTHER_ERRORS[1]}",
        f"{CUDNN}related\n{raised(OTHER_ERRORS[1])}",
        raised("ImportError: one") + f"ImportError: two\nImportError: three\n{OTHER_ERRORS[1]}",
    ],
)
def test_a_programs_own_errors_are_not_taken_for_such_a_list(log):
    assert diagnosed(log)[0].details.package == "protobuf"


NO_CUDA_10 = "Could not load dynamic library 'cudart64_100.dll'\n"  # 1.13 to 2.0 open it


@pytest.mark.parametrize(
    "words",
    [
        "I use 1.15",
        "I'm on TF 1.15",
        "We run tf-gpu 1.15",
        "tf==1.15",
        "tensorflow-gpu version 1.15",
        "The project uses TensorFlow r1.15",
        "I use TensorFlow 1.15, because TensorFlow 2.0 breaks my code",
        "TensorFlow 2.0 didn't work, so I installed tensorflow-gpu==1.15",
        "TensorFlow 1.15\nThe TensorFlow contrib module will not be included in TensorFlow 2.0.",
    ],
)
def test_the_release_that_the_writer_names_is_kept(words):
    assert "`provision create --tf 1.15`" in fix_text(diagnosed(f"{words}\n{NO_CUDA_10}")[0])


@pytest.mark.parametrize("words", ["I use numpy 1.15", "It uses 1.15 GB", "For Keras I use 2.3"])
def test_another_number_is_not_taken_for_the_release(words):
    assert diagnosed(f"{words}\n{NO_CUDA_10}") == diagnosed(NO_CUDA_10)


NLTK = "*****\n  Resource punkt not found.\n\n  >>> import nltk\n  >>> nltk.download('punkt')\n"
CUT_SHORT = "Unable to open file (truncated file: eof = 96, stored_eof = 2048)"
TOO_OLD_A_NUMPY = (  # as 2.22.1 printed it with NumPy 1.26.4
    "RuntimeError: module was compiled against NumPy C-API version 0x12 (NumPy 2.0) "
    "but the running NumPy has C-API version 0x11."
)
TOO_NEW_A_NUMPY = (  # as 2.21.0 printed it with NumPy 2.6.0
    "AttributeError: 'builtin_function_or_method' object has no attribute '_tf_api_names' "
    "and no __dict__ for setting new attributes"
)


@pytest.mark.parametrize(
    ("log", "fix"),
    [
        (f"{CUDNN}LookupError:\n{NLTK}", "nltk.downloader punkt"),
        (NLTK, "nltk.downloader punkt"),
        ("Unable to synchronously open file (file signature not found)", "copy it again"),
        (CUT_SHORT, "copy it again"),
        (TOO_OLD_A_NUMPY, "numpy>=2"),
        (TOO_NEW_A_NUMPY, "numpy<2.6"),
        (raised(TOO_NEW_A_NUMPY), "numpy<2.6"),
        (raised(f"OSError: {CUT_SHORT}"), "copy it again"),
    ],
)
def test_a_message_is_known_however_much_of_it_is_pasted(log, fix):
    assert fix in fix_text(diagnosed(log)[0])


@pytest.mark.parametrize("log", ["wandb: W&B API key is configured.", "nltk.download('punkt')"])
def test_a_healthy_run_lacks_nothing(log):
    assert diagnosed(log) == []


def test_a_damaged_model_in_this_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.h5").write_text("version https://git-lfs.github.com/spec/v1\nsize 9\n")
    error = raised("OSError: Unable to open file (file signature not found)")
    log = read(error.replace("f()", "load_model('net.h5')"))
    assert "net.h5" in with_models(diagnose_log(log), log, None)[0].message


@pytest.mark.parametrize(
    "log",
    [
        "OOM when allocating tensor with shape[9,9] on /task:0/device:CPU:0 by allocator cpu",
        "Allocator (mklcpu) ran out of memory trying to allocate 8GiB (rounded to 8589934592)",
        "Allocator (gpu_host_bfc) ran out of memory trying to allocate 1GiB (rounded to 1024)",
    ],
)
def test_the_computers_memory_is_not_taken_for_the_gpus(log):
    (finding,) = diagnosed(log)
    assert finding.message.startswith("The computer's own memory")


@pytest.mark.parametrize("line_end", [" ", "\n[    4.2] NVRM: "])
def test_the_wrong_kernel_modules_explain_why_no_driver_runs(line_end):
    (finding,) = diagnosed(
        f"NVRM: installed in this system requires use of the{line_end}NVIDIA open kernel modules.\n"
        "kernel driver does not appear to be running on this host"
    )
    assert "`-open`" in fix_text(finding)
