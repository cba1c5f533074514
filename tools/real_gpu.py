"""On Linux with one real NVIDIA GPU: the driver probe, and the hook's check of the card.

It needs no network. An empty module stands for TensorFlow, and a kernel of our own for its work.
TensorFlow 1.15 must be kept off the card, and 2.19 not: compute capability 8.0 to 9.0.
"""

import os
import subprocess
import tempfile
import venv
from pathlib import Path
from xml.etree import ElementTree

from provisioner.catalog.releases import releases
from provisioner.catalog.stacks import stack_for
from provisioner.cuda.toolkit import Toolkit
from provisioner.install.setup.hook import place_hook
from provisioner.planning.gpu_guard import guard_for_ours
from provisioner.project.request import Request
from provisioner.system.host import Gpu, detect_host

SCRIPTS = Path(__file__).parent.parent / "tests/support/scripts"
IMPORT = "import os, tensorflow"
COMPUTE = "from add_on_gpu import add_on_gpu; print(add_on_gpu())"
COMPUTE_IN_A_FORK = f"""
if os.fork():
    os.wait()
else:
    {COMPUTE}
"""


def expect(what: str, found: object, wanted: object) -> None:
    """Print one check, and stop unless it found what was wanted."""
    print(f"{what}: {found!r}", flush=True)
    assert found == wanted, f"{wanted!r} was expected"


def from_nvidia_smi(field: str) -> str:
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    return subprocess.check_output(command, text=True).strip()


def the_probe_agrees_with_nvidia_smi() -> None:
    host = detect_host()
    capability = int(from_nvidia_smi("compute_cap").replace(".", ""))
    report = ElementTree.fromstring(subprocess.check_output(["nvidia-smi", "-q", "-x"]))

    expect("the GPUs", host.gpus, (Gpu(from_nvidia_smi("name"), capability),))
    expect("the driver", host.driver, from_nvidia_smi("driver_version"))
    expect("the CUDA that it serves", host.driver_cuda, report.findtext("cuda_version"))


class Environment:
    """A venv with the hook that our environment for a release gets."""

    def __init__(self, prefix: Path, minor: str, source: str, idle_gpu_command: str = "") -> None:
        venv.create(prefix, symlinks=True)
        self.python = prefix / "bin/python"
        (site_packages,) = prefix.glob("lib/python*/site-packages")
        (site_packages / "tensorflow.py").touch()

        release = releases()[minor]
        stack = stack_for(release, "linux-64", source)
        assert stack is not None
        place_hook(
            self.python,
            prefix,
            site_packages,
            Toolkit(),
            isolate=True,
            guard=guard_for_ours(release, "linux-64", stack, Request(minor), "mine"),
            idle_gpu_command=idle_gpu_command.split(),
        )

    def run(self, *lines: str, **variables: str) -> tuple[str, str]:
        """Run these lines of Python, and return what they print and what the hook says."""
        done = subprocess.run(
            [self.python, "-c", "\n".join(lines)],
            env={**os.environ, "PYTHONPATH": str(SCRIPTS), **variables},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip(), done.stderr.strip()


def a_card_that_suits_it_computes(suited: Environment) -> None:
    expect("2.19", suited.run(IMPORT, COMPUTE), ("42", ""))
    expect("2.19, in a fork", suited.run(IMPORT, COMPUTE_IN_A_FORK), ("42", ""))


def a_card_that_is_too_new_is_hidden(old: Environment) -> None:
    result, warning = old.run(IMPORT, COMPUTE)
    expect("1.15", result, "None")
    reason = f"may compute wrong results on the {from_nvidia_smi('name')}, so the CPU is used"
    expect(warning, reason in warning, True)

    for card in ("0", from_nvidia_smi("uuid")):
        choose = f"os.environ['CUDA_VISIBLE_DEVICES'] = {card!r}"
        before = old.run(IMPORT, COMPUTE, CUDA_VISIBLE_DEVICES=card)
        expect(f"chosen as {card[:4]} before the import", before, ("None", warning))
        expect("and after it", old.run(IMPORT, choose, COMPUTE), ("None", warning))

    expect("hidden by the user", old.run(IMPORT, COMPUTE, CUDA_VISIBLE_DEVICES="-1"), ("None", ""))
    expect("allowed", old.run(IMPORT, COMPUTE, PROVISION_ALLOW_GPU="1"), ("42", ""))
    expect("without TensorFlow", old.run(COMPUTE), ("42", ""))

    # Once the driver has started, the hook can only ask TensorFlow to pass over the card.
    ask = "import os; os.system('echo $TF_MIN_GPU_MULTIPROCESSOR_COUNT')"
    printed, said = old.run(COMPUTE, IMPORT, ask)
    expect("used before the import", (sorted(printed.split()), said), (["1000000", "42"], warning))


def an_idle_card_is_named(without_cuda: Environment) -> None:
    _, warning = without_cuda.run(IMPORT)
    expect(warning, f"so the {from_nvidia_smi('name')} may stay idle" in warning, True)


if __name__ == "__main__":
    the_probe_agrees_with_nvidia_smi()
    with tempfile.TemporaryDirectory() as scratch:
        a_card_that_suits_it_computes(Environment(Path(scratch, "suited"), "2.19", "pip"))
        a_card_that_is_too_new_is_hidden(Environment(Path(scratch, "old"), "1.15", "conda"))
        an_idle_card_is_named(
            Environment(Path(scratch, "idle"), "2.19", "pip", "provision sync --cuda")
        )
