"""What NVIDIA's cards and drivers can run."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from provisioner.catalog.data import load

OLDEST_IN_WSL: int = load("gpus")["oldest-in-wsl"]


@dataclass(frozen=True)
class Architecture:
    """gpus.toml explains the fields."""

    name: str
    capability: int
    cuda: str = ""
    cudnn: str = ""
    driver: str = ""
    last_driver: str = ""


def architectures() -> list[Architecture]:
    """The oldest first."""
    return [Architecture(**entry) for entry in load("gpus")["architectures"]]


def architecture_of(capability: int) -> Architecture:
    """`capability` is 86 for compute capability 8.6."""
    return [entry for entry in architectures() if entry.capability <= capability][-1]


def capability_of_card(name: str) -> int | None:
    """None for a card that the catalog doesn't know."""
    rows = load("cards")["capabilities"].items()
    return next((int(number) for number, patterns in rows if _is_one_of(name, patterns)), None)


def is_data_centre_card(name: str) -> bool:
    return _is_one_of(name, load("cards")["data-centre"])


def _is_one_of(name: str, patterns: list[str]) -> bool:
    """cards.toml says how a name is matched."""
    words = re.findall(r"[a-z]+|[0-9]+", name.lower())
    plain = " ".join(word for word in words if word not in load("cards")["brands"])
    return any(re.match(rf"{pattern}\b", plain) for pattern in patterns)


def last_driver(capabilities: Iterable[int]) -> str:
    """The last series that supports all of these GPUs; "" if today's does."""
    return min(filter(None, (architecture_of(c).last_driver for c in capabilities)), default="")


def up_to(series: str) -> str:
    return f", up to the {series} series, the last for this GPU" if series else ""


def lowest_driver(cuda: str, platform: str) -> str:
    drivers = load("gpus")["drivers"]
    row = drivers.get(cuda) or drivers.get(cuda.split(".")[0]) or [*drivers.values()][-1]
    return str(row[platform])
