"""`provision convert`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from provisioner.catalog.compat import own_keras2
from provisioner.cli import arguments
from provisioner.cli.arguments import JsonFlag, option
from provisioner.cli.render.output import emit, reporter, styled
from provisioner.commands import convert as command
from provisioner.convert.comparison import TOLERANCE
from provisioner.convert.formats import Format, format_named
from provisioner.problems import Fix, Retry
from provisioner.reporting import plural
from provisioner.workflow.newer_releases import look_up


def convert(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A Keras model, a SavedModel or a frozen graph.")
    ],
    to: Annotated[
        Literal["keras", "onnx", "tflite"],
        typer.Option("--to", case_sensitive=False, help="The format to convert it to."),
    ],
    output: Annotated[
        Path | None, option("Default: beside the model.", "--output", "-o", "FILE")
    ] = None,
    tf: Annotated[str, option("For Keras, the release. Default: the newest.", "VERSION")] = "",
    inputs: Annotated[Path | None, option("Compare on these arrays too.", "FILE.npz")] = None,
    code: Annotated[Path | None, option("Its custom layers and functions.", "FILE.py")] = None,
    weights: Annotated[Path | None, option("The weights for a model's JSON.", "FILE")] = None,
    yes: Annotated[bool, option("Let its Lambda layers run their code.", "--yes", "-y")] = False,
    force: Annotated[bool, option("Replace the file if it exists.", "--force")] = False,
    as_json: JsonFlag = False,
) -> None:
    target = _target(to, tf.strip())
    _check_files(target, output, inputs, code)
    options = command.ConvertOptions(target, output, weights, inputs, code, yes, force)
    done = command.convert(model, options, reporter)
    load = target.load_line(done.file.as_posix(), code, done.custom)
    data = {
        "file": done.file.absolute(),
        "format": to,
        "made_by": done.made_by,
        "agrees": True,
        "max_difference": done.agreement.difference,
        "tolerance": TOLERANCE,
        "inputs": done.inputs,
        "outputs": done.outputs,
        "changes": done.changes,
        "load": load,
    }
    lines = [
        styled(f"Wrote {done.file}", "green"),
        f"  from a model of {done.made_by}",
        f"  checked: on {plural(done.agreement.cases, 'batch', 'batches')} of inputs, the outputs "
        f"differ by at most {done.agreement.difference:.1e} of their size. The tolerance is "
        f"{TOLERANCE:.0e}",
        *(f"  {change}" for change in done.changes),
        f"To load it in Python{f', on TensorFlow {target.minor}' if to == 'keras' else ''}:",
        f"  {load}",
    ]
    emit(as_json, data, "\n".join(lines))


def _target(to: str, tensorflow: str) -> Format:
    target = format_named(to)
    if not tensorflow:
        return target
    if to != "keras":
        raise arguments.exclusive(f"{target.label} needs no release of TensorFlow.", "--tf")
    look_up(tensorflow)
    target = target._replace(tensorflow=tensorflow)
    if own_keras2(target.minor):
        message = f"TensorFlow {target.minor} doesn't have Keras 3, which came with 2.16."
        raise arguments.exclusive(message, "--tf")
    return target


def _check_files(
    target: Format, output: Path | None, inputs: Path | None, code: Path | None
) -> None:
    if output and target.name == "keras" and output.suffix != target.suffix:
        renamed = Retry(("--output", f"{output}{target.suffix}"))
        raise arguments.wrong(
            "Keras 3 loads only a file that ends in .keras.", Fix("Name it so", renamed)
        )
    for path in filter(None, (inputs, code)):
        if not path.is_file():
            raise arguments.wrong(f"There is no file {path}.")
    if code and not (code.suffix == ".py" and code.stem.isidentifier()):
        message = f"Python can't import a file named {code.name}."
        raise arguments.wrong(message, "Give it a name such as custom_layers.py.")
