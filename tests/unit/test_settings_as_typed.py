"""A slip in provision.toml or local.toml gets a message that names its cause."""

import pytest

from provisioner.errors import ProvisionError
from provisioner.project.project import Project
from tests.support.repositories import write_files


def error_for(root, local):
    write_files(root, {".provision/local.toml": local})
    with pytest.raises(ProvisionError) as raised:
        Project(root).local("gpu")
    return raised.value


def test_a_no_break_space_is_named(tmp_path):
    write_files(tmp_path, {"provision.toml": "# a\xa0comment\nversion =\xa01\n"})
    with pytest.raises(ProvisionError, match=r"line 2.* no-break space"):
        Project(tmp_path).pick("")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('version = "1"', "`version` must be 1"),
        ("version = 2", "written by a newer provision"),
        ("environments = 1", "`environments` must hold tables"),
        ('[environments.gpu]\ncuda = "false"', "`cuda` must be true or false"),
        ('[environments.gpu]\ncuda-dirs = "/opt/cuda"', "`cuda-dirs` must be a list"),
        ("[environments.gpu]\ncuda-dirs = [1]", "`cuda-dirs` must be a list"),
        ("[environments.gpu]\nprefix = 1", "`prefix` must be text"),
    ],
)
def test_a_wrong_value_in_local_toml_is_named(tmp_path, text, cause):
    error = error_for(tmp_path, text)
    assert error.code == "local-invalid"
    assert cause in error.message
