"""What "this environment works" means, for the real tests and the matrix alike.

Each check takes `python(*arguments)`, which runs the environment's own Python, unactivated and
under a stand-in driver, and returns a CompletedProcess with text output.
"""

import json
from pathlib import Path

from provisioner.catalog.components import cudnn_parts
from provisioner.catalog.releases import releases, version_key

SCRIPTS = Path(__file__).parent / "scripts"

# A simulated GPU that suits every release. The hook hides the default one from a CUDA 10 build.
RTX_20 = {"STANDIN_CAPABILITY": "7.5"}


def run_script(python, name, *arguments):
    result = python(SCRIPTS / name, *arguments)
    assert result.returncode == 0, f"{name} failed:\n{result.stdout[-1500:]}{result.stderr[-3000:]}"
    return json.loads(result.stdout.splitlines()[-1])


def lists_gpu(python, minor):
    seen = run_script(python, "list_gpus.py")
    assert seen["tensorflow"].startswith(f"{minor}."), seen
    assert seen["gpus"] == (["/physical_device:GPU:0"] if can_list_gpus(minor) else None), seen
    return seen


def guards_the_gpu(python):
    """For a CUDA 10 build. Here `python` also takes `env`."""
    listing = "print(len(tf.config.experimental.list_physical_devices('GPU')), flush=True)"
    start, end = "import ctypes, os\n", f"\n{listing}\nos._exit(0)"
    chosen = "import tensorflow as tf\nos.environ['CUDA_VISIBLE_DEVICES'] = '0'"
    driver = "ctypes.CDLL('nvcuda.dll' if os.name == 'nt' else 'libcuda.so.1')"
    initialised = f"{driver}.cuInit(0)\nimport tensorflow as tf"

    def listed(capability, code, **variables):
        result = python(
            "-c", start + code + end, env={"STANDIN_CAPABILITY": capability, **variables}
        )
        assert result.returncode == 0, result.stderr[-3000:]
        return int(result.stdout), [n for n in result.stderr.splitlines() if "provision: " in n]

    assert listed("7.5", chosen) == listed("8.6", chosen, PROVISION_ALLOW_GPU="1") == (1, [])
    for code in (chosen, initialised):
        count, (said,) = listed("8.6", code)
        assert count == 0 and "may compute wrong results" in said and "provision upgrade" in said


def can_list_gpus(minor):
    return version_key(minor) >= (1, 14)


def toolkit_works(python, minor, platform):
    release = releases()[minor]
    build = release.cuda_builds[platform]
    parts = [f"{name}:{check}" for name, check in cudnn_parts(platform, build.cudnn).items()]
    report = run_script(python, "check_toolkit.py", *build.libraries, *parts)
    assert set(report["libraries"].values()) == {0}, report
    assert report["libdevice"], report
    assert report["ptxas"] or version_key(release.cuda) < (11,), report


def trains(python):
    report = run_script(python, "train_lstm.py")
    assert report["learned"] and report["reloaded"], report
    return report


def dependencies_agree(python):
    result = python("-m", "pip", "check")
    assert result.returncode == 0, result.stdout + result.stderr


def verify(python, minor, platform):
    """Every check. Returns their names, for the record."""
    lists_gpu(python, minor)
    toolkit_works(python, minor, platform)
    dependencies_agree(python)
    trains(python)
    return ["GPU listed" if can_list_gpus(minor) else "import", "libraries", "pip check", "LSTM"]
