"""Real TensorFlow and NVIDIA's real DLLs, for a user whose name isn't ASCII."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import pytest

from tests.support import verify
from tests.support.standins import stand_in_library
from tests.support.toolkits import stand_in_libraries
from tests.windows.folder import WindowsFolder

RELEASES = [
    pytest.param("2.10", marks=pytest.mark.wine),
    pytest.param("2.4", marks=pytest.mark.slow),
]


@pytest.fixture(scope="module", params=RELEASES)
def real(request, wine, real_windows_variables):
    home = wine.drive_c / "users/José 田中"
    home.mkdir(exist_ok=True)
    folder = WindowsFolder(wine, Path(tempfile.mkdtemp(dir=home)), real_windows_variables)
    folder.minor = request.param
    try:
        folder.provision("create", "--tf", folder.minor, "--source", "pip", "--name", "real")
        yield folder
    finally:
        shutil.rmtree(folder.path)


def test_it_works_with_wrong_dlls_first_on_path(real, tmp_path):
    # Each of these fails to load, so only the environment's own can make the checks pass.
    for library in stand_in_libraries(tmp_path, real.minor, "win-64").values():
        stand_in_library(library, needs=["absent.dll"])
    verify.verify(partial(real.python, name="real", path=[tmp_path]), real.minor, "win-64")


def test_without_the_hook_the_familiar_message_is_back(real):
    result = real.python(verify.SCRIPTS / "list_gpus.py", name="real", env={"PROVISION_HOOK": "0"})
    assert "Could not load dynamic library 'cudart64_110.dll'" in result.stderr
    assert '"gpus": []' in result.stdout


def test_ptxas_cannot_open_files_there_as_the_warning_says(real, tmp_path):
    def assembles(folder):
        (folder / "empty.ptx").write_text(".version 6.0\n.target sm_70\n.address_size 64\n")
        ptxas = real.prefix("real") / "share/provision/cuda/bin/ptxas.exe"
        real.run([ptxas, "-arch=sm_75", folder / "empty.ptx", "-o", folder / "empty.cubin"])
        return (folder / "empty.cubin").exists()

    assert assembles(tmp_path) and not assembles(real.path)
