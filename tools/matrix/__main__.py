import argparse
import fnmatch
import os
import shutil
import sys
import time
import traceback
from pathlib import Path

from uv import find_uv_bin

from provisioner.catalog.builds import DISTRIBUTIONS
from provisioner.catalog.pins import pins_path
from tests.support.cli import run
from tests.support.work import own_project, work_folder
from tools.matrix import cards, linux, record, windows
from tools.matrix.case import Case

# The cache is emptied between cases when less than this is free; one case needs about 8 GB.
SPARE_BYTES = 12e9


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tools.matrix",
        description="Create each release, check it, and record the result in envs/ and the docs. "
        "An interrupted run goes on where it stopped.",
    )
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'linux-64_2.4_*'")
    parser.add_argument("--repin", action="store_true", help="start from the newest versions")
    parser.add_argument("--again", action="store_true", help="repeat the cases that have passed")
    return parser.parse_args()


def attempt(case: Case, work: Path, caches: Path) -> bool:
    """Run a case in a new folder in `work`, record it, and return whether it passed."""
    cache = caches / case.platform  # Windows' uv can't read a source build that Linux's has cached
    folder = work / case.id
    shutil.rmtree(folder, ignore_errors=True)
    cache.mkdir(parents=True, exist_ok=True)
    (cache / ".provision-cache").touch()  # a case may call uv before provision has claimed it
    try:
        project = own_project(folder / "project")
        if checks := case.run(case, project, cache):
            record.record(case, checks, project)
        return True
    except Exception:
        traceback.print_exc()
        return False
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        run([find_uv_bin(), "cache", "clean", "--cache-dir", cache / "uv", *DISTRIBUTIONS])
        if shutil.disk_usage(work).free < SPARE_BYTES:
            shutil.rmtree(caches, ignore_errors=True)


def main() -> int:
    options = parse_arguments()
    work = work_folder() / "matrix"
    passed = work / ("repinned" if options.repin else "passed")
    passed.mkdir(parents=True, exist_ok=True)
    cases = [*linux.cases(), *windows.cases(), *cards.cases()]
    chosen = [c for c in cases if any(fnmatch.fnmatch(c.id, p) for p in options.patterns)]
    caches, failed = work / f"cache-{os.getpid()}", []
    first_of_release = {(case.minor, case.platform): case for case in reversed(cases)}
    try:
        for case in chosen:
            if (passed / case.id).exists() and not options.again:
                continue
            started, pins = time.monotonic(), pins_path(case.minor, case.platform)
            old = pins.read_bytes() if pins.exists() else b""
            if options.repin and case in first_of_release.values():
                pins.unlink(missing_ok=True)
            try:
                if attempt(case, work, caches):
                    (passed / case.id).touch()
                else:
                    failed.append(case.id)
            finally:
                if old and not pins.exists():
                    pins.write_bytes(old)
            verdict = "FAILED" if case.id in failed else "passed"
            print(f"{case.id}: {verdict} in {time.monotonic() - started:.0f} s", flush=True)
    finally:
        shutil.rmtree(caches, ignore_errors=True)
        record.write_page()
    if not failed and chosen == cases:
        shutil.rmtree(passed)  # the next run is a new one
    print(f"{len(chosen) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed else 0


sys.exit(main())
