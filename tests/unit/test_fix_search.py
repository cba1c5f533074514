"""`fix`'s searches, on made-up versions. Nothing is installed or run."""

import datetime
import random
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.version import Version

from provisioner.catalog.data import load
from provisioner.catalog.names import canonical
from provisioner.catalog.releases import releases
from provisioner.engines.index import Published
from provisioner.failure.failure import Failure, Frame
from provisioner.fix import versions as versions_module
from provisioner.fix.change import Change, bounded
from provisioner.fix.diagnosis import Diagnosis
from provisioner.fix.environment import Environment
from provisioner.fix.probes.runner import ProbeRunner
from provisioner.fix.report import _shortened
from provisioner.fix.run import Run
from provisioner.fix.search import Verdict, minimise, nearest, nearest_version
from provisioner.fix.strategies import (
    SEARCHES,
    cpu_build,
    missing_package,
    other_dates,
    other_release,
    suspect_versions,
)
from provisioner.problems import Edit, adding
from provisioner.project.request import Request
from provisioner.project.requirements import Requirement
from provisioner.system.host import Gpu, Host
from provisioner.system.prefix import this_platform

# Each of these has versions 1.0 to 9.0, one a year from 2017.
PACKAGES = ("frames", "arrays", "drawing")
GTX_1080, RTX_4090 = Gpu("GTX 1080", 61), Gpu("RTX 4090", 89)


class Table:
    """An oracle whose program is a function of the versions."""

    def __init__(self, verdict):
        self.verdict, self.tried = verdict, set()

    def judge(self, change):
        chosen = dict.fromkeys(PACKAGES, 9)
        for each in map(Requirement, change.edit.add.get("requirements", ())):
            chosen[each.name] = max(n for n in range(1, 10) if f"{n}.0" in each.parsed.specifier)
        self.tried.add(tuple(chosen.values()))
        found = self.verdict(SimpleNamespace(**chosen))
        return {True: Verdict.PASSES, False: Verdict.SAME}.get(found, found)


@pytest.fixture
def diagnose(tmp_path, monkeypatch):
    wheel = {Tag("py3", "none", "any"): ""}
    index = {Version(f"{n}.0"): Published(wheel, day=f"{2016 + n}-01-01") for n in range(1, 10)}
    monkeypatch.setattr(versions_module, "published", lambda name: index)
    site = tmp_path / "lib/python3.10/site-packages"
    needs = {"frames": "Requires-Dist: arrays\n"}
    for name in (*PACKAGES, "tensorflow"):
        (info := site / f"{name}-9.0.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {name}\n{needs.get(name, '')}")
        (info / "RECORD").write_text(f"{name}/__init__.py,,\n")

    def diagnose(raised_in, minor="2.10", gpus=(), request=None, code="", python="3.10", **fields):
        (script := tmp_path / f"main{random.random()}.py").write_text(code)
        frames = (
            Frame(str(script), 1, is_own=True),
            Frame(str(site / raised_in / "__init__.py"), 1),
        )
        fields = {"kind": "ValueError", "message": "odd"} | fields
        failure = Failure(frames=frames, loaded=frozenset([*PACKAGES, "tensorflow"]), **fields)
        request = request or Request(minor, sources={this_platform(): "pip"})
        environment = Environment(Path(), tmp_path, request, releases()[minor], python)
        probes = ProbeRunner(environment, tmp_path, None)
        return Diagnosis(failure, Run(), environment, Host(this_platform(), gpus), probes)

    return diagnose


def first_of(strategy, diagnosis, oracle=None):
    return str(next(strategy.changes(diagnosis, oracle), ""))


def test_the_nearest_version_that_cures_is_found_in_few_trials():
    chance = random.Random(2)
    for _ in range(500):
        series, patches = chance.randrange(1, 40), chance.randrange(1, 4)
        versions = [Version(f"1.{s}.{p}") for s in range(series) for p in range(patches)]
        versions = versions[:: chance.choice([1, -1])]
        first, tried = chance.randrange(len(versions)), set()

        def judge(version, first=first, versions=versions, tried=tried):
            tried.add(version)
            return Verdict.PASSES if versions.index(version) >= first else Verdict.SAME

        if judge(max(versions[-patches:])).is_cure:  # a series is judged by its best patch
            assert nearest_version(versions, judge) == versions[first]
            assert len(tried) <= 12


def test_a_window_is_found_before_the_versions_that_are_too_old_to_run():
    for start in range(1, 16):
        verdicts = [Verdict.SAME] * start + [Verdict.PASSES] + [Verdict.UNUSABLE] * (16 - start)
        assert nearest(range(17), verdicts.__getitem__) == start


def test_a_run_of_versions_that_cannot_be_installed_hides_no_nearer_cure():
    verdicts = [
        Verdict.SAME,
        *[Verdict.PASSES] * 2,
        *[Verdict.UNUSABLE] * 7,
        *[Verdict.PASSES] * 20,
    ]
    assert nearest(range(30), verdicts.__getitem__) == 1


def test_where_nothing_cures_three_trials_say_so_and_one_is_the_far_end():
    tried = []
    assert nearest(range(50), lambda index: tried.append(index) or Verdict.SAME) is None
    assert len(tried) == 3 and 49 in tried


def test_only_the_parts_that_are_needed_stay():
    chance = random.Random(3)
    for _ in range(300):
        parts = list(range(chance.randrange(1, 30)))
        needed = set(chance.sample(parts, min(len(parts), chance.randrange(1, 4))))
        assert set(minimise(parts, lambda these, needed=needed: needed <= set(these))) == needed


def test_a_suspect_goes_back_no_farther_than_it_must(diagnose):
    oracle = Table(lambda has: has.frames <= 6)
    assert first_of(suspect_versions, diagnose("frames"), oracle) == "frames<7"


def test_an_old_version_gets_what_it_needs_of_its_own_time(diagnose):
    def verdict(has):
        return Verdict.UNUSABLE if has.frames <= 4 and has.arrays > 7 else has.frames <= 4

    assert first_of(suspect_versions, diagnose("frames"), Table(verdict)) == "arrays<8, frames<5"


@pytest.fixture
def few_new_wheels(diagnose, monkeypatch, tmp_path):
    """Versions before 8 have wheels for Python 3.9 alone."""
    for_old_python = Published({Tag("cp39", "none", "any"): ""})
    for_any_python = Published({Tag("py3", "none", "any"): ""})
    index = {Version(f"{n}.0"): for_old_python if n < 8 else for_any_python for n in range(1, 10)}
    monkeypatch.setattr(versions_module, "published", lambda name: index)
    for python in ("3.11", "3.14"):
        (tmp_path / f"lib/python{python}").symlink_to("python3.10")


@pytest.mark.parametrize(
    ("minor", "python", "kind", "cure"),
    [
        ("2.22", "3.14", "ValueError", "TensorFlow 2.15, Python 3.9, frames<5"),
        ("2.22", "3.14", "KeyError", ""),
        ("2.15", "3.11", "ValueError", ""),
    ],
)
def test_a_new_python_does_not_hide_the_version_that_cures(
    diagnose, few_new_wheels, minor, python, kind, cure
):
    diagnosis = diagnose("frames", minor, python=python, kind=kind)

    changes = suspect_versions.on_an_older_release(diagnosis, Table(lambda has: has.frames <= 4))
    assert str(next(changes, "")) == cure
    assert suspect_versions.on_an_older_release in SEARCHES


@pytest.mark.parametrize(("ignored", "newest"), [((), 2), (("frames",), 4)])
def test_an_older_releases_cap_holds_unless_it_is_ignored(
    diagnose, few_new_wheels, monkeypatch, ignored, newest
):
    cap = {"package": "frames", "allowed": "<3", "releases": "==2.15", "reason": ""}
    monkeypatch.setitem(load("caps"), "caps", [cap])
    request = Request("2.22", sources={this_platform(): "pip"}, ignore_caps=ignored)
    diagnosis = diagnose("frames", "2.22", request=request, python="3.14")

    changes = suspect_versions.on_an_older_release(diagnosis, Table(lambda has: has.frames <= 4))
    assert str(next(changes)).endswith(f"frames<{newest + 1}")


def test_dates_find_packages_that_nothing_names_and_only_their_bounds_are_saved(diagnose):
    oracle = Table(lambda has: has.arrays <= 3 and has.drawing <= 7)
    assert other_dates.changes in SEARCHES
    assert set(first_of(other_dates, diagnose("frames"), oracle).split(", ")) == {
        "arrays<4",
        "drawing<8",
    }


def test_dates_leave_the_users_pins_alone(diagnose):
    request = Request("2.10", requirements=(Requirement("arrays==9.0"),))
    oracle = Table(lambda has: has.arrays <= 3)
    assert first_of(other_dates, diagnose("frames", request=request), oracle) == ""


def test_a_day_gives_the_newest_version_that_had_come_out(diagnose):
    frames = versions_module.Versions(diagnose("frames").environment, "frames")
    days = [datetime.date(year, 6, 1) for year in (2010, 2020, 2030)]
    assert [str(frames.on_day(day)) for day in days] == ["1.0", "4.0", "9.0"]
    assert Version("4.0") in SpecifierSet(frames.at_most(Version("4.0")))


def ladder(diagnosis):
    never = SimpleNamespace(judge=lambda _: Verdict.SAME)
    return [str(each) for each in other_release.changes(diagnosis, never) if not each.obstacle]


def test_other_releases_are_tried_only_for_an_error_that_involves_tensorflow(diagnose):
    assert ladder(diagnose("frames")) == []
    assert ladder(diagnose("tensorflow", "2.18"))[:3] == [
        "compat keras2",
        "TensorFlow 2.15",
        "TensorFlow 2.10",
    ]


@pytest.mark.parametrize(
    ("kind", "message", "is_involved"),
    [
        ("KeyError", "'mae'", True),
        ("AttributeError", "module 'arrays' has no attribute 'x'", False),
    ],
)
def test_a_models_data_involves_tensorflow_in_another_package(diagnose, kind, message, is_involved):
    code = "import frames, tensorflow; history = tensorflow.fit(); frames.Table(history)['mae']"
    assert bool(ladder(diagnose("frames", code=code, kind=kind, message=message))) == is_involved


def test_an_error_in_a_packages_file_that_imports_tensorflow_involves_it(diagnose, tmp_path):
    (folder := tmp_path / "lib/python3.10/site-packages/drawing").mkdir()
    (folder / "__init__.py").write_text("def explain(model):\n    import tensorflow\n")
    assert ladder(diagnose("drawing"))


def test_code_for_the_standalone_keras_gets_its_earlier_versions_too(diagnose):
    diagnosis = diagnose("tensorflow", code="import keras.layers")
    old_enough = SimpleNamespace(
        judge=lambda change: (
            Verdict.PASSES if re.search(r"<=(1|2\.[01])", str(change)) else Verdict.SAME
        )
    )
    last = list(other_release.changes(diagnosis, old_enough))[-1]
    assert str(last) == "TensorFlow 1.15, keras<=2.1.6"


def cured_by(*minors):
    return SimpleNamespace(
        judge=lambda change: (
            Verdict.PASSES if change.edit.set.get("tensorflow") in minors else Verdict.SAME
        )
    )


@pytest.mark.parametrize(
    ("minor", "curing", "nearest_one"),
    [
        ("2.10", ("2.3", "2.4", "2.5", "2.6", "2.7"), "2.7"),
        ("2.15", ("2.10",), "2.10"),
        ("2.11", ("2.12", "2.13", "2.14", "2.15"), "2.12"),
        ("1.15", ("1.8", "1.9", "1.10"), "1.10"),
        ("1.9", ("1.8",), "1.8"),
    ],
)
def test_the_nearest_release_that_cures_is_found(diagnose, minor, curing, nearest_one):
    error = {"kind": "TypeError", "message": "f() got an unexpected keyword argument 'a'"}
    on_the_cpu = Request(minor, sources={this_platform(): "none"})
    diagnosis = diagnose("tensorflow", minor, request=on_the_cpu, **error)
    found = list(other_release.changes(diagnosis, cured_by(*curing)))
    assert str(found[-1]) == f"TensorFlow {nearest_one}"


def test_graph_mode_is_no_cure_for_an_op_that_failed(diagnose):
    classes = ("tensorflow.python.framework.errors_impl.OpError",)
    for graphs in ("compat v1", "TensorFlow 1.15"):
        assert graphs in ladder(diagnose("tensorflow"))
        assert graphs not in ladder(diagnose("tensorflow", classes=classes))


@pytest.mark.parametrize(
    ("minor", "name", "first"),
    [
        ("2.10", "tensorflow.placeholder", "compat v1"),
        ("2.4", "tensorflow.keras.layers.Rescaling", "TensorFlow 2.6"),
        ("2.18", "tensorflow.keras.layers.LocallyConnected1D", "compat keras2"),
    ],
)
def test_the_table_of_names_gives_the_least_change(diagnose, minor, name, first):
    assert str(next(diagnose("tensorflow", minor).releases.with_name(name))) == first


@pytest.mark.parametrize(("gpu", "can_be_kept"), [(GTX_1080, True), (RTX_4090, False)])
def test_a_release_that_the_gpu_rules_out_is_tried_but_not_kept(diagnose, gpu, can_be_kept):
    last = list(diagnose("tensorflow", gpus=(gpu,)).releases.with_name("tensorflow.placeholder"))[
        -1
    ]
    assert str(last).startswith("TensorFlow 1.15")
    assert can_be_kept == (last.obstacle is None)


def test_the_release_stays_if_another_python_is_enough(diagnose):
    code = "import tensorflow as tf\nif False:\n    tf.contrib.slim\n"
    on_the_cpu = Request("2.10", sources={this_platform(): "none"})
    options = diagnose("frames", request=on_the_cpu, code=code).releases
    assert options.to_python(["3.7"]) == Edit({"python": "3.7"})
    assert options.to_python(["3.6"]).set["tensorflow"] == "1.15"  # it has to move anyway


def test_the_cpus_build_is_offered_only_where_there_is_no_gpu(diagnose):
    message = "libcuda.so.1: cannot open shared object file: No such file or directory"
    error = {"kind": "ImportError", "message": message, "text": f"ImportError: {message}"}
    assert first_of(cpu_build, diagnose("tensorflow", "1.13", **error)) == "source none"
    assert first_of(cpu_build, diagnose("tensorflow", "1.13", (GTX_1080,), **error)) == ""


def test_a_missing_program_comes_from_conda(diagnose):
    diagnosis = diagnose("frames", text="RuntimeError: sh: ffprobe: command not found")
    assert first_of(missing_package, diagnosis) == "ffmpeg from conda"


def test_a_later_release_replaces_the_mode_and_the_python_of_an_earlier_change():
    first = Change(Edit({"compat": "v1", "python": "3.7"}, {"requirements": ("keras<3", "a<2")}))
    both = first.then(Change(Edit({"tensorflow": "1.15"}, drop=("keras",)))).then(
        Change(adding("a<1"))
    )
    assert str(both) == "TensorFlow 1.15, a<1, no keras"


@pytest.mark.parametrize(
    ("asked", "written"),
    [
        ("pandas", "pandas<2"),
        ("pandas[excel]>=1.1,<3", "pandas[excel]>=1.1,<2"),
        ("pandas==2.1", "pandas<2"),
        ("Pandas>=2", "Pandas<2"),
        ("pandas @ https://files.example/a.whl", "pandas @ https://files.example/a.whl"),
        ("pandas>=2; os_name == 'nt'", 'pandas<2; os_name == "nt"'),
    ],
)
def test_a_bound_keeps_what_it_can_of_the_requirement(asked, written):
    request = Request("2.15", requirements=(Requirement(asked),))
    edit = bounded(request, "pandas", "<2", Version("1.5.3"))
    assert request.updated(edit).requirements == (written,)


@pytest.mark.parametrize(
    ("name", "keras"),
    [("keras.layers.Merge", "keras<=2.1.6"), ("keras.metrics.AUC", "keras>=2.3,<=2.3.1")],
)
def test_the_keras_for_a_missing_name_rules_out_the_older_ones_that_lack_it(diagnose, name, keras):
    change = next(diagnose("tensorflow", "1.15").releases.with_name(name))
    assert str(change) == keras


@pytest.mark.parametrize("typed", ["NumPy", "keras", "tensorflow_addons"])
def test_a_limit_that_the_request_ignores_doesnt_narrow_the_search(diagnose, typed):
    def bounded_packages(*ignored):
        request = Request("2.3", ignore_caps=ignored)
        return set(diagnose("frames", "2.3", request=request).environment.bounds)

    assert bounded_packages() - bounded_packages(typed) == {canonical(typed)}


LONG_BOUND = "tensorflow-model-optimization[all,extras]>=0.5,<0.7"


@pytest.mark.parametrize(
    ("description", "shown"),
    [
        (LONG_BOUND, LONG_BOUND),
        (f"{LONG_BOUND}, numpy<2", f"{LONG_BOUND} and others"),
        (
            "tensorflow-model-optimization-nightly<0.7, numpy<2",
            "tensorflow-model-optimization-nightly<0.7 and others",
        ),
        ("pandas<2, numpy<2, scikit-learn>=0.22,<0.24, scipy<1.8", "pandas<2, numpy<2 and others"),
    ],
)
def test_a_long_change_is_shortened_to_whole_parts(description, shown):
    assert _shortened(description) == shown
