"""What a requirements file's addresses become in the request."""

from tests.unit.test_import_code import read


def requirements_for(tmp_path, line):
    files = {"requirements.txt": f"tensorflow==2.4.1\n{line}\n"}
    return list(read(tmp_path, files).request.requirements)


def test_a_git_address_without_a_name_keeps_its_extras(tmp_path):
    address = "git+https://git.example/lib@v1[a,b]"
    assert requirements_for(tmp_path, address) == [address]
