"""Appending a record to this process's file."""

import os
import sys
import time

from .shared import settings

_MOST_RECORDS = 200  # of one type
_LONGEST_PART = 1000
# By type of record, the identities of those that were written.
_written = {}  # type: dict[str, set[str]]


def write_record(record_type: str, identity: object = None, **fields: object) -> None:
    """Append a record of this type with these fields to this process's file.

    Records that have an `identity` are written once for each, and only up to a limit for each type
    and fate. Every record gets the time, and unless `fields` has one, a `part`: the running test,
    or else the command line.
    """
    if identity is not None:
        # By fate too, so that many failed requests leave room for the error that ends the program.
        written = _written.setdefault(record_type + str(fields.get("fate")), set())
        if ascii(identity) in written or len(written) >= _MOST_RECORDS:
            return
        written.add(ascii(identity))

    # pytest's variable holds the test's id, a space, and a stage such as "(call)".
    test = name_of_test(os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0])
    fields.setdefault("part", test or " ".join(getattr(sys, "argv", ()))[:_LONGEST_PART])
    line = ascii(dict(fields, type=record_type, time=time.time())) + "\n"

    # The file isn't kept open, since a daemon closes every file that it finds.
    path = os.path.join(settings["folder"], "{}.records".format(os.getpid()))
    file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    try:
        os.write(file, line.encode())
    finally:
        os.close(file)


def name_of_test(node_id: str) -> str:
    """Return pytest's id of a test without its folders, as in "test_a.py::test_b".

    pytest counts those from a root that may differ in a trial.
    """
    file, mark, rest = node_id.partition("::")
    return file.rpartition("/")[2] + mark + rest
