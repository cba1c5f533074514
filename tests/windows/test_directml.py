import json

import pytest

from tests.support.verify import SCRIPTS
from tests.windows.folder import WindowsFolder

pytestmark = pytest.mark.slow


def test_directml_trains_code_that_uses_contrib(wine, real_windows_variables, tmp_path):
    """Wine has no Direct3D 12 device to give it, so this is the CPU."""
    folder = WindowsFolder(wine, tmp_path / "project", real_windows_variables)

    said = folder.provision("create", "--tf", "1.15", "--build", "directml").stderr
    result = folder.python(SCRIPTS / "old_code/tf1_model.py", "train", ".", name="tf-1.15")

    assert "telemetry" in said
    assert result.returncode == 0, result.stderr
    losses = json.loads(result.stdout.splitlines()[-1])["losses"]
    assert losses[-1] < losses[0] / 5
