"""Running the cases that a set still lacks, and recording each as it ends."""

import fnmatch
import json
import os
import stat
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch
from urllib.parse import quote

from filelock import FileLock

from tools.projects.command import NO_ANSWER, Cases, Result
from tools.projects.repositories import CloneError
from tools.verify.page import write_page
from tools.verify.product import Product, is_checked_out
from tools.verify.results import Results
from tools.verify.runners import RUNNERS, WITHOUT_ROOT, Inputs, NotMeasured
from tools.verify.sets import CountedSet

RESULTS = "tools/verify/results.json"
PAGE = "docs/verification.md"
# The codes of errors that the machine is likelier to have caused than the product.
_FAULTS_OF_THE_MACHINE = ("network", "certificate", "login-page", "offline", "disk-full", NO_ANSWER)


class ProductChanged(Exception):
    """The product's files changed during the run, so a result would be of no known version."""


@dataclass
class Verification:
    """One use of the command, on one version of the product."""

    repository: Path
    product: Product
    sets: dict[str, CountedSet]  # all that the page shows
    work: Path  # for the clones and the logs
    pattern: str = "*"  # only the cases whose names match are run
    again: bool = False  # whether those that have a result are run too
    counts_faults: bool = False  # whether a fault of the machine is recorded as the case's result
    before_each_case: Callable[[], None] | None = None

    @contextmanager
    def editing_results(self) -> Iterator[Results]:
        """Yield the stored results, and then save them and write the page from them.

        A lock is held meanwhile, so that several commands can run different sets at once.
        """
        self.work.mkdir(parents=True, exist_ok=True)
        with FileLock(self.work / "results.lock"):
            results = Results.read(self.repository / RESULTS)
            results.present = self.product.key
            yield results
            results.write(self.repository / RESULTS)
            write_page(self.repository / PAGE, self.sets.values(), results)

    def refresh_page(self) -> None:
        """Write the page again, with the rows of other versions of the product marked as older."""
        with self.editing_results():
            pass

    def run_set(self, counted: CountedSet) -> bool:
        """Run the chosen cases of a set that have no result yet, and return whether all now have.

        Raises ProductChanged.
        """
        # A variable of the user's must not switch the shortcuts off for every set.
        variables = {"PROVISION_FIX_SHORTCUTS": "1"} | counted.variables
        with ExitStack() as cleanup, patch.dict(os.environ, variables):
            try:
                inputs = Inputs(counted.inputs, self.work / "clones", cleanup)
                if counted.runner not in WITHOUT_ROOT:
                    _require_sandbox(self.repository, self.work, inputs.clones)
                cases = RUNNERS[counted.runner](inputs)
            except (NotMeasured, CloneError) as error:
                print(f"{counted.name}: not measured. {error}", flush=True)
                return False
            return self._run_missing(counted.name, cases)

    def _run_missing(self, set_name: str, cases: Cases) -> bool:
        """Run the chosen ones of `cases` that have no result, and return whether all now have."""
        chosen = [name for name in cases if _matches(name, self.pattern)]
        if not chosen:
            print(f"{set_name}: no case matches {self.pattern}", flush=True)
            return False

        with self.editing_results() as results:
            if self.again:
                results.forget(set_name, self.product, chosen)
            results.complete_if_whole(set_name, self.product, list(cases))
            known = results.so_far(set_name, self.product).cases
        missing = [name for name in chosen if name not in known]
        print(f"{set_name}: {len(missing)} of its {len(cases)} cases to run", flush=True)

        are_all_measured = True
        for name in missing:
            if self.before_each_case:
                self.before_each_case()
            result = self._measure(set_name, name, cases[name])
            if not is_checked_out(self.product, self.repository):
                raise ProductChanged
            if result is None:
                are_all_measured = False
                continue
            with self.editing_results() as results:
                results.add(set_name, self.product, name, result)
                results.complete_if_whole(set_name, self.product, list(cases))
        return are_all_measured

    def _measure(self, set_name: str, name: str, run: Callable[[], Result]) -> Result | None:
        """Call `run` for the case called `name`, print how it ended, and return its result.

        Return None if the machine or the measuring tool failed. The next command then tries again.
        """
        started = time.monotonic()
        try:
            result = run()
        except (NotMeasured, CloneError) as error:
            print(f"  {name}: not measured. {error}", flush=True)
            return None
        except Exception:  # one case's surprise mustn't end a run of hours
            print(f"  {name}: not measured.\n{traceback.format_exc()}", flush=True)
            return None

        log = self.work / "logs" / set_name / f"{quote(name, safe=' []')}.json"
        log.parent.mkdir(parents=True, exist_ok=True)
        log.write_text(json.dumps(result, indent=1), "utf-8")

        code = result.get("error", {}).get("code")
        if code in _FAULTS_OF_THE_MACHINE and not self.counts_faults:
            print(f"  {name}: not measured, for the error `{code}`. See {log}", flush=True)
            return None
        print(f"  {name}: {result['verdict']} in {time.monotonic() - started:.0f} s", flush=True)
        return result


def _require_sandbox(*folders: Path) -> None:
    """Raise NotMeasured unless a program can run with no rights, and then reach these `folders`.

    Below a private folder, such as root's home, every case would fail and be counted as a miss.
    """
    is_root = sys.platform == "linux" and os.geteuid() == 0
    if not is_root:
        raise NotMeasured("It needs Linux and root, to run programs with no network and no rights.")
    for folder in folders:
        for each in (folder, *folder.parents):
            if each.exists() and not each.stat().st_mode & stat.S_IXOTH:
                raise NotMeasured(f"Its programs run with no rights, so they can't enter {each}.")


def _matches(name: str, pattern: str) -> bool:
    """Whether a case's name matches `pattern` as in a shell, or equals it, brackets and all."""
    return name == pattern or fnmatch.fnmatchcase(name, pattern)
