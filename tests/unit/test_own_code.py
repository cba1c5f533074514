"""What `fix` says of a module of the project's own that can't be imported."""

import pytest

from provisioner.catalog.releases import releases
from provisioner.failure.failure import Failure, Frame
from provisioner.failure.symptoms import missing_module
from provisioner.fix.environment import Environment
from provisioner.fix.own_code import own_module_problem
from provisioner.project.request import Request
from tests.support.repositories import write_files


@pytest.mark.parametrize(
    ("folder", "arguments"),
    [
        (".", "--proto_path=. --python_out=. ./api/box.proto"),
        ("api", "--proto_path=.. --python_out=.. ../api/box.proto"),
        ("tools/old", "--proto_path=../.. --python_out=../.. ../../api/box.proto"),
    ],
)
def test_protoc_writes_the_same_file_from_any_folder(tmp_path, monkeypatch, folder, arguments):
    write_files(tmp_path, {"api/box.proto": "", "api/main.py": "", "tools/old/main.py": ""})
    monkeypatch.chdir(tmp_path / folder)
    environment = Environment(tmp_path, tmp_path / "env", Request("2.4"), releases()["2.4"], "3.8")
    failure = Failure("ModuleNotFoundError", "No module named 'api.box_pb2'")

    (fix,) = own_module_problem("api.box_pb2", failure, environment).fixes

    assert fix.action.options == ("protoc", *arguments.split())


def problem_with(root, monkeypatch, files, error):
    """The problem for a failed import in the first of the project's `files`."""
    write_files(root, dict.fromkeys(files.split(), ""))
    monkeypatch.chdir(root)
    environment = Environment(root, root / "env", Request("2.4"), releases()["2.4"], "3.8")
    frame = Frame(str(root / files.split()[0]), 1, is_own=True)
    failure = Failure("ImportError", error, (frame,))
    return own_module_problem(missing_module(failure), failure, environment)


@pytest.mark.parametrize(
    ("files", "module", "arguments"),
    [
        ("main.py box.proto", "box_pb2", ". . ./box.proto"),
        ("main.py my-box.proto", "my_box_pb2", ". . ./my-box.proto"),
        ("main.py protos/box.proto", "box_pb2", "./protos . ./protos/box.proto"),
        ("app/main.py app/box.proto a/box.proto", "box_pb2", "./app ./app ./app/box.proto"),
        ("main.py protos/box.proto", "protos.box_pb2", ". . ./protos/box.proto"),
        ("main.py api/a.py protos/box.proto", "api.box_pb2", "./protos ./api ./protos/box.proto"),
    ],
)
def test_a_module_is_generated_where_python_looks(tmp_path, monkeypatch, files, module, arguments):
    (fix,) = problem_with(tmp_path, monkeypatch, files, f"No module named '{module}'").fixes
    start, out, file = arguments.split()
    assert fix.action.options == ("protoc", f"--proto_path={start}", f"--python_out={out}", file)


def test_a_module_that_is_imported_from_its_package(tmp_path, monkeypatch):
    error = "cannot import name 'box_pb2' from 'api'"
    problem = problem_with(tmp_path, monkeypatch, "main.py api/box.proto", error)
    assert problem.message.startswith("api.box_pb2 is generated from")


def test_a_service_takes_the_compiler_of_grpc(tmp_path, monkeypatch):
    error = "No module named 'box_pb2_grpc'"
    (fix,) = problem_with(tmp_path, monkeypatch, "main.py box.proto", error).fixes
    assert "--grpc_python_out=." in fix.action.then.options


@pytest.mark.parametrize(
    ("files", "module", "said"),
    [
        ("main.py box.proto out/box_pb2.py", "box_pb2", "where Python doesn't look"),
        ("api/main.py api/box.proto", "api.box", "has no module api.box"),
        ("api/main.py api/box.c", "api.box_pb2", "has no module api.box_pb2"),
    ],
)
def test_what_protoc_would_not_supply(tmp_path, monkeypatch, files, module, said):
    assert said in problem_with(tmp_path, monkeypatch, files, f"No module named '{module}'").message
