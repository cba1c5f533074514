"""`provision`, except that each program which `fix` runs has no network and no rights.

Needs Linux and root. Installing still has both, and runs the build script of a package that has no
wheel, so read a stranger's setup.py first.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from provisioner.cli.main import main
from provisioner.launch import watch
from provisioner.project.root import find_root
from provisioner.runtime.hook import RECORDS
from provisioner.system.launch import start
from tools.projects.sandbox import NOBODY, WITHOUT_RIGHTS

# A web app needs the loopback device, which is down in a new namespace.
_ISOLATED = ("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
_PASSED_ON = ("PATH", "PYTHON", "CONDA_PREFIX", "LD_", "PROVISION_", "_PROVISION", "STREAMLIT_")


def _start_isolated(
    command: list[str], variables: dict[str, str], *others: Any, **options: Any
) -> "subprocess.Popen[bytes]":
    records = Path(variables[RECORDS])
    records.parent.chmod(0o711)  # it also holds a trial's environment and project
    home = tempfile.mkdtemp(dir=records)
    project = records.parent / "p" if options["folder"] else find_root()
    subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", records, project], check=True)
    kept = {name: value for name, value in variables.items() if name.startswith(_PASSED_ON)}
    kept.pop("PYTHONPATH", None)
    kept |= {"HOME": home, "TMPDIR": home, "LANG": "C.UTF-8"}
    return start([*_ISOLATED, *WITHOUT_RIGHTS, *command], kept, *others, **options)


if __name__ == "__main__" and sys.platform == "linux":
    assert os.geteuid() == 0, "only root can take rights away"
    watch.start = _start_isolated  # type: ignore[attr-defined]
    main()
