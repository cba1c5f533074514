"""`create --from` where the project's pins, its date and the index disagree."""

import re
import shlex
import tomllib

import pytest
import yaml

from tests.support.cli import Folder
from tests.support.packages import build_conda_package, build_sdist, build_wheel
from tests.support.repositories import write_files

# Each version's day of upload. Every other file's is 2020-01-01.
UPLOADS = {"steady-2.0": "2023-01-01", "young-1.0": "2022-01-01", "young-2.0": "2023-01-01"}
UPLOADS |= {"opener-2.0": "2022-01-01", "tracker-0.1": "2016-01-01"}


@pytest.fixture(scope="module")
def index(registry, tmp_path_factory):
    own = registry.copy(tmp_path_factory.mktemp("settling") / "registry")
    for name in ("base", "steady", "young"):
        for version in ("1.0", "2.0", *(("3.0", "4.0") if name == "base" else ())):
            build_wheel(own.index, name, version, {})
    for name in ("left", "right"):
        build_wheel(own.index, name, "1.0", {}, ["base>=2"])
        build_wheel(own.index, name, "0.1", {}, ["base"])
    build_sdist(own.index, "mpi4py", "3.0", {"setup.py": "raise SystemExit('no mpicc')"})
    refused = {"setup.py": "raise SystemExit('invalid specifier')"}
    build_sdist(own.index, "opener", "1.0", refused)
    build_wheel(own.index, "opener", "2.0", {})
    build_wheel(own.index, "topics", "0.1", {})
    build_wheel(own.index, "topics", "3.0", {}, ["opener"])
    build_sdist(own.index, "games", "1.0", {"games.py": ""})
    build_sdist(own.index, "games", "1.1", refused)
    build_sdist(own.index, "broken", "1.0", {}).write_bytes(b"not an archive")
    build_wheel(own.index, "tracker", "0.1", {})
    build_wheel(own.index, "tracker", "1.0", {}, ["young"])
    build_wheel(own.index, "wants-newer", "1.0", {}, ["steady>=2", "protobuf<4"])
    build_wheel(own.index, "wants-2-10", "1.0", {}, ["tensorflow>=2.10"])
    build_wheel(own.index, "wants-2-10", "0.1", {})
    for name in ("tensorflow", "tensorflow-cpu"):
        for version in ("2.9.1", "2.10.0"):
            build_wheel(own.index, name, version, {})
    build_conda_package(own.channel, "physics", "1.0", {}, ["python >=3.12"])
    build_conda_package(own.channel, "mpi4py", "3.0", {}, ["python"])
    own.reindex()
    for page in own.index.glob("*/index.html"):
        page.write_text(re.sub(r'<a href="([^-]+-[\d.]+\d)', dated, page.read_text()))
    return own


def dated(link):
    return f'<a data-upload-time="{UPLOADS.get(link[1], "2020-01-01")}T00:00:00Z" href="{link[1]}'


@pytest.fixture
def project(folder, index):
    folder.env |= index.variables()
    return folder


def create(project, requirements, *options, date=None, **keywords):
    write_files(project.path, {"requirements.txt": f"tensorflow==2.4.1\n{requirements}"}, date)
    return project.json(
        "create", "--from", ".", "--source=none", "--no-install", *options, **keywords
    )


def locked(project):
    packages = yaml.safe_load((project / "tf-2.4.conda-lock.yml").read_text())["package"]
    return {p["name"]: p["version"] if p["manager"] == "pip" else "conda" for p in packages}


def test_the_date_holds_and_a_younger_package_takes_its_oldest(project):
    result = create(project, "steady\nyoung\nmpi4py", date="2021-06-01")

    assert locked(project).items() >= {"steady": "1.0", "young": "1.0", "mpi4py": "conda"}.items()
    assert result["as_of"] == "2021-06-01"
    assert [w["code"] for w in result["warnings"]] == ["newer-than-date", "taken-from-conda"]


def test_a_date_takes_no_version_that_was_years_stale_by_then(project):
    create(project, "tracker", date="2021-06-01")
    assert locked(project).items() >= {"tracker": "1.0", "young": "1.0"}.items()


def test_a_date_blocks_nothing_that_is_added(project):
    create(project, "steady", date="2021-06-01")
    for package in ("wants-newer", "base"):
        project.provision("add", "--no-install", package)
    assert locked(project)["steady"] == "2.0"


def test_a_release_that_fits_every_requirement_comes_before_a_pin_that_is_moved(project):
    files = {"requirements.txt": "tensorflow>=2.9,<2.11\nwants-2-10==1.0"}
    write_files(project.path, files, "2022-06-01")
    result = project.json("create", "--from", ".", "--source=none", "--no-install", "--python=3.8")

    assert (result["name"], result["requirements"]) == ("tf-2.10", ["wants-2-10==1.0"])
    assert result["evidence"]["tensorflow"] == ["it fits every requirement, and 2.9 doesn't"]


def test_a_broken_source_archive_is_no_fault_of_the_network(project):
    options = ("--tf=2.4", "--source=none", "--no-install", "--with=broken")
    assert project.json("create", *options, status=1)["error"]["code"] == "build-failed"


def test_many_dependencies_are_counted_and_not_listed(project):
    project.provision("create", "--tf=2.4", "--source=none", "--no-install")
    lines = project.provision("add", "--no-install", "ipykernel").stdout.splitlines()
    assert lines[0].startswith("  + ipykernel ") and "other packages" in lines[1]


def test_the_lock_of_an_earlier_try_does_not_steer_another_release(project):
    def create_2_10():
        options = ("--tf", "2.10", "--python=3.8", "--source=none", "--no-install")
        project.json("create", "--from", ".", *options)
        return tomllib.loads((project / "provision.toml").read_text())["environments"]["tf-2.10"]

    write_files(project.path, {"train.py": "import tensorflow"})
    at_once = create_2_10()
    for name in ("provision.toml", "tf-2.10.conda-lock.yml"):
        (project / name).unlink()
    project.json("create", "--tf", "2.4", "--with=steady", "--source=none", "--no-install")

    assert create_2_10() == at_once


def test_a_projects_own_lock_is_read_where_there_is_nothing_else(project):
    options = ("--source=none", "--no-install")
    project.json("create", "--tf", "2.4", "--with=steady", *options)
    project.json("create", "--from", ".", "--tf", "2.10", *options)

    assert "name: steady" in (project / "tf-2.10.conda-lock.yml").read_text()


def test_the_fewest_pins_are_loosened_by_the_least(project):
    pins = "left==1.0\nright==1.0\nbase==1.0"
    (warning,) = create(project, pins)["warnings"]

    assert warning["message"].startswith("base==1.0 became base==2.0: ")
    request = tomllib.loads((project / "provision.toml").read_text())["environments"]["tf-2.4"]
    assert sorted(request["requirements"]) == ["base==2.0", "left==1.0", "right==1.0"]
    assert create(project, pins)["lock_written"] is False


def test_a_pin_that_is_named_in_a_conflict_but_need_not_move_stays_as_written(project):
    (warning,) = create(project, "left>=1\nbase==1.0")["warnings"]
    assert warning["message"].startswith("base==1.0 became base==2.0: ")
    assert '"left>=1"' in (project / "provision.toml").read_text()


def test_an_override_wins_over_a_packages_own_requirement(project, tmp_path):
    create(project, "left==1.0\nsteady", "--override", "base==1.0", "--without", "steady")
    assert locked(project)["base"] == "1.0" and "steady" not in locked(project)

    other = Folder(tmp_path / "other", project.env)
    copied = other.json("create", "--from", project / "provision.toml", "--dry-run")
    assert (copied["requirements"], copied["overrides"]) == (["left==1.0"], ["base==1.0"])


def test_a_typed_clash_is_named_with_a_command_that_works(project):
    options = (
        "--tf",
        "2.4",
        "--python",
        "3.8",
        "--no-install",
        "--with",
        "left==1.0",
        "--with=base<2",
    )
    error = project.error("create", *options)

    assert error["message"].splitlines()[1:] == ["  left>=1.0 needs base>=2"]
    project.provision(*shlex.split(error["fix"].partition("provision ")[2]))
    assert locked(project)["base"] == "2.0"


def test_an_index_without_dates_is_used_as_it_is(folder):
    result = create(folder, "leaf", date="2021-06-01")

    assert [warning["code"] for warning in result["warnings"]] == ["date-ignored"]
    assert locked(folder)["leaf"] == "2.0"


def test_a_source_that_does_not_build_gives_way_to_a_later_wheel_or_an_earlier_source(project):
    create(project, "topics\ngames", date="2021-06-01")

    assert locked(project).items() >= {"topics": "3.0", "opener": "2.0", "games": "1.0"}.items()


def test_a_conda_package_with_no_build_for_the_python_is_left_out(project):
    listed = "dependencies: [python=3.8, physics, native-tool, pip: [tensorflow==2.4.1]]"
    write_files(project.path, {"environment.yml": listed})
    result = project.json("create", "--from", ".", "--source=none", "--no-install")

    assert result["conda_requirements"] == ["native-tool"]
    assert "Left out physics" in result["warnings"][-1]["message"]
