"""What a requirements file's addresses become in the request."""

import pytest

from tests.unit.test_import_code import read

WHEEL = "https://files.example/lib-1.0-py3-none-any.whl"


def requirements_for(tmp_path, line):
    files = {"requirements.txt": f"tensorflow==2.4.1\n{line}\n"}
    return list(read(tmp_path, files).request.requirements)


def test_a_git_address_without_a_name_keeps_its_extras(tmp_path):
    address = "git+https://git.example/lib@v1[a,b]"
    assert requirements_for(tmp_path, address) == [address]


@pytest.mark.parametrize("query", ["?download=1", "?from=a/b"])
def test_a_wheel_is_recognised_before_a_query(tmp_path, query):
    assert requirements_for(tmp_path, WHEEL + query) == [f"lib @ {WHEEL}{query}"]


def test_tensorflows_wheel_gives_the_release_before_a_query(tmp_path):
    line = "https://files.example/tensorflow-2.4.1-cp37-cp37m-linux_x86_64.whl?download=1"
    request = read(tmp_path, {"requirements.txt": line}).request
    assert (request.tensorflow, request.python) == ("2.4.1", "3.7")


def test_githubs_archive_is_recognised_before_a_query(tmp_path):
    line = "https://github.com/someone/lib/archive/v1.zip?download=1"
    assert requirements_for(tmp_path, line) == ["git+https://github.com/someone/lib@v1"]
