"""On real Windows with WSL2: the story that the tests tell under a stand-in. It needs no GPU.

It sets provision's distribution up and removes it, so it refuses to run where there is one.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCRIPTS = Path(__file__).parent.parent / "tests/support/scripts"
COMMAND = [sys.executable, "-I", "-m", "provisioner"]


def provision(*words: str | Path, status: int = 0) -> str:
    print("provision", *map(ascii, map(str, words)), flush=True)
    done = subprocess.run([*COMMAND, *words], stdout=subprocess.PIPE, encoding="utf-8")
    assert done.returncode == status, done.stdout
    return done.stdout.strip()


def trains_and_is_fixed() -> None:
    provision("create", "--tf", "2.21", "--wsl", "--gpu", "RTX 5070", "--no-cuda")
    trained = provision("run", "python", SCRIPTS / "train_lstm.py")
    assert json.loads(trained.splitlines()[-1])["learned"]
    Path("main.py").write_text("import tensorflow, yaml\n")
    assert json.loads(provision("fix", "--json", "python", r".\main.py"))["outcome"] == "runs"
    provision("add", "tqdm")
    provision("run", "sh", "-c", "exit 67", status=67)


def runs_a_notebook_and_a_kernel() -> None:
    source = "import sys, tqdm; print(sys.platform)"
    cell: dict[str, object] = {
        "cell_type": "code",
        "metadata": {},
        "outputs": [],
        "execution_count": None,
    }
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}}
    Path("a b.ipynb").write_text(json.dumps(notebook | {"cells": [cell | {"source": source}]}))
    assert provision("run", "a b.ipynb") == "linux"
    kernel = json.loads(provision("kernel", "--json"))["kernel"]
    drive = [sys.executable, str(SCRIPTS / "drive_kernel.py"), kernel, source, "INTERRUPT"]
    answers = subprocess.check_output(drive).splitlines()[-1]  # after the kernel's own greeting
    assert json.loads(answers) == ["linux", "KeyboardInterrupt"]
    provision("kernel", "--remove")


def a_kill_ends_the_program() -> None:
    script = "touch started; sleep 20; touch survived"
    with subprocess.Popen([*COMMAND, "run", "sh", "-c", script]) as process:
        while not Path("started").exists():
            assert process.poll() is None
            time.sleep(0.1)
        process.kill()
    provision("run", "sleep", "30")  # which keeps the distribution from stopping by itself
    assert not Path("survived").exists()


if __name__ == "__main__":
    assert json.loads(provision("wsl", "--json"))["state"] == "not-set-up"
    os.chdir(tempfile.mkdtemp(prefix="José 田中 & co "))
    trains_and_is_fixed()
    runs_a_notebook_and_a_kernel()
    a_kill_ends_the_program()
    provision("wsl", "remove", "--yes")
