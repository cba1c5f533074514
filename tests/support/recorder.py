"""Whether a card would load the GPU code that real TensorFlow hands to its driver.

A driver of ours saves each module, and NVIDIA's ptxas stands for the real driver's compiler.
Nothing is computed, and the kernels inside cuBLAS and cuDNN aren't seen.
"""

import re
import struct
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from uv import find_uv_bin

from tests.support.cli import run
from tests.support.standins import SOURCES
from tests.support.verify import SCRIPTS
from tests.support.work import cached
from tools.gpu_code import FATBIN, gpu_code

DRIVERS_COMPILER = "nvidia-cuda-nvcc-cu12==12.9.86"
REPLACED = ("libcudart.so.*", "libcublas.so.*", "libcublasLt.so.*", "libcudnn.so.*")


@dataclass(frozen=True)
class Recording:
    failure: str  # the end of the program's output, if it failed
    modules: int
    refusals: list[str]

    @property
    def is_clean(self) -> bool:
        return self.modules > 0 and not (self.failure or self.refusals)


class Recorder:
    """For an environment whose libraries are NVIDIA's wheels."""

    def __init__(self, prefix: Path, folder: Path) -> None:
        self.python, self.folder = prefix / "bin/python", folder
        self.nvidia = next(prefix.glob("lib/python3.*/site-packages/nvidia"))
        folder.mkdir(parents=True)
        header = (self.nvidia / "cuda_runtime/include/cuda.h").read_text()
        cudnn = next(self.nvidia.glob("cudnn/include/cudnn_version*.h")).read_text()
        versions = re.findall(r"#define (CUDNN_M..OR) (\d+)", cudnn)
        versions += [("RUNTIME_VERSION", re.findall(r"#define CUDA_VERSION (\d+)", header)[0])]
        self.options = [f"-D{name}={value}" for name, value in versions]
        self.options += [f"-I{path}" for path in self.nvidia.glob("cuda_*/include")]
        driver_calls = set(re.findall(r"\bcu[A-Z]\w+", header))
        self.libraries = [
            self._build("libcuda.so.1", "recording_driver.c", driver_calls),
            self._build("libnvidia-ml.so.1", "nvml.c", set()),
        ]
        for pattern in REPLACED:
            real = next(self.nvidia.glob(f"*/lib/{pattern}"))
            self.libraries.append(self._build(real.name, "recording_runtime.c", _exports(real)))

    def _build(self, name, source, functions):
        """Each of `functions` that the source lacks does nothing, and reports success."""
        rest = self.folder / "rest.s"
        entries = "".join(f".weak {f}\n.type {f}, @function\n{f}:\n" for f in sorted(functions))
        rest.write_text(f"{entries}xor %eax, %eax\nret\n")
        linker = f"-Wl,-z,noexecstack,--default-symver,-soname,{name}"
        command = ["gcc", "-shared", "-fPIC", *self.options, linker, SOURCES / source, rest]
        built = run([*command, "-o", self.folder / name])
        assert built.returncode == 0, built.stderr
        return name

    def record(self, capability: int, script: Path = SCRIPTS / "use_kernels.py") -> Recording:
        with tempfile.TemporaryDirectory() as saved:
            variables = {
                "LD_LIBRARY_PATH": self.folder,
                "LD_PRELOAD": " ".join(self.libraries),
                "STANDIN_CAPABILITY": capability / 10,
                "STANDIN_MODULES": saved,
            }
            ran = run([self.python, script], env=variables)
            modules = {path.read_bytes() for path in Path(saved).iterdir()}
        refusals = sorted(filter(None, (refusal(module, capability) for module in modules)))
        failure = f"status {ran.returncode}: {ran.stderr[-3000:]}" if ran.returncode else ""
        return Recording(failure, len(modules), refusals)


def refusal(module: bytes, capability: int) -> str:
    """Why a card of that compute capability wouldn't load the module, or ""."""
    if module.startswith(b"\x7fELF"):
        # From version 8 of NVIDIA's ABI, the capability is the flags' second byte.
        (flags,) = struct.unpack_from("<I", module, 48)
        machine_code, sources = [(flags >> 8 if module[8] >= 8 else flags) & 0xFF], []
    elif module.startswith(FATBIN):
        entries = list(gpu_code(module))
        machine_code = [entry.capability for entry in entries if not entry.is_ptx]
        sources = [e.text() for e in entries if e.is_ptx and e.capability <= capability]
    else:
        machine_code, sources = [], [module]
    if any(sm // 10 == capability // 10 and sm <= capability for sm in machine_code):
        return ""
    if not sources:
        return f"it holds only machine code, for {machine_code}"
    return assembly_error(sources[-1], capability)


def assembly_error(ptx: bytes, capability: int) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "module.ptx").write_bytes(ptx)
        # A card also takes the code that is for it alone, which ptxas must be told.
        card = f"sm_{capability}a" if b".target sm_%da" % capability in ptx else f"sm_{capability}"
        done = run([_ptxas(), f"--gpu-name={card}", "module.ptx"], cwd=scratch)
    return (done.stderr.strip() or f"status {done.returncode}") if done.returncode else ""


@cache
def _ptxas():
    def install(folder):
        command = [find_uv_bin(), "pip", "install", "--python", sys.executable, "--target", folder]
        run([*command, DRIVERS_COMPILER], check=True)

    return cached("ptxas", DRIVERS_COMPILER, install) / "nvidia/cuda_nvcc/bin/ptxas"


def _exports(library):
    listing = run(["nm", "--dynamic", "--defined-only", library], check=True).stdout
    return set(re.findall(r" T (_*cu\w+)", listing))
