"""How a measured case can end."""

from enum import StrEnum


class Verdict(StrEnum):
    """The measuring tool's judgement of one case, which may contradict what `provision` said."""

    # For a case that doesn't go through `fix`:
    PASSES = "passes"
    FAILS = "fails"
    REFUSED = "refused"  # `create` named an add-on that doesn't work, and made no environment
    FALSE_READY = "false-ready"  # `create` said `Ready`, and the add-on doesn't work

    # For one that does:
    UNCHANGED = "unchanged"  # it ran in the environment that it started in
    CURED = "cured"  # it ran after a change that `fix` made
    OWN_ERROR = "own-error"  # `fix` rightly blamed the program
    FALSE_OWN_ERROR = "false-own-error"
    UNCHECKED_OWN_ERROR = "unchecked-own-error"  # nothing records whose fault it is
    OTHER_ERROR = "other-error"  # a gist stops at an error of a kind that PLLM doesn't count
    FALSE_RUNS = "false-runs"  # `fix` said that it runs, and it fails again or its bug is hidden
    WRONG_CHANGE = "wrong-change"  # `fix` changed something that had to stay
    STUCK = "stuck"
    NEEDS_YOU = "needs-you"
    ERROR = "error"  # `fix` ended with an error, and no outcome

    # For either:
    NOT_STARTED = "not-started"  # its environment or data couldn't be made, or it isn't Python 3
