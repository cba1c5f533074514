"""Each kind of model, as each Keras saved it, in each format."""

import pytest

from tests.support.cli import Folder
from tests.support.conversions import MAKERS, USUAL, largest_differences, saved_by

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("to", ["keras", "onnx", "tflite"])
@pytest.mark.parametrize("maker", [each for each in MAKERS if each != "keras-1.2"])
def test_they_agree_on_inputs_that_convert_never_saw(tmp_path, real_variables, maker, to):
    user = Folder(tmp_path, real_variables)
    answers = {
        model: user.json("convert", model, "--to", to, "-o", f"{model.stem}.{to}", status=None)
        for model in saved_by(user, maker, *USUAL)
    }

    assert {model.name: each["error"] for model, each in answers.items() if "error" in each} == {}
    differences = largest_differences(user, answers)
    print(maker, to, f"{max(differences):.1e}")
    assert all(each < 1e-4 for each in differences), differences
