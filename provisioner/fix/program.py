"""Running the user's command with the recorder on, for real or as a trial."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TextIO

from provisioner.environment.locked import LockedEnvironment
from provisioner.failure.failure import Failure
from provisioner.failure.records import Records
from provisioner.fix import patience
from provisioner.fix.run import Run, page_to_ask_for, run_of
from provisioner.fix.scratch.project_copy import ProjectCopy
from provisioner.launch import descendants
from provisioner.launch.program import prepared
from provisioner.launch.replay import Replay
from provisioner.launch.watch import Ending, Launch, watch
from provisioner.reporting import Reporter
from provisioner.system.files import remove_tree


class Program:
    def __init__(
        self, command: list[str], scratch: Path, reporter: Reporter, output: TextIO | None
    ) -> None:
        """`output` takes what the program writes to standard output.

        None is for a program of our own, which is neither seen nor given the user's input.
        """
        self._command, self._scratch, self._reporter = command, scratch, reporter
        self._output, self._numbers = output, count(1)
        self.mark = os.urandom(8).hex()  # each run's mark starts so
        self.input = Replay(scratch, is_wanted=bool(output))
        self.runs, self.seconds = 0, 0.0  # of all runs so far
        self._visits: dict[str, None] = {}  # the pages that have failed, which each run asks for

    def close(self) -> None:
        """Close the copy of its input. Until then Windows can't remove the scratch folder."""
        self.input.close()

    def run(self, locked: LockedEnvironment, timeout: float | None, expects_a_gpu: bool) -> Run:
        """In the project and its own environment, as `run` would."""
        command, variables = prepared(locked, self._command, self._reporter)
        with self._folder() as folder, self.input.stdin(may_ask=bool(self._output)) as stdin:
            records = Records(folder, gpus=expects_a_gpu, visits=self._visits)
            launch = Launch(command, variables, "", stdin, self._output)
            waiting = patience.RealRun(records, timeout, expects_a_gpu)
            ending = self._watch(launch, records, waiting.has_shown_enough)
        run = run_of(records, ending, locked.prefix)
        self._visits |= dict.fromkeys(filter(None, map(page_to_ask_for, run.failures)))
        if run.faults:
            descendants.stop(self.mark, gently=True)
        return run

    def trial(
        self,
        locked: LockedEnvironment,
        copy: ProjectCopy,
        target: Failure,
        before: Run,
        reporter: Reporter,
    ) -> Run | None:
        """In the scratch copies. None if it never came to where `target` happened."""
        is_shown = before.asks or self._reporter.verbose
        with copy.as_current_folder() as here:
            command, variables = prepared(
                locked, list(map(copy.paths.in_a_word, self._command)), reporter
            )
        variables = {name: copy.paths.in_a_word(value) for name, value in variables.items()}
        variables["STREAMLIT_SERVER_HEADLESS"] = "true"  # or each trial would open a browser
        with self._folder() as folder, self.input.stdin(may_ask=before.asks) as stdin:
            records = Records(
                folder,
                positions=True,
                respell=copy.paths.back,
                protected=(copy.root, copy.home),
                visits=self._visits,
            )
            output = sys.stderr if is_shown else None
            launch = Launch(command, variables, "", stdin, output, here, is_trial=True)
            waiting = patience.Trial(records, target, before)
            ending = self._watch(launch, records, waiting.has_shown_enough)
        ending = ending._replace(
            errors=copy.paths.back(ending.errors), output=copy.paths.back(ending.output)
        )
        return run_of(records, ending, locked.prefix) if waiting.got_there else None

    def _watch(
        self, launch: Launch, records: Records, has_shown_enough: Callable[[float], bool]
    ) -> Ending:
        mark = f"{self.mark}-{next(self._numbers)}."
        launch = launch._replace(variables=launch.variables | records.variables, mark=mark)
        # We may be run by a test ourselves, whose name isn't that of one of the program's.
        launch.variables.pop("PYTEST_CURRENT_TEST", None)
        ending = watch(launch, has_shown_enough)
        if ending.status is not None:  # what a program raises as we stop it doesn't count
            records.read()
        self.runs += 1
        self.seconds += ending.seconds
        return ending

    @contextmanager
    def _folder(self) -> Iterator[Path]:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            yield folder
        finally:
            remove_tree(folder)
