"""python -m tools.conversions MODEL...: how `provision convert` ends for each, in each format.

Whatever loads a model runs with no network and no rights, so this needs Linux and root.
Each line of output is one result, as JSON.
"""

import json
import sys
import tempfile
import time
from pathlib import Path, PurePath
from typing import Any
from unittest.mock import patch

from provisioner.cli.render.output import reporter
from provisioner.commands.convert import ConvertOptions, convert
from provisioner.convert.formats import format_named
from provisioner.errors import ProvisionError
from provisioner.system.processes import run_child
from tools.projects.command import Result
from tools.projects.sandbox import WITHOUT_RIGHTS, give_to_nobody
from tools.projects.verdicts import Verdict


def formats_for(model: PurePath) -> tuple[str, ...]:
    """Return the names of the formats that `model` is tried in.

    A frozen graph has no layers, so it isn't tried for Keras.
    """
    is_frozen_graph = model.suffix == ".pb" and model.name != "saved_model.pb"
    return ("onnx", "tflite") if is_frozen_graph else ("keras", "onnx", "tflite")


def try_conversion(model: Path, to: str) -> Result:
    """Convert `model` to the format named `to`, and return whether `convert` found it to agree."""
    target = format_named(to)
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("provisioner.convert.children.run_child", _run_child_isolated),
    ):
        options = ConvertOptions(target, Path(folder, f"result{target.suffix}"), yes=True)
        try:
            done = convert(model, options, reporter)
        except ProvisionError as error:
            refusal = {"code": error.code, "message": error.message}
            return {"verdict": Verdict.FAILS, "error": refusal}
    return {
        "verdict": Verdict.PASSES,
        "made_by": done.made_by,
        "difference": done.agreement.difference,
        "changes": done.changes,
    }


def _run_child_isolated(command: list[str], **options: Any) -> Any:
    """Do what `run_child` does, with no network and with the right to write only to its `cwd`."""
    give_to_nobody(options["cwd"])
    options["env"] = options["env"] | {"HOME": str(options["cwd"])}
    return run_child(["unshare", "--net", *WITHOUT_RIGHTS, *command], **options)


def main(paths: list[str]) -> None:
    """Convert each of the models at `paths`, and print the results."""
    for model in map(Path, paths):
        for to in formats_for(model):
            started = time.monotonic()
            result = try_conversion(model, to)
            seconds = round(time.monotonic() - started)
            name = f"{model.name} to {to}"
            print(json.dumps({"name": name, "seconds": seconds, **result}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
