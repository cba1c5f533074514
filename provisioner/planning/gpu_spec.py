"""Every spelling of `--gpu`."""

import re

from provisioner.catalog.gpus import capability_of_card
from provisioner.errors import UsageError
from provisioner.problems import Fix, Shell
from provisioner.system.host import Gpu

UNNAMED = "the GPU"
_LONGEST = 100
_ASK_THE_DRIVER = Shell(("nvidia-smi", "--query-gpu=compute_cap", "--format=csv"))


def parse_card_spec(text: str) -> Gpu:
    typed = " ".join(text.split())
    number = re.fullmatch(r"(\d\d?)\.(\d)|(?:sm|compute)[_ -]?(\d\d?)(\d)[af]?", typed, re.I | re.A)
    if number:
        return Gpu(UNNAMED, int("".join(number.groups(""))))
    if len(typed) <= _LONGEST and typed.isprintable() and (found := capability_of_card(typed)):
        return Gpu(typed, found)
    raise UsageError(
        "usage",
        f"--gpu {typed[:_LONGEST]!r} isn't a card that provision knows, nor a compute capability "
        "such as 8.6.",
        'Write it like "RTX 3060", sm_86 or 8.6.',
        Fix("On the machine with the GPU, this prints its number", _ASK_THE_DRIVER),
    )
