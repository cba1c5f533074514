"""Our folder on Windows for WSL2, and the record there of what has been set up."""

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from provisioner import __version__
from provisioner.system.folders import real_folder

PACKAGE = Path(__file__).parent.parent


class Record(NamedTuple):
    id: str = ""  # WSL's for the distribution, by which it stays ours if the user moves its disk
    tool: str = ""  # the folder of the Linux copy, once that is whole
    stamp: str = ""  # of the Windows copy that it was made from

    @property
    def python(self) -> str:
        return f"{self.tool}/bin/python3"

    @property
    def is_current(self) -> bool:
        return bool(self.tool) and self.stamp == tool_stamp()


def own_folder() -> Path:
    """It holds the distribution's disk. Not in the cache, which may be emptied."""
    if chosen := os.environ.get("PROVISION_WSL_DIR"):
        return real_folder(Path(chosen).expanduser().absolute())
    return real_folder(Path(os.environ["LOCALAPPDATA"], "provision", "wsl"))


def record_path() -> Path:
    return own_folder() / "distribution.json"


def read_record() -> Record:
    with suppress(OSError, ValueError, TypeError):
        return Record(**json.loads(record_path().read_bytes()))
    return Record()


def write_record(record: Record) -> None:
    from provisioner.system.files import write_atomic

    write_atomic(record_path(), json.dumps(record._asdict()), durable=True)


def tool_stamp() -> str:
    """It changes whenever this tool is installed again, even under the same version."""
    written = (PACKAGE / "__init__.py").stat()
    seen = (str(PACKAGE), written.st_ino, written.st_mtime_ns)
    return f"{__version__}-{zlib.crc32(ascii(seen).encode()):08x}"
