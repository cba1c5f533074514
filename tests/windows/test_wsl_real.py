"""An RTX 50 on Windows, from no distribution to training: real TensorFlow in the stand-in."""

import json
import shutil

import pytest

from tests.support import verify
from tests.support.cli import REPOSITORY
from tests.support.notebooks import notebook
from tests.support.wsl import windows_jupyter_runs
from tests.windows.folder import WindowsFolder

pytestmark = pytest.mark.wine
RTX_5070 = {"STANDIN_CAPABILITY": "12.0", "STANDIN_NAME": "NVIDIA GeForce RTX 5070"}
GPUS = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"


def test_wsl_from_nothing_to_a_kernel(wine, machine, real_windows_cache):
    path = wine.folder("José 田中 & co")
    jupyter = {"JUPYTER_DATA_DIR": path.parent / "jupyter"}
    folder = WindowsFolder(wine, path, machine.variables | real_windows_cache | RTX_5070 | jupyter)

    def python(*arguments):
        return folder.provision("run", "python", *arguments)

    assert (
        "Ready" in folder.provision("create", "--tf", "2.21", "--wsl", "--gpu", "RTX 5070").stdout
    )
    assert not list(machine.ours.root.glob("usr/bin/python*"))
    assert (
        "/usr/lib/wsl/lib/libcuda"
        in python("-c", f"{GPUS}; print(*open('/proc/self/maps'))").stdout
    )
    verify.lists_gpu(python, "2.21")
    verify.trains(python)

    (folder / "main.py").write_text(f"import yaml\n{GPUS}\n")
    fixing = wine.provision("fix", "--json", "python", r".\main.py", cwd=path, env=folder.env)
    fixed = json.loads(fixing.stdout)
    assert (fixed["outcome"], fixed["changes"][0]["change"]) == ("runs", "pyyaml"), fixed
    folder.provision("add", "tqdm")
    ran = folder.provision("run", notebook(folder / "a b.ipynb", "import tqdm, yaml", GPUS))
    assert ran.stdout == "1\n"
    assert windows_jupyter_runs(folder, folder.json("kernel")["kernel"], [GPUS]) == ["1"]
    assert json.loads(folder.provision("doctor", "--json").stdout)["gpus_listed"] == 1
    shutil.rmtree(path.parent)


def test_the_script_for_real_wsl_passes_under_the_stand_in(wine, machine, real_windows_cache):
    env = machine.variables | real_windows_cache | {"STANDIN_CAPABILITY": "none"}
    wine.run([wine.python, REPOSITORY / "tools/real_wsl.py"], env=env, check=True)
    assert not machine.service.distributions
