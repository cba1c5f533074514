"""Keeps TensorFlow off the GPUs that are too new for its libraries, where results may be wrong.

Placed by provision, and called by the hook just before TensorFlow is imported. The driver is asked
in a child, because a process that has initialised CUDA can't use it again after a fork.
"""

import ctypes
import json
import os
import subprocess
import sys
from typing import Any, Dict, List, Optional, Tuple

VISIBLE, ORDER = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"
NO_DEVICES = "-1"
_TIME_LIMIT = 120  # seconds; a driver that was idle first wakes each of its cards
_CREATE_NO_WINDOW = 0x08000000

Gpu = Tuple[str, int]  # its name, and 86 for compute capability 8.6

_driver: Any = __import__("_provision_driver")


class Guard:
    """`ways` gives each generation that is too new, by its first capability, a command.

    `ops` is empty, or what the environment's compiler needs: a CUDA, a capability and a driver.
    """

    def __init__(self, python: str, build: str, ways: Dict[int, str], ops: List[str]) -> None:
        self.python, self.build, self.ways, self.ops = python, build, ways, ops
        self.drivers_cuda = 0  # the major version that it serves
        # What the program has asked for. The driver is shown what `_apply` leaves of it.
        self.asked = {name: os.environ.get(name) for name in (VISIBLE, ORDER)}
        self.every: Optional[List[Gpu]] = None  # None: the driver didn't answer
        self.has_spoken = False
        self.putenv, self.unsetenv = os.putenv, getattr(os, "unsetenv", None)

    def start(self) -> None:
        self.every = self._gpus({VISIBLE: None})
        if self.every is not None and all(map(self._is_safe, self.every)):
            return
        if _is_cuda_initialised():
            # Too late to hide one card. TensorFlow itself passes over those with too few cores.
            self.putenv("TF_MIN_GPU_MULTIPROCESSOR_COUNT", "1000000")
            self._say(self.every, has_others=False)
        self._apply()
        self._follow_changes()

    def _is_safe(self, gpu: Gpu) -> bool:
        return gpu[1] < min(self.ways) and self._runs_ops(gpu)

    def _runs_ops(self, gpu: Gpu) -> bool:
        return not self.ops or (
            self.drivers_cuda >= int(self.ops[0]) and gpu[1] >= int(self.ops[1])
        )

    def _gpus(self, changes: Dict[str, Optional[str]]) -> Optional[List[Gpu]]:
        """Those that the driver shows under these variables, in its order."""
        said = _ask_driver(self.python, changes)
        if said is None:
            return None
        self.drivers_cuda = int(said.get("cuda", "").partition(".")[0] or 0)
        return list(said.get("gpus", []))

    def _apply(self) -> None:
        """Leaves visible only the safe ones among those that the program asked for."""
        asked, safe = self.asked[VISIBLE], []
        if asked is not None and asked.strip()[:1] in ("", "-"):
            shown: Optional[List[Gpu]] = []
        elif self.every and any(map(self._is_safe, self.every)):
            shown = self._gpus(self.asked)  # only the driver knows what each entry names
            entries = asked.split(",") if asked else map(str, range(len(self.every)))
            safe = [entry for entry, gpu in zip(entries, shown or []) if self._is_safe(gpu)]
        else:
            shown = self.every
        self.putenv(VISIBLE, ",".join(safe) or NO_DEVICES)
        if shown is None or len(safe) < len(shown):
            self._say(shown, has_others=bool(safe))

    def _follow_changes(self) -> None:
        """Scripts often choose their GPU after the import. The driver reads that at first use."""

        def putenv(name: Any, value: Any) -> None:
            if os.fsdecode(name) != VISIBLE:
                self.putenv(name, value)
            self._note(os.fsdecode(name), os.fsdecode(value))

        def unsetenv(name: Any) -> None:
            if os.fsdecode(name) != VISIBLE and self.unsetenv:
                self.unsetenv(name)
            elif os.fsdecode(name) != VISIBLE:  # Windows before Python 3.9
                self.putenv(name, "")
            self._note(os.fsdecode(name), None)

        # Before Python 3.9, each of the mappings has its own reference to these.
        for holder in (os, os.environ, getattr(os, "environb", os.environ)):
            vars(holder).update(putenv=putenv, unsetenv=unsetenv)

    def _note(self, name: str, value: Optional[str]) -> None:
        if name in self.asked and self.asked[name] != value:
            self.asked[name] = value
            self._apply()

    def _say(self, gpus: Optional[List[Gpu]], has_others: bool) -> None:
        if self.has_spoken or not sys.stderr:
            return
        self.has_spoken = True
        why, way = self._reason(next((gpu for gpu in gpus or [] if not self._is_safe(gpu)), None))
        instead = "that GPU is hidden" if has_others else "the CPU is used"
        sys.stderr.write("provision: {}, so {}. {}\n".format(why, instead, way))
        sys.stderr.flush()

    def _reason(self, gpu: Optional[Gpu]) -> Tuple[str, str]:
        """Why it is hidden, and what gets it back."""
        if gpu is None:
            why = "NVIDIA's driver didn't say whether the GPU suits {}".format(self.build)
            return why, "PROVISION_ALLOW_GPU=1 skips that check."
        name, capability = gpu
        if capability >= min(self.ways):
            generation = max(first for first in self.ways if first <= capability)
            why = "{} may compute wrong results on the {}".format(self.build, name)
            return why, "To use that GPU, run: " + self.ways[generation]
        why = "ops from this environment's nvcc would fail on the {}, often silently".format(name)
        way = "They need driver {} or later, and a GPU newer than Kepler.".format(self.ops[2])
        return why, way + " If you use none, set PROVISION_ALLOW_GPU=1."


def tell_of_idle_gpu(python: str, command: str) -> None:
    """For an environment that lacks NVIDIA's libraries. With no driver, no child is started."""
    said = _driver.first_loadable(_driver.CUDA) and _ask_driver(python, {})
    if said and said.get("gpus") and sys.stderr:
        text = "provision: this environment was installed without NVIDIA's libraries, so the {} "
        text += "may stay idle. To use it, run: {}\n"
        sys.stderr.write(text.format(said["gpus"][0][0], command))
        sys.stderr.flush()


def _ask_driver(python: str, changes: Dict[str, Optional[str]]) -> Optional[Dict[str, Any]]:
    """Its answer under these variables, or None."""
    variables = {k: v for k, v in {**os.environ, **changes}.items() if v is not None}
    try:
        answer = subprocess.check_output(
            [python, "-I", "-S", _driver.__file__, "--gpus"],
            env=variables,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_TIME_LIMIT,
            creationflags=_CREATE_NO_WINDOW if os.name == "nt" else 0,
        )
        return dict(json.loads(answer.splitlines()[-1]))
    except (OSError, ValueError, IndexError, subprocess.SubprocessError):
        return None


def _is_cuda_initialised() -> bool:
    """Another library may have done that, and the driver reads its variables only once."""
    cuda = _driver.first_loadable(_driver.CUDA)
    return bool(cuda) and cuda.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0
