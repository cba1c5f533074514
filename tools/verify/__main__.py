"""python -m tools.verify [SET]...: the command line."""

import argparse
import os
import signal
import sys

from tests.support.room import make_room
from tests.support.work import REPOSITORY, work_folder
from tools.verify.product import Product, committed_product, uncommitted_changes
from tools.verify.results import Results
from tools.verify.sets import CountedSet, counted_sets
from tools.verify.verification import PAGE, RESULTS, ProductChanged, Verification

_INTERRUPTED = 130  # the exit status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m tools.verify",
        description=f"Run the counted sets on the committed product, and write {RESULTS} "
        f"and {PAGE}. It goes on where it stopped, for as long as the product is the same.",
    )
    parser.add_argument("sets", nargs="*", metavar="SET", help="all by default")
    parser.add_argument("--list", action="store_true", help="only show the sets, and their state")
    parser.add_argument("--page", action="store_true", help="only write the page again")
    parser.add_argument("--case", default="*", metavar="PATTERN", help="run only these cases")
    parser.add_argument("--again", action="store_true", help="repeat cases that have a result")
    parser.add_argument(
        "--count-faults",
        action="store_true",
        help="record a case that ends in a fault of the network or the disk, or in a crash",
    )
    return parser


def _print_states(sets: list[CountedSet], product: Product) -> None:
    """Print a line for each set: its estimated minutes, and how far it has got on `product`."""
    results = Results.read(REPOSITORY / RESULTS)
    for counted in sets:
        run = results.so_far(counted.name, product)
        if run == results.complete.get(counted.name):
            state = "complete"
        elif run.cases:
            state = f"unfinished; cases with a result: {len(run.cases)}"
        else:
            state = "not run on this product"
        print(f"{counted.name:28} about {counted.minutes:3} min  {state}")


def _run(verification: Verification, chosen: list[CountedSet]) -> int:
    """Run the `chosen` sets, and return the exit status.

    That is 0 if every chosen case has a result, whether good or bad.
    """
    os.environ.setdefault("PROVISION_CACHE_DIR", str(work_folder() / "cache"))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch folders are removed
    try:
        measured = [verification.run_set(counted) for counted in chosen]
    except KeyboardInterrupt:
        print("Interrupted. The same command, without --again, goes on.", file=sys.stderr)
        return _INTERRUPTED
    except ProductChanged:
        print("The product changed during the run, so its last case was dropped.", file=sys.stderr)
        return 1

    _print_states(chosen, verification.product)
    return 0 if all(measured) else 1


def main(arguments: list[str]) -> int:
    """Do what the command line asks, and return the exit status."""
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    sets = counted_sets()
    for name in options.sets:
        if name not in sets:
            parser.error(f"There is no set {name}. --list shows them.")
    chosen = [sets[name] for name in dict.fromkeys(options.sets or sets)]

    product = committed_product(REPOSITORY)
    if options.list:
        _print_states(list(sets.values()), product)
        return 0
    if changes := uncommitted_changes(REPOSITORY):
        print(f"Commit or undo these changes to the product first:\n{changes}", file=sys.stderr)
        return 1

    verification = Verification(
        repository=REPOSITORY,
        product=product,
        sets=sets,
        work=work_folder() / "verify",
        pattern=options.case,
        again=options.again,
        counts_faults=options.count_faults,
        before_each_case=make_room,
    )
    verification.refresh_page()
    return 0 if options.page else _run(verification, chosen)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
