"""Recording which of pytest's tests pass, and why the others fail. PYTEST_DONT_REWRITE"""

from .errors import record_error
from .wrapping import quietly
from .writing import name_of_test, write_record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def pytest_exception_interact(node: "Any", call: "Any") -> None:
    """Record the error of a test that failed, or of a file that pytest couldn't collect.

    This is a hook of pytest's: `node` is the test or the file, and `call` holds the error.
    """
    error = call.excinfo.value
    if type(error).__name__ == "CollectError":
        error = error.__cause__ or error.__context__ or error
    quietly(record_error, error, "DIED", part=name_of_test(node.nodeid), is_test=True)


def pytest_runtest_logreport(report: "Any") -> None:
    """Record a test as passed if its body ran and didn't fail. pytest calls this for each stage.

    One that skips itself in its body, or fails as expected, counts as passed too.
    """
    if report.when == "call" and not report.failed:
        quietly(write_record, "passed", part=name_of_test(report.nodeid))


def pytest_collectreport(report: "Any") -> None:
    """Record a file or a class of tests as passed if pytest, which calls this, could collect it."""
    if report.passed and report.nodeid:
        quietly(write_record, "passed", part=name_of_test(report.nodeid))
