"""Which of a local package's sources count for a request."""

import pytest

from provisioner.locking.local_sources import LocalSources
from provisioner.project.request import Request
from provisioner.project.requirements import Requirement
from tests.support.repositories import write_files

URL = "https://files.example/lib-1-py3-none-any.whl"
SOURCE = f'[tool.uv.sources]\nlib = {{ url = "{URL}" }}\n'
NEEDS = 'dependencies = ["lib"]\n'
OPTIONAL = 'optional-dependencies = { one = ["lib"], all = ["app[one]"] }\n'


def sources_of(root, text, *asked):
    write_files(root, {"app/pyproject.toml": f'[project]\nname = "app"\n{text}'})
    request = Request("2.4", requirements=tuple(map(Requirement, asked)))
    return LocalSources(request, root, "linux-64", "3.8.18")


@pytest.mark.parametrize(
    ("text", "asked", "counts"),
    [
        (NEEDS + SOURCE, ["./app", "lib"], True),
        (NEEDS + SOURCE, ["./app", "lib @ git+https://git.example/fork"], False),
        ('dynamic = ["dependencies"]\n' + SOURCE, ["./app"], True),
        (OPTIONAL + SOURCE, ["./app"], False),
        (OPTIONAL + SOURCE, ["./app[all]"], True),
        (NEEDS + SOURCE.replace(" }", ", marker = \"os_name == 'nt'\" }"), ["./app"], False),
    ],
)
def test_a_source_counts_where_the_package_needs_it(tmp_path, text, asked, counts):
    assert sources_of(tmp_path, text, *asked).places == ([f"lib @ {URL}"] if counts else [])


def test_a_member_of_the_workspace_is_found(tmp_path):
    workspace = '[tool.uv]\nworkspace.members = ["*"]\nsources.lib.workspace = true\n'
    write_files(tmp_path, {"pyproject.toml": workspace, "a/pyproject.toml": 'project.name = "lib"'})
    assert sources_of(tmp_path, NEEDS, "./app").places == [f"lib @ {(tmp_path / 'a').as_uri()}"]


def test_a_private_index_is_warned_of(tmp_path):
    index = '[[tool.uv.index]]\nname = "ours"\nurl = "https://index.example/simple"\n'
    sources = sources_of(tmp_path, f'{NEEDS}{index}[tool.uv.sources]\nlib.index = "ours"', "./app")
    assert [warning.code for warning in sources.warnings] == ["index-ignored"]
