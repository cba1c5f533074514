"""A Ctrl-C that comes while a child is being started."""

import sys

from tests.support.cli import REPOSITORY, run

PROGRAM = """
import os, signal, sys
from provisioner.system.processes import run_child

signal.signal(signal.SIGINT, signal.default_int_handler)
os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGINT))
try:
    run_child([sys.executable, "-c", "pass"])
except KeyboardInterrupt:
    print("interrupted")
"""


def test_it_is_not_lost_in_a_fork_hook():
    assert run([sys.executable, "-c", PROGRAM], cwd=REPOSITORY).stdout == "interrupted\n"
