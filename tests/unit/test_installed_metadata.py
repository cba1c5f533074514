"""What an installed distribution says of its needs and its origin, and what `why` makes of it."""

import json
import os

import pytest

from provisioner.install.edits import edited_in_wheels
from provisioner.locking.graph import Graph
from provisioner.locking.model import Package, PlatformLock
from provisioner.locking.reasons import Reasons
from provisioner.planning.plan import make_plan
from provisioner.project.request import Request
from provisioner.project.requirements import Requirement
from provisioner.python_env.distributions import installed_in
from provisioner.python_env.metadata import is_from_source_tree
from provisioner.system.host import Host


def installed(site, file, content):
    """The distributions in `site`, once `tool` is there with that file among its metadata."""
    (site / "tool-1.0.dist-info").mkdir()
    (site / "tool-1.0.dist-info" / file).write_bytes(content)
    return installed_in(site)


def test_a_wheels_own_bytecode_is_no_edit_when_python_writes_it_anew(tmp_path):
    names = ["tool.py", "tool.cpython-39.pyc"]  # NumPy 1.26.4 ships such a file
    record = "".join(f"{name},sha256=other,3\n" for name in names)
    distributions = installed(tmp_path, "RECORD", record.encode())
    os.utime(tmp_path / "tool-1.0.dist-info/RECORD", (1, 1))
    for name in names:
        (tmp_path / name).write_text("new")

    assert list(edited_in_wheels([*distributions.values()])) == [tmp_path / "tool.py"]


def reasons_for_leaf(request, distributions=None):
    """What `why` says of `leaf`, in a lock where `tool` needs it."""
    packages = [
        Package("conda", "python", "3.10.0", ""),
        Package("pip", "tensorflow", "2.10.1", ""),
        Package("pip", "tool", "1.0", "", dependencies={"leaf": "*"}),
        Package("pip", "leaf", "1.2", ""),
    ]
    graph = Graph(PlatformLock("linux-64", "", "none", "", packages))
    reasons = Reasons(graph, make_plan(request, Host("linux-64")), installed=distributions)
    return reasons.of(graph.distributions["leaf"])


@pytest.mark.parametrize(
    ("metadata", "needed"),
    [
        (b"Requires-Dist: a b c\nRequires-Dist: Leaf<2\n", "leaf<2"),
        (b"Requires-Dist: leaf<3; extra == 'all'\n", "leaf<3"),
        (b"Requires-Dist: leaf<3; os_name == 'nt'\n", "it"),
        (b"Author: Jos\xe9\nRequires-Dist: leaf<2\n", "it"),
    ],
)
def test_why_reads_what_it_can_of_a_dependants_bounds(tmp_path, metadata, needed):
    (reason,) = reasons_for_leaf(Request("2.10"), installed(tmp_path, "METADATA", metadata))
    assert reason.text == f"tool 1.0 needs {needed}"


@pytest.mark.parametrize(
    ("folder", "details", "is_the_users"),
    [
        (".", {"dir_info": {}}, True),
        ("gone", {"dir_info": {"editable": True}}, True),
        ("gone", {"vcs_info": {"vcs": "git"}}, True),
        ("feedstock_root/build_artifacts/work", {"dir_info": {}}, False),  # as in conda's packages
        ("tool.whl", {"archive_info": {}}, False),
    ],
)
def test_which_packages_are_the_users_own_builds(tmp_path, folder, details, is_the_users):
    origin = json.dumps({"url": (tmp_path / folder).as_uri(), **details}).encode()
    tool = installed(tmp_path, "direct_url.json", origin)["tool"]
    assert is_from_source_tree(tool) == is_the_users


@pytest.mark.parametrize("key", ["requirements", "overrides"])
@pytest.mark.parametrize(
    ("versions", "is_dated"), [("==1.2", False), ("==1.2,<2", False), ("==1.*", True), ("<2", True)]
)
def test_the_date_holds_for_all_but_an_exact_pin(key, versions, is_dated):
    request = Request("2.10", as_of="2023-01-01", **{key: (Requirement(f"leaf{versions}"),)})

    assert ("leaf" not in request.pinned_exactly) == is_dated
    assert ("date" in [each.kind for each in reasons_for_leaf(request)]) == is_dated
