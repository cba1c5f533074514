"""When a run has shown enough, and can be stopped."""

from provisioner.failure.failure import IGNORED_ARGUMENT, Failure, Fate
from provisioner.failure.records import Records
from provisioner.fix.progress import Order, is_same, order
from provisioner.fix.run import Run, gpus_found, is_about_versions, page_to_ask_for, so_far

_SECONDS_AFTER_A_DEATH = 10  # for a program that is about to end to do so by itself
_SECONDS_PAST = 2


class RealRun:
    """It goes on to its end or its time limit, unless it is known to have failed."""

    def __init__(self, records: Records, timeout: float | None, expects_a_gpu: bool) -> None:
        self._records, self._timeout, self._expects_a_gpu = records, timeout, expects_a_gpu
        self._failed_at: float | None = None

    def has_shown_enough(self, seconds: float) -> bool:
        self._records.read()
        if self._failed_at is None and self._has_failed():
            self._failed_at = seconds
        if self._failed_at is not None and seconds > self._failed_at + _SECONDS_AFTER_A_DEATH:
            return True
        is_visited = all(self._records.visited.values())  # until then an app's code hasn't run
        return self._timeout is not None and seconds >= self._timeout and is_visited

    def _has_failed(self) -> bool:
        found = gpus_found(self._records)
        if self._expects_a_gpu and 0 in found and not any(found):
            return True
        return any(map(_spoils_the_run, so_far(self._records)))


def _spoils_the_run(failure: Failure) -> bool:
    if failure.fate is Fate.CAUGHT or "::" in failure.part:  # the other tests still count
        return False
    if failure.kind == IGNORED_ARGUMENT:
        return is_about_versions(failure)
    return any(not frame.file.startswith("<") for frame in failure.own_frames)


class Trial:
    """It stops when it fails as before, or soon after it is past the place where it did."""

    def __init__(self, records: Records, target: Failure, before: Run) -> None:
        self._records, self._target = records, target
        self._is_a_test = target.part in before.tests
        is_streamlits = "streamlit" in target.loaded and not target.request
        self._comes_with_a_visit = is_streamlits or bool(page_to_ask_for(target))
        # A change may break the tests that come later.
        self._took = before.seconds if self._is_a_test else target.seconds
        self._past_since: float | None = None
        self._last_early = 0.0
        self.got_there = True  # False if it was stopped before it came to that place

    def has_shown_enough(self, seconds: float) -> bool:
        self._records.read()
        again = (each for each in so_far(self._records) if is_same(each, self._target))
        if any(each.fate is not Fate.FATAL and each.part == self._target.part for each in again):
            return True
        positions = self._records.positions.values()
        stacks = (stack for position in positions for stack in position.stacks)
        orders = {order(stack, self._target.own_frames) for stack in stacks}
        is_coming = not orders.isdisjoint([Order.EARLIER, Order.HERE, Order.LATER_IN_A_LOOP])
        visits = self._records.visited.values()
        if visits and self._comes_with_a_visit:
            is_past = all(visits)
        else:
            is_past = Order.LATER in orders and not is_coming
        if is_past and not self._is_a_test:
            self._past_since = self._past_since or seconds
        if self._past_since:
            return seconds > self._past_since + _SECONDS_PAST
        # Packages that were just installed import slowly, since they have no bytecode.
        if Order.EARLIER in orders or any(position.is_importing for position in positions):
            self._last_early = seconds
            self.got_there = seconds < 10 * self._took + 180
            return not self.got_there
        return seconds > self._last_early + 2 * self._took + 20
