"""Recording where the program is, and which GPUs it has found, while it runs."""

import os
import sys
import time

from .shared import settings, state
from .stacks import places_of, stack_of
from .wrapping import quietly
from .writing import write_record

_SAMPLE_SECONDS = 0.25


def sample() -> None:
    """For ever, note the program's position if that is wanted, or else its GPUs, at intervals."""
    while True:
        time.sleep(_SAMPLE_SECONDS)
        quietly(_note_position if settings["positions"] else note_gpus)


def _note_position() -> None:
    """Record where the user's code is in each thread, if that has changed since the last time.

    With it a trial can be stopped once it is past the failure. The record also says whether any
    thread is waiting for an import.
    """
    stacks = []
    is_importing = False
    for frame in sys._current_frames().values():
        places = places_of(stack_of(frame))
        own = [place for place in places if place[-1]]  # a place ends with `is_own`
        if own:
            stacks.append(own)
            places = places[places.index(own[-1]) :]  # what the user's innermost line has called
        if any("importlib._bootstrap" in file for file, *_ in places):
            is_importing = True

    position = sorted(stacks), is_importing
    if state.get("position") != position:
        state["position"] = position
        write_record("position", stacks=stacks, is_importing=is_importing)


def note_gpus() -> None:
    """Record how many GPUs TensorFlow has found, and whether CUDA_VISIBLE_DEVICES hides them all.

    The count is None until TensorFlow's eager context has looked by itself, since asking would
    initialise CUDA. Nothing is recorded before TensorFlow is imported, and each answer only once.
    """
    if "tensorflow" not in sys.modules:
        return
    module = sys.modules.get("tensorflow.python.eager.context")
    devices = getattr(getattr(module, "_context", None), "_physical_devices", None)
    count = None if devices is None else sum(each.device_type == "GPU" for each in devices)

    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip()
    is_hidden = not visible.startswith(("GPU-", "MIG-", *"0123456789"))  # a GPU's id, or its number
    write_record("gpus", identity=(count, is_hidden), count=count, is_hidden=is_hidden)
