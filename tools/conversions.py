"""python -m tools.conversions MODEL...: how `provision convert` ends for each, in each format.

Whatever loads a model runs with no network and no rights, so this needs Linux and root.
Each line of output is one result, as JSON.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

from provisioner.cli.render.output import reporter
from provisioner.commands.convert import ConvertOptions, convert
from provisioner.convert.formats import format_named
from provisioner.errors import ProvisionError
from provisioner.system.processes import run_child
from tools.projects.sandbox import NOBODY, WITHOUT_RIGHTS


def _isolated(command: list[str], **options: Any) -> Any:
    subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", options["cwd"]], check=True)
    options["env"] = options["env"] | {"HOME": str(options["cwd"])}
    return run_child(["unshare", "--net", *WITHOUT_RIGHTS, *command], **options)


def try_model(model: Path, to: str) -> dict[str, Any]:
    target = format_named(to)
    with tempfile.TemporaryDirectory() as folder:
        options = ConvertOptions(target, Path(folder, f"result{target.suffix}"), yes=True)
        try:
            with patch("provisioner.convert.children.run_child", _isolated):
                done = convert(model, options, reporter)
        except ProvisionError as error:
            return {"outcome": error.code, "message": error.message}
    found = {"made_by": done.made_by, "difference": done.agreement.difference}
    return {"outcome": "agrees", **found, "changes": done.changes}


if __name__ == "__main__":
    for name in sys.argv[1:]:
        for to in ("keras", "onnx", "tflite"):
            started = time.monotonic()
            result = try_model(Path(name), to)
            seconds = round(time.monotonic() - started)
            print(json.dumps({"model": name, "to": to, "seconds": seconds, **result}), flush=True)
