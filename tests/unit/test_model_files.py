"""Reading saved models, and saying what other files are."""

import base64
import gzip
import json
import pickle
import random
import tracemalloc
import zipfile

import h5py
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provisioner.catalog.models import TABLE, model_rules
from provisioner.catalog.releases import releases
from provisioner.errors import ProvisionError
from provisioner.importers.formats.models import keras_files
from provisioner.importers.formats.models.bytecode import read_function
from provisioner.importers.formats.models.recognition import read_model
from provisioner.importers.versions import known_pythons
from tests.support import models
from tests.support.models import LAMBDAS, LFS_POINTER, field, varint

SEEDED = settings(derandomize=True, max_examples=200, deadline=None)


def written(path, content):
    path.write_bytes(content)
    return path


def refusal(path):
    with pytest.raises(ProvisionError) as raised:
        read_model(path)
    return raised.value


def test_the_tables_cover_the_newest_release():
    newest = list(releases())[-1]
    assert f"that was read: {newest}\n" in TABLE.read_text(), "run python -m tools.model_facts"
    assert set(known_pythons()) <= model_rules()["bytecode"].keys() == LAMBDAS.keys()


@pytest.mark.parametrize("python", LAMBDAS)
def test_bytecode_tells_its_python_and_its_globals(python):
    function = read_function(base64.b64decode(LAMBDAS[python]))

    assert function.pythons == ({"3.6", "3.7"} if python == "3.6" else {python})
    assert function.globals == {"tf", "scale"}


@SEEDED
@given(st.sampled_from(sorted(LAMBDAS)), st.integers(0, 200), st.binary(max_size=6))
def test_damaged_bytecode_is_no_crash(python, place, damage):
    data = base64.b64decode(LAMBDAS[python])
    function = read_function(data[:place] + damage + data[place + len(damage) :])

    assert function is None or function.pythons <= LAMBDAS.keys()
    assert read_function(data[: min(place, len(data) - 1)]) is None


def test_a_model_is_known_by_its_content(tmp_path):
    as_json = json.dumps(models.described() | {"keras_version": "2.2.4"})
    files = {
        "keras-h5": models.h5(tmp_path / "requirements.txt", "2.2.4"),
        "keras-archive": models.archive(tmp_path / "a.h5", "3.1.0"),
        "keras-json": written(tmp_path / "b.yml", as_json.encode("utf-16")),
        "graph": written(tmp_path / "c", models.graph()),
        "text-graph": written(tmp_path / "d", b'node {\n  name: "x"\n  op: "Relu"\n}\n'),
        "meta-graph": written(tmp_path / "e.pb", models.meta_graph("1.14.0")),
    }
    assert [read_model(file).format for file in files.values()] == [*files]


def test_any_part_stands_for_the_whole(tmp_path):
    export = models.saved_model(tmp_path / "export", "1.15.0")
    prefix = models.checkpoint(tmp_path / "run" / "net.ckpt-7", "w", version="1.14.0")
    written(prefix.with_name("checkpoint"), rb'model_checkpoint_path: "C:\\runs\\net.ckpt-7"')

    assert {read_model(p).path for p in export.rglob("*.*")} == {export}
    assert {read_model(p).path for p in (prefix, *prefix.parent.iterdir())} == {prefix}


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (LFS_POINTER, "a Git LFS pointer"),
        (b"<!DOCTYPE html><title>Virus scan warning</title>", "a web page"),
        (b"", "empty"),
        (b"404: Not Found", "text, and not the model"),
        (bytes(5000), "blank at its start"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "a PyTorch model"),
        (pickle.dumps({"weights": [1]}), "a pickle"),
        (field(1, 8) + field(2, "pytorch") + field(7, "graph"), "an ONNX model"),
        (field(1, 8) + field(2, "pytorch") + field(7, bytes(999))[:99], "an ONNX model"),
        (b"\x1c\0\0\0TFL3" + bytes(20), "a TensorFlow Lite model"),
        (b'{"format": "layers-model", "modelTopology": {}}', "a TensorFlow.js model"),
        (b'\x40\0\0\0\0\0\0\0{"w": {}}', "a safetensors file"),
        (gzip.compress(b"model"), "an archive"),
        (random.Random(1).randbytes(9000), "a binary file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_file_is_named(tmp_path, content, what):
    assert f"model.h5 is {what}" in refusal(written(tmp_path / "model.h5", content)).message


def test_other_containers_are_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps(1))
    with h5py.File(tmp_path / "b", "w") as file:
        file["images"] = [1]

    assert "a PyTorch model" in refusal(tmp_path / "a").message
    assert "holds no Keras model" in refusal(tmp_path / "b").message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32", "gb18030"])
@pytest.mark.parametrize("text", ["\n\ntensorflow==2.4  # 模型\n", "", '{"default": {}}'])
def test_text_is_left_to_the_other_readers(tmp_path, text, encoding):
    assert read_model(written(tmp_path / "needs.txt", text.encode(encoding))) is None


def test_a_cut_off_download_is_named(tmp_path):
    export = models.saved_model(tmp_path / "export", "2.4.1", "MatMul")
    files = [
        models.h5(tmp_path / "a.h5", "2.2.4"),
        models.archive(tmp_path / "b.keras", "3.1.0"),
        written(tmp_path / "c.json", json.dumps(models.described()).encode()),
        written(tmp_path / "d.pb", models.graph("MatMul", "Relu")),
        *export.rglob("*.*"),
    ]
    for file in files:
        whole = file.read_bytes()
        error = refusal(written(file, whole[:-9]))
        assert (error.code, error.message[: len(str(file))]) == ("model-damaged", str(file))
        file.write_bytes(whole)


def test_a_saved_model_whose_weights_are_a_pointer(tmp_path):
    export = models.saved_model(tmp_path, "2.4.1")
    models.checkpoint(export / "variables" / "variables", *"abcdefgh")
    written(export / "variables" / "variables.data-00000-of-00001", LFS_POINTER)

    assert "variables.data-00000-of-00001 is a Git LFS pointer" in refusal(export).message


@SEEDED
@given(st.integers(0, 2), st.integers(0, 150), st.binary(min_size=1, max_size=5))
def test_damage_anywhere_is_no_crash(tmp_path_factory, part, place, damage):
    folder = models.saved_model(tmp_path_factory.getbasetemp() / "damaged", "2.4.1", layers=[])
    file = [folder / "saved_model.pb", folder / "variables" / "variables.index"][part % 2]
    file = models.archive(folder / "a.keras", "3.1.0") if part == 2 else file
    whole = file.read_bytes()
    try:
        model = read_model(written(file, whole[:place] + damage + whole[place + len(damage) :]))
        assert model is None or model.path.is_relative_to(folder)
    except ProvisionError as error:
        assert error.code in ("model-damaged", "not-a-model")


def test_a_graphs_weights_are_stepped_over(tmp_path):
    size = 1_900_000_000
    attribute = field(1, "value") + b"\x12" + varint(size)
    node = field(1, "weights") + field(2, "Const") + b"\x2a" + varint(len(attribute) + size)
    with (tmp_path / "large.pb").open("wb") as file:
        file.write(b"\n" + varint(len(node + attribute) + size) + node + attribute)
        file.seek(size, 1)
        file.write(models.node("Const", "value", value=bytes(20_000)) * 300)
        file.write(models.graph("Relu", producer=134))
    read_model(written(tmp_path / "small.pb", models.graph()))  # the imports

    tracemalloc.start()
    model = read_model(tmp_path / "large.pb")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (model.ops, model.producer) == ({"Const", "Const.value", "Placeholder", "Relu"}, 134)
    assert peak < 5_000_000


def test_a_huge_description_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.keras", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr("metadata.json", '{"keras_version": "3.1.0"}')
        file.writestr("config.json", " " * 17_000_000)

    assert refusal(tmp_path / "a.keras").code == "file-too-large"


def test_a_huge_graph_is_refused_with_its_own_limit(tmp_path):
    graph = written(tmp_path / "a.pb", models.graph("Relu", "A" * 13_000_000))

    assert "is over 12 MB" in refusal(graph).message


def test_a_file_that_is_slow_to_read_is_not_said_to_be_cut_off(tmp_path, monkeypatch):
    # The real reader may end before even a limit of 0 is looked at, on a busy machine.
    slow_reader = tmp_path / "python"
    slow_reader.write_text("#!/bin/sh\nexec sleep 600\n")
    slow_reader.chmod(0o755)
    monkeypatch.setattr(keras_files.sys, "executable", str(slow_reader))
    monkeypatch.setattr(keras_files, "_SECONDS_FOR_HDF5", 0)

    assert "took over 0 seconds" in refusal(models.h5(tmp_path / "a.h5", "2.2.4")).message
