"""Real CUDA 10 builds under Wine, with stand-ins for the driver and NVIDIA's libraries."""

import shutil
from functools import partial

import pytest

from tests.support.toolkits import stand_in_toolkit
from tests.support.verify import guards_the_gpu
from tests.windows.folder import WindowsFolder

pytestmark = pytest.mark.wine


@pytest.mark.parametrize("minor", ["1.15", "2.3"])
def test_it_lists_an_rtx_20_and_not_an_rtx_30(wine, real_windows_variables, minor):
    path = wine.folder()
    folder = WindowsFolder(wine, path, real_windows_variables)
    try:
        toolkit, cudnn = stand_in_toolkit(folder / "nvidia", minor, "win-64")
        folder.provision("create", "--tf", minor, "--cuda-dir", toolkit, "--cuda-dir", cudnn)
        guards_the_gpu(partial(folder.python, name=f"tf-{minor}"))
    finally:
        shutil.rmtree(folder.path.parent)
