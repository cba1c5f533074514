"""A real Python reports its failures, whatever prints them. Real frameworks are in tests/real."""

import sys
from pathlib import Path

import pytest

from provisioner.failure.failure import CRASH, EXIT, IGNORED_ARGUMENT, Fate
from provisioner.failure.records import Records
from provisioner.fix.progress import verdict_on
from provisioner.fix.run import run_of
from provisioner.fix.search import Verdict
from provisioner.fix.source import forget_sources
from provisioner.launch.watch import Ending
from tests.support.cli import run

STARTS_IT = "from provisioner.runtime import hook\nhook._start_recorder()\n"
FAILS = "def work(*_):\n    {}['key']\n"
SERVED = """\
import threading, urllib.request, wsgiref.simple_server as wsgi
server = wsgi.make_server("127.0.0.1", 0, work)
threading.Thread(target=server.handle_request).start()
try: urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{server.server_port}")
except OSError: pass
"""
STARTS_ITSELF = "os.system(sys.executable + ' main.py x')"
LIBRARY = "import warnings\ndef fit(**_): warnings.warn('`lr` is deprecated and ignored')\n"


@pytest.fixture
def recorded(tmp_path_factory):
    project, site = tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("site-packages")
    (site / "sitecustomize.py").write_text(STARTS_IT)
    (site / "library.py").write_text(LIBRARY)

    def record(code, *arguments):
        (project / "main.py").write_text(code)
        forget_sources()
        records = Records(tmp_path_factory.mktemp("records"))
        variables = {"PYTHONPATH": site, "PYTEST_CURRENT_TEST": None, "PYTHONFAULTHANDLER": "1"}
        variables |= {"PYTHONDONTWRITEBYTECODE": "1", **records.variables}
        ended = run([sys.executable, *arguments, "main.py"], cwd=project, env=variables)
        records.read()
        ending = Ending(ended.returncode, ended.stderr, ended.stdout, 1)
        return run_of(records, ending, Path(sys.prefix))

    return record


@pytest.mark.parametrize(
    ("code", "fate"),
    [
        ("work()", Fate.FATAL),
        ("import sys\nsys.excepthook = lambda *_: None\nwork()", Fate.FATAL),
        ("import typer\ntyper.run(lambda: work())", Fate.FATAL),
        ("import traceback as t\ntry: work()\nexcept: t.print_exc(); exit(-1)", Fate.FATAL),
        ("import sys\ntry: work()\nexcept Exception: sys.exit('It went wrong')", Fate.FATAL),
        ("try: work()\nexcept Exception as e: print(e)\nraise SystemExit(1)", Fate.FATAL),
        ("import multiprocessing as m\nm.Process(target=work).start()", Fate.FATAL),
        ("import os, sys\nif sys.argv[1:]: work()\n" + STARTS_ITSELF, Fate.FATAL),
        ("import threading as t\nt.excepthook = id\nt.Thread(target=work).start()", Fate.DIED),
        (SERVED, Fate.DIED),
        ("import unittest\nclass A(unittest.TestCase): test = work\nunittest.main()", Fate.DIED),
        ("try: work()\nexcept Exception as error: print('Skipped:', error)", Fate.CAUGHT),
        ("import logging\ntry: work()\nexcept Exception: logging.exception('no')", Fate.CAUGHT),
        ("from rich import get_console as c\ntry: work()\nexcept: c().print_exception()",
         Fate.CAUGHT),
    ],
)  # fmt: skip
def test_the_error_and_the_users_line_are_seen_once(recorded, code, fate):
    (failure,) = recorded(FAILS + code).failures
    assert (failure.headline, failure.fate) == ("KeyError: 'key'", fate)
    assert failure.own_frames[-1][1:4] == (2, "work", "{}['key']")


@pytest.mark.parametrize(
    "code",
    [
        "try: work()\nexcept KeyError: print('There is none')",
        "import multiprocessing as m\ntry: m.Pool(1).apply(work)\nexcept KeyError: pass",
        "import sys\ntry: sys.exit(2)\nexcept SystemExit: pass",
        "import subprocess as s, sys\ns.run([sys.executable, '-c', 'import x'], stderr=s.PIPE)",
        "import unittest as u\nclass A(u.TestCase): test = u.expectedFailure(work)\nu.main()",
        "import library\nlibrary.fit(rate=1)",
    ],
)
def test_what_the_program_meant_is_no_failure(recorded, code):
    assert recorded(FAILS + code).failures == ()


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("import sys\nsys.exit('No data')", EXIT),
        ("import ctypes\nctypes.string_at(0)", CRASH),
        ("import library\nlibrary.fit(lr=1)", IGNORED_ARGUMENT),
        ("\ndef f(:", "SyntaxError"),
        ("import multiprocessing as m\nm.Pool(1).apply(int, 'x')", "ValueError"),
    ],
)
def test_other_kinds_of_failure(recorded, code, kind):
    (failure,) = recorded(code).failures
    assert (failure.kind, failure.own_frames[0].line) == (kind, 2)


def test_each_failed_test_is_a_failure(recorded):
    code = f"{FAILS}test_a = lambda: work()\ndef test_b(): assert 0\ndef test_c(): pass\n"
    seen = recorded(code, "-m", "pytest", "-p", "no:cacheprovider")
    assert [(each.test_or_process, each.kind) for each in seen.failures] == [
        ("main.py::test_a", "KeyError"),
        ("main.py::test_b", "AssertionError"),
    ]
    assert "main.py::test_c" in seen.finished


def test_a_test_that_fails_again_is_the_same_wherever_pytest_finds_its_root(recorded):
    code, pytest_ = f"{FAILS}test_a = lambda: work()\n", ("-m", "pytest", "-p", "no:cacheprovider")
    before, after = recorded(code, *pytest_), recorded(code, *pytest_, "--rootdir=..")
    assert after.failed_tests == before.failed_tests
    assert verdict_on(before.failures[0], before, after) is Verdict.SAME


HANDLES = """\
import sys
def step(name):
    if name in sys._xoptions: raise dict(train=ValueError, close=KeyError).get(name, OSError)(name)
def main():
    try:
        step('open')
        step('train')
        if 'exit' in sys._xoptions: sys.exit(0)
        step('save')
    {handler}
        step('close')
        {end}
main()
"""


@pytest.mark.parametrize(
    ("handler", "end", "fails", "kind", "line"),
    [
        ("finally:", "", "open", "OSError", 6),
        ("except OSError:", "raise", "save", "OSError", 9),
        ("except OSError:", "", "open", "KeyError", 11),
        ("finally:", "", "exit", "KeyError", 11),
        ("finally:", "", "nothing", "KeyError", 11),
    ],
)
def test_a_cleanup_that_fails_does_not_hide_the_error(recorded, handler, end, fails, kind, line):
    code = HANDLES.format(handler=handler, end=end)
    (failure,) = recorded(code, f"-X{fails}", "-Xclose").failures
    assert (failure.kind, [frame.line for frame in failure.own_frames]) == (kind, [13, line, 3])


@pytest.mark.parametrize("handler", ["finally:", "except OSError:"])
@pytest.mark.parametrize(
    ("fails", "verdict"), [("open", Verdict.UNUSABLE), ("save", Verdict.FURTHER)]
)
def test_an_error_in_a_handler_is_judged_by_the_one_before_it(recorded, handler, fails, verdict):
    code = HANDLES.format(handler=handler, end="")
    before, after = recorded(code, "-Xtrain"), recorded(code, f"-X{fails}", "-Xclose")
    assert verdict_on(before.failures[0], before, after) is verdict


@pytest.mark.parametrize(
    ("handler", "end"), [("finally:", ""), ("except ValueError as error:", "print(error)")]
)
def test_the_same_error_behind_a_new_one_is_no_progress(recorded, handler, end):
    code = HANDLES.format(handler=handler, end=end)
    before, after = recorded(code, "-Xtrain"), recorded(code, "-Xtrain", "-Xclose")
    assert verdict_on(before.failures[0], before, after) is Verdict.SAME


def test_an_error_that_a_fallback_always_handles_does_not_hide_its_progress(recorded):
    code = "import sys\ntry: import absent\nexcept ImportError:\n"
    code += "    sys._xoptions['cured']\n    [][0]\n"
    before, after = recorded(code), recorded(code, "-Xcured")
    assert verdict_on(before.failures[0], before, after) is Verdict.FURTHER


def test_the_recorder_loads_no_module_that_the_programs_own_could_hide(tmp_path):
    Records(tmp_path)  # which puts it there
    code = "import sys, os; a = {*sys.modules}; import _provision_recorder as r; r.install('.')\n"
    code += "new = {name.partition('.')[0] for name in {*sys.modules} - a}\n"
    code += "print(sorted(new - {*sys.builtin_module_names}))"
    loaded = run([sys.executable, "-B", "-c", code], cwd=tmp_path).stdout
    assert loaded == "['_provision_recorder', '_provision_visitor']\n"


def test_a_runner_that_cannot_start_says_nothing_about_the_failure(recorded):
    before = recorded(f"{FAILS}work()")
    assert verdict_on(before.failures[0], before, recorded("", "-m", "absent")) is Verdict.UNUSABLE


STEPS = """\
import os
def step(name):
    if name in os.environ["FAIL"]:
        raise {"a": KeyError, "b": KeyError, "B": OSError, "c": KeyError}[os.environ["FAIL"]](name)
step("a")
step("b") or step("B")
step("c")
"""


@pytest.mark.parametrize(
    ("failing", "verdict"),
    [
        ("a", Verdict.UNUSABLE),
        ("b", Verdict.SAME),
        ("B", Verdict.CHANGED),
        ("c", Verdict.FURTHER),
        ("", Verdict.PASSES),
    ],
)
def test_a_run_is_judged_by_where_it_fails(recorded, monkeypatch, failing, verdict):
    monkeypatch.setenv("FAIL", "b")
    before = recorded(STEPS)
    monkeypatch.setenv("FAIL", failing)
    assert verdict_on(before.failures[0], before, recorded(STEPS)) is verdict


RAISES_AN_EXIT = """\
import os, library
if os.environ["FAIL"] == "a": raise SystemExit("Too old")
if os.environ["FAIL"] == "b": {}["key"]
raise SystemExit(os.environ["FAIL"] == "c")
"""


@pytest.mark.parametrize(
    ("first", "then", "verdict"),
    [
        ("b", "a", Verdict.UNUSABLE),
        ("a", "b", Verdict.FURTHER),
        ("b", "c", Verdict.FURTHER),
        ("b", "", Verdict.PASSES),
    ],
)
def test_a_raised_exit_is_judged_by_where_it_is(recorded, monkeypatch, first, then, verdict):
    monkeypatch.setenv("FAIL", first)
    before = recorded(RAISES_AN_EXIT)
    monkeypatch.setenv("FAIL", then)
    assert verdict_on(before.failures[0], before, recorded(RAISES_AN_EXIT)) is verdict


@pytest.mark.parametrize(
    ("code", "finished"),
    [
        ("raise SystemExit(1)", set()),
        ("raise SystemExit(0)", {"main.py"}),
        (f"import os, sys\nif not sys.argv[1:]: {STARTS_ITSELF}; raise SystemExit(1)",
         {"main.py x"}),
    ],
)  # fmt: skip
def test_a_process_that_raises_a_failing_exit_has_not_finished(recorded, code, finished):
    assert recorded(code).finished == finished


def test_a_process_has_finished_though_what_started_it_then_fails(recorded):
    wrapper = "import os, sys; os.system(sys.executable + ' main.py'); os._exit(1)"
    assert recorded("import library", "-c", wrapper).finished == {"main.py"}


def test_the_last_error_is_recorded_however_many_threads_died(recorded):
    code = """\
import threading
for key in range(210):
    thread = threading.Thread(target=lambda: {}[key])
    thread.start()
    thread.join()
raise ValueError('the end')
"""
    fatal = [each.headline for each in recorded(code).failures if each.fate is Fate.FATAL]

    assert fatal == ["ValueError: the end"]
