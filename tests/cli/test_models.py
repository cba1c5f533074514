"""`create --from MODEL`."""

import json
import os
import pty

from tests.support import models


def test_it_makes_the_environment_and_prints_the_line(folder):
    models.h5(folder / "model.h5", "2.4.0")
    result = folder.provision("create", "--from", "model.h5", "--source", "none")

    assert "TensorFlow 2.4: model.h5 was saved by tf.keras 2.4.0" in result.stderr
    assert "model = tf.keras.models.load_model('model.h5', compile=False)" in result.stdout
    assert "with Keras 3, convert it: provision convert model.h5 --to keras" in result.stdout
    assert folder.prefix("tf-2.4").is_dir()


def test_an_onnx_model_leads_to_an_environment_for_it(folder):
    (folder / "model.bin").write_bytes(models.field(1, 8) + models.field(7, "graph"))
    error = folder.error("create", "--from", "model.bin", "--dry-run")

    assert (error["code"], "an ONNX model" in error["message"]) == ("not-a-model", True)
    assert "onnxruntime" in folder.follow(error).stdout


def test_explain_asks_the_model_in_this_folder(folder):
    folder.env |= {"VIRTUAL_ENV": None, "CONDA_PREFIX": None}
    models.h5(folder / "model.h5", "2.4.0", models.lambda_of("3.8"))
    log = "ValueError: bad marshal data (unknown type code)\n"
    first = folder.json("explain", input=log)["findings"][0]

    assert first["message"].startswith("model.h5 was saved by tf.keras 2.4.0, and holds bytecode")
    assert "TensorFlow 2.4.4 on Python 3.8" in folder.follow(first, "--dry-run").stdout


def test_weights_that_either_release_may_have_saved_are_not_guessed_at(folder):
    models.h5(folder / "weights.h5", "2.2.4-tf", whole=False)
    (folder / "predict.py").write_text("import tensorflow as tf\ntf.keras.layers.LSTM(3)\n")
    error = folder.error("create", "--from", ".", "--dry-run")
    plans = [json.loads(folder.follow(error, index=index).stdout) for index in (0, 1)]

    assert error["code"] == "release-ambiguous"
    assert [plan["tensorflow"] for plan in plans] == ["1.15.5", "2.1.4"]

    ours, theirs = pty.openpty()
    os.write(ours, b"\n2\n")  # Enter alone chooses nothing
    process = folder.start("create", "--from", ".", "--dry-run", stdin=theirs, stderr=theirs)
    assert "TensorFlow 2.1.4" in process.communicate()[0] + os.read(ours, 100_000).decode()


def test_an_upgrade_to_keras_3_names_the_model_and_its_conversion(folder):
    text = 'version = 1\n[environments.old]\ntensorflow = "2.10"\nsource = "none"\n'
    (folder / "provision.toml").write_text(text)
    models.h5(folder / "saved" / "model.h5", "2.10.0")
    result = folder.provision("upgrade", "--tf", "2.19", "--no-install", status=None)

    assert "Keras 3 may not load model.h5" in result.stderr
    assert "provision convert saved/model.h5 --to keras" in result.stderr
