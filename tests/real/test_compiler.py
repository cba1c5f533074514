import os
import re
import shutil
from pathlib import Path

import pytest

from provisioner.catalog.releases import releases, version_key
from tests.support.cli import REPOSITORY, Folder, run
from tests.support.standins import build_driver
from tests.support.verify import SCRIPTS
from tests.support.work import own_project
from tools.gpu_code import gpu_code
from tools.matrix.linux import LINUX, complete_driver, linkable_toolkit, linked_symbols

pytestmark = pytest.mark.slow

WAYS = ("one_call", "two_steps", "guide")
CASES = [
    ("1.15", "conda", 75),
    ("2.4", "conda", 86),
    ("2.10", "pip", 89),
    ("2.15", "pip", 90),
    ([*releases()][-1], "pip", 120),
]


def has_machine_code(library, capability):
    held = {code.capability for code in gpu_code(library.read_bytes()) if not code.is_ptx}
    return any(sm // 10 == capability // 10 and sm <= capability for sm in held)


@pytest.mark.parametrize(("minor", "source", "capability"), CASES)
def test_an_op_builds_in_the_usual_ways_and_runs(
    tmp_path, real_variables, minor, source, capability
):
    folder = Folder(own_project(tmp_path / "project"), real_variables)
    shutil.copytree(REPOSITORY / "tests/data/op", folder.path, dirs_exist_ok=True)
    options = ("--source", source, "--gpu", f"sm_{capability}", "--compiler")
    assert "nvcc" in folder.json("create", "--tf", minor, *options)["checked"]["tools"]

    folder.provision("run", "bash", "build.sh", *WAYS)

    ran = folder.provision("run", "python", "load.py", *WAYS)
    assert ran.stdout.splitlines() == [f"{way} [2.0, 3.0]" for way in WAYS]
    for library in (folder / f"{way}.so" for way in WAYS):
        assert has_machine_code(library, capability), library
        # None of its calls may go to TensorFlow's CUDA runtime.
        wanted = run(["nm", "--dynamic", "--undefined-only", library], check=True).stdout
        assert not re.findall(r" _*cuda[A-Z]\w+", wanted)
    code = "import shutil; print(shutil.which('ptxas'))"
    assert "provision/compiler" not in folder.evaluate(code, name=f"tf-{minor}")


@pytest.mark.parametrize("minor", [m for m in releases() if (1, 5) <= version_key(m) <= (2, 4)])
def test_an_op_reads_the_gpus_record_as_tensorflows_binary_does(tmp_path, real_variables, minor):
    folder = Folder(own_project(tmp_path / "project"), real_variables)
    shutil.copytree(REPOSITORY / "tests/data/op", folder.path, dirs_exist_ok=True)
    options = ["--no-cuda"]
    if releases()[minor].cuda_builds[LINUX].linked:
        symbols = linked_symbols(minor, tmp_path / "wheel", real_variables["PROVISION_CACHE_DIR"])
        toolkit, cudnn, _ = linkable_toolkit(tmp_path / "toolkit", minor, symbols)
        complete_driver(build_driver(tmp_path / "driver"), symbols)
        options = ["--cuda-dir", toolkit, "--cuda-dir", cudnn]
        folder.env |= {"LD_LIBRARY_PATH": tmp_path / "driver", "STANDIN_CAPABILITY": "7.0"}
    folder.provision("create", "--tf", minor, "--compiler", *options)
    site = next(folder.prefix(f"tf-{minor}").glob("lib/python3.*/site-packages"))
    (binary,) = site.glob("tensorflow*/python/_pywrap_tensorflow_internal.so")
    exported = run(["nm", "--dynamic", "--defined-only", binary], check=True).stdout
    (function,) = re.findall(
        r"_ZN10tensorflow\d+Get(?:Cuda|Gpu)LaunchConfigEiRKN5Eigen9GpuDeviceE\b", exported
    )

    shared = ("--shared", "-Xcompiler", "-fPIC", "-I", binary.parent.with_name("include"))
    folder.provision("run", "nvcc", "grid.cu", "-o", "grid.so", "-arch=sm_90", *shared)
    wrapped = ("-Xlinker", "--wrap=cudaGetDeviceProperties_v2", "-arch=sm_90")
    folder.provision("run", "nvcc", "own_record.cu", "-o", "own_record", *wrapped)

    # 46 multiprocessors of 256 threads, in blocks of 512. A field at another offset reads as 0.
    chosen = folder.provision("run", "python", "grid.py", function)
    assert chosen.stdout.split() == [str(1 << 24), "512", "23"]
    assert folder.provision("run", "./own_record").stdout == "Stand-in 46 1536\n"


@pytest.mark.skipif("STYLEGAN2" not in os.environ, reason="set it to a clone of NVlabs/stylegan2")
def test_stylegan2_builds_its_ops_unchanged(tmp_path, real_variables):
    clone = shutil.copytree(Path(os.environ["STYLEGAN2"]), tmp_path / "stylegan2")
    folder = Folder(own_project(clone), real_variables)
    name = folder.json("create", "--from", ".", "--gpu", "RTX 2080")["name"]

    ran = folder.python(SCRIPTS / "stylegan2_ops.py", name=name)

    assert "loaded fused_bias_act up_fir_dn2d" in ran.stderr, ran.stderr
    built = [*clone.glob("dnnlib/tflib/_cudacache/*.so")]
    assert len(built) == 2 and all(has_machine_code(library, 75) for library in built)
