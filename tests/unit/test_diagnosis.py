"""What `explain` makes of the error that ended a run, with no environment to look at."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioner.explain.diagnosis import diagnose_log, with_next_steps
from provisioner.explain.log import Log
from provisioner.failure.rules.logtext import BLOCK_BYTES
from provisioner.failure.typos import module_meant
from tests.unit.test_explain import CASES, MISSING, fix_text, seeded

SITE = "/home/ann/my env/lib/python3.8/site-packages"


def read(text):
    return Log.read(io.BytesIO(text.encode()))


def diagnosed(text):
    return with_next_steps(diagnose_log(log := read(text)), log, is_examined=False)


def raised(error, *files):
    frames = "".join(f'  File "{file}", line 3, in f\n    f()\n' for file in ("run.py", *files))
    return f"Traceback (most recent call last):\n{frames}{error}\n"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_what_the_rules_know_stays_first(case):
    assert diagnosed(case["log"])[0].code in case["causes"]


@pytest.mark.parametrize("form", [raised, str], ids=["traceback", "last line"])
@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("ValueError: cannot reshape array of size 5 into shape (2,2)", "own-error"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'a.csv'", "own-error"),
        ("KeyError: 'label'", "unexplained"),
        ("AttributeError: module 'tensorflow' has no attribute 'Session'", "dependency-mismatch"),
        ("ModuleNotFoundError: No module named 'cv2'", "package-missing"),
    ],
)
def test_a_warning_about_the_gpu_isnt_the_cause_of_another_error(form, error, cause):
    findings = diagnosed(f"{MISSING}\n{form(error)}")
    assert [each.code for each in findings] == [cause, "library-missing"]


def test_it_is_the_cause_of_an_error_about_the_gpu():
    error = raised("AssertionError: Not enough GPU hardware devices available")
    assert [each.code for each in diagnosed(f"{MISSING}\n{error}")] == ["library-missing"]


@pytest.mark.parametrize("cut", [0, 10, 60, 5000])
def test_the_last_error_is_read_across_two_blocks(cut):
    noise = "step 1\n" * (BLOCK_BYTES // 7 + 1)
    log = read(noise[: BLOCK_BYTES - cut - 1] + "\n" + raised("KeyError: 'x'", f"{SITE}/a/b.py"))
    assert (log.failure.headline, log.script, log.modules) == ("KeyError: 'x'", "run.py", ["a.b"])


@pytest.mark.parametrize(
    ("error", "meant"),
    [
        ("AttributeError: module 'keras.layers' has no attribute 'Conv2d'", "Conv2D"),
        ("AttributeError: module 'tensorflow' has no attribute 'reduce_maen'", "reduce_mean"),
        ("ImportError: cannot import name 'Sequentail' from 'keras.models'", "Sequential"),
        ("NameError: name 'modle' is not defined. Did you mean: 'model'?", "model"),
    ],
)
def test_a_typo_gets_the_name_that_was_meant(error, meant):
    (finding,) = diagnosed(error)
    assert (finding.code, fix_text(finding)) == ("own-error", f"It looks misspelt: write {meant}.")


@pytest.mark.parametrize("name", ["placeholder", "Variable", "EarlyStopping", "ModelCheckpoint"])
def test_a_real_name_is_no_typo(name):
    error = f"AttributeError: module 'tensorflow' has no attribute '{name}'"
    assert diagnosed(error)[0].code == "dependency-mismatch"


@pytest.mark.parametrize(
    ("log", "fix"),
    [
        ("ModuleNotFoundError: No module named 'sklearn'", "`pip install scikit-learn`"),
        ("ModuleNotFoundError: No module named 'tensorflow_hub'", "`pip install tensorflow-hub`"),
        ("ImportError: cannot import name 'imresize' from 'scipy.misc'", "'scipy<1.3' pillow`"),
        ("AttributeError: module 'PIL.Image' has no attribute 'ANTIALIAS'", "versions of pillow"),
        (raised("TypeError: odd", f"{SITE}/yaml/x.py"), "`provision fix python run.py`"),
        ("No matching distribution found for tensorflow<2,>=1.14", "create --tf 1.15`"),
        ("No matching distribution found for tensorflow-gpu~=2.3.0", "create --tf 2.3`"),
        ("No matching distribution found for pandas", "--with pandas`"),
        ("Could not find the DLL(s) 'msvcp140_1.dll'", "`winget install"),
        ("ann@pc:/mnt/c/work$ cuInit: CUDA_ERROR_NO_DEVICE", "`wsl.exe --update`"),
        ("[PhysicalDevice(name='/physical_device:CPU:0', device_type='CPU')]", "provision doctor"),
    ],
)
def test_the_first_fix(log, fix):
    assert fix in fix_text(diagnosed(log)[0]).splitlines()[0]


def test_a_module_that_no_table_knows_is_left_to_fix():
    (finding,) = diagnosed(raised("ModuleNotFoundError: No module named 'commentjson'"))
    assert finding.code == "package-missing"
    assert [fix.action.options for fix in finding.fixes] == [("python", "run.py")]


@pytest.mark.parametrize(
    ("package", "cause"), [("tensorflow", "environment-broken"), ("mine", "dependency-mismatch")]
)
def test_what_tensorflow_lacks_of_itself_is_a_bad_install(package, cause):
    error = "ModuleNotFoundError: No module named 'tensorflow.tools.api'"
    script = raised(error, f"{SITE}/{package}/__init__.py").replace(" in f", " in <module>")
    cell = "ImportError   Traceback (most recent call last)\n<ipython-input-1-d13> in <module>()\n"
    cell += f"{SITE}/{package}/__init__.py in <module>()\n---> 23 import x\n\n{error}"
    assert [diagnosed(log)[0].code for log in (script, cell)] == [cause, cause]


def test_wsl_is_mentioned_only_inside_it():
    assert "wsl.exe" not in fix_text(diagnosed("cuInit: CUDA_ERROR_NO_DEVICE")[0])


@pytest.mark.parametrize("file", ["--yes.py", "$(id).py", "<stdin>", f"{SITE}/pip/__main__.py"])
def test_only_a_plain_file_of_the_users_becomes_part_of_a_command(file):
    assert read(raised("KeyError: 1").replace("run.py", file)).script == ""


def test_the_environments_that_paths_name():
    windows = r"C:\Users\Ann B\envs\tf\Lib\site-packages\keras\x.py"
    log = read(raised("KeyError: 1", f"{SITE}/a/b.py", windows))
    assert log.prefixes == [r"C:\Users\Ann B\envs\tf", "/home/ann/my env"]


@seeded
@given(st.sampled_from(["Key", "Import", "Attribute", "Name", "Type"]), st.text(max_size=40))
def test_no_error_is_a_dead_end(kind, message):
    assert diagnosed(raised(f"{kind}Error: {message}"))[0].fixes


@pytest.mark.parametrize("module", ["_ctypes", "_sqlite3", "_lzma", "tkinter", "_tkinter"])
def test_a_missing_part_of_python_is_no_typo(module):
    (finding,) = diagnosed(raised(f"ModuleNotFoundError: No module named '{module}'"))
    assert finding.code == "package-missing"
    assert finding.message == f"{module} is a part of Python itself, which this Python lacks."


@pytest.mark.parametrize(
    ("module", "meant"),
    [("_yaml", ""), ("pipes", ""), ("Tensorflow", "tensorflow"), ("ctyps", "ctypes")],
)
def test_only_an_unknown_module_is_a_typo(module, meant):
    assert module_meant(module, others=["piper"]) == meant


def test_a_misspelt_variable_keeps_its_case():
    (finding,) = diagnosed("NameError: name 'X_train' is not defined. Did you mean: 'x_train'?")
    assert finding.message == "Name 'X_train' is not defined."


@pytest.mark.parametrize("name", ["rfft2D", "rfft2d", "irfft", "irfft3D"])
def test_a_name_that_the_table_omits_is_not_taken_for_its_neighbour(name):
    error = f"AttributeError: module 'tensorflow._api.v2.signal' has no attribute '{name}'"
    (finding,) = diagnosed(error)
    assert finding.message == f"This TensorFlow or Keras lacks tf.signal.{name}."
    assert "misspelt" not in fix_text(finding)


@pytest.mark.parametrize(
    ("module", "name", "hint", "meant"),
    [
        ("keras.models", "Sequencial", "", "Sequential"),
        ("keras.layers", "Desne", "", "Dense"),
        ("keras.layers", "Dence", "", "Dense"),
        ("keras.layers", "Flaten", "", "Flatten"),
        ("keras.layers", "LSMT", "", "LSTM"),
        ("keras.layers", "Imput", "", "Input"),
        ("tensorflow", "matmull", "", "matmul"),
        ("tensorflow.nn", "sofmax", "", "softmax"),
        ("keras.layers", "Dence", ". Did you mean: 'Dense'?", "Dense"),
        ("tensorflow.signal", "rfft2D", ". Did you mean: 'rfft2d'?", "rfft2d"),
    ],
)
def test_a_typo_is_named_with_no_claim_about_other_releases(module, name, hint, meant):
    (finding,) = diagnosed(f"AttributeError: module '{module}' has no attribute '{name}'{hint}")
    assert finding.message.startswith("This TensorFlow or Keras lacks")
    assert fix_text(finding) == f"It looks misspelt: write {meant}."


def test_a_name_of_another_release_is_no_typo_whatever_python_suggests():
    error = "AttributeError: module 'tensorflow' has no attribute 'ceil'. Did you mean: 'cell'?"
    assert diagnosed(error)[0].code == "dependency-mismatch"


@pytest.mark.parametrize(
    "code", ["nltk.download('punkt')", "os.system('wandb login')", "errors = [GatedRepoError]"]
)
def test_a_line_of_code_does_not_show_what_is_missing(code):
    log = raised("NameError: name 'x' is not defined").replace("    f()", f"    {code}")
    assert diagnosed(log)[0].code == "unexplained"


def test_nor_does_code_that_is_pasted_below_the_error():
    log = raised("NameError: name 'nltk' is not defined") + "My code:\nnltk.download('punkt')\n"
    assert diagnosed(log)[0].code == "unexplained"
