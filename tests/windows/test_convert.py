"""`convert` on Windows' own wheels. Linux makes the models, and checks the results again."""

import shutil

import pytest

from tests.support.cli import Folder
from tests.support.conversions import largest_differences, saved_by
from tests.support.wine import MICROSOFTS_RUNTIME
from tests.windows.folder import WindowsFolder

pytestmark = pytest.mark.wine


@pytest.mark.parametrize(
    ("maker", "name", "to"), [("keras-2.2.4", "recurrent", "keras"), ("2.10", "dense", "onnx")]
)
def test_it_converts_and_agrees(wine, real_windows_cache, real_variables, maker, name, to):
    variables = real_windows_cache | {"WINEDLLOVERRIDES": MICROSOFTS_RUNTIME}
    windows = WindowsFolder(wine, wine.folder(), variables)
    linux = Folder(windows.path, real_variables)
    (model,) = saved_by(linux, maker, name)
    shutil.copy(model, windows / "José 田中.h5")
    answer = windows.json("convert", "José 田中.h5", "--to", to, timeout=1200)

    assert largest_differences(linux, {model: answer})[0] < 1e-4
