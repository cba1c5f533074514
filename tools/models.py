"""python -m tools.models MODEL...: whether each loads after `provision create --from` alone.

The line that `create` prints is run with no network and no rights, so this needs Linux and root.
A Keras model that declares its inputs must also predict. Each line of output is one model's
result, as JSON.
"""

import json
import sys
from pathlib import Path

from tools.projects.command import Result, create_from, scratch_project
from tools.projects.sandbox import run_isolated
from tools.projects.verdicts import Verdict

# This follows the line that loads the model. An open dimension gets a size that suits audio too.
_PREDICT = """
if hasattr(globals().get("model"), "predict") and model.inputs:
    import numpy
    shapes = model.input_shape if isinstance(model.input_shape, list) else [model.input_shape]
    model.predict([numpy.zeros([1] + [size or 12000 for size in shape[1:]]) for shape in shapes])
"""


def try_model(model: Path) -> Result:
    """Return whether `model` loads, and where possible predicts, after `create --from`."""
    with scratch_project() as project:
        created = create_from(model.absolute(), project)
        if "error" in created:
            return {"verdict": Verdict.NOT_STARTED, "error": created["error"]}
        python = Path(created["prefix"], "bin", "python")
        program = created["models"][0]["load"] + _PREDICT
        ending = run_isolated(python, ["-c", program], project, cpu_seconds=120)

    return {
        "verdict": Verdict.PASSES if ending.status == 0 else Verdict.FAILS,
        "exception": ending.exception,
        "warnings": [each["message"] for each in created["warnings"]],
        **{key: created[key] for key in ("tensorflow", "python", "requirements")},
    }


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(json.dumps({"model": name, **try_model(Path(name))}), flush=True)
