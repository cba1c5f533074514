"""Compiles the packages that a ticket names, for as long as the ticket is there.

Arguments: the ticket, this worker's number, and how many workers there are.
"""

import compileall
import csv
import os
import re
import sys
from typing import Iterator

_TESTS = re.compile(r"(^|/)tests/|_test\.py$")


def sources(ticket: str) -> Iterator[str]:
    with open(ticket, "rb") as listing:
        folders = os.fsdecode(listing.read()).splitlines()
    for info in folders:
        with open(os.path.join(info, "RECORD"), encoding="utf-8", newline="") as record:
            names = [row[0] for row in csv.reader(record) if row]
        for name in names:
            if name.endswith(".py") and not name.startswith("..") and not _TESTS.search(name):
                yield os.path.join(os.path.dirname(info), name)


def main(ticket: str, worker: int, workers: int) -> None:
    try:
        for index, source in enumerate(sources(ticket)):
            if not os.path.exists(ticket):
                break
            if index % workers == worker:
                compileall.compile_file(source, quiet=2)
    finally:
        for path in (ticket, ticket + ".stop") if workers == 1 else ():
            if os.path.exists(path):
                os.unlink(path)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
