"""How to load the models that an environment was made for."""

from typing import Any

from provisioner.cli.render.output import reporter
from provisioner.importers.infer.model_converting import fix_by_converting
from provisioner.reporting import some_of

_MOST_SHOWN = 3


def loading_lines(recorded: dict[str, Any]) -> list[str]:
    """From what was recorded for the JSON. A project's code knows how to load its own."""
    lines = []
    for model in [model for model in recorded.get("models", ()) if not model["has_code"]][
        :_MOST_SHOWN
    ]:
        first = ", once your code has built `model`" if model["needs_code"] else ""
        first += ", which runs the code of its Lambda layers" if model["runs_code"] else ""
        lines += [f"To load {model['path']} in Python{first}:", f"  {model['load']}"]
        if names := model["custom_objects_for_training"]:
            listed = some_of([ascii(name[:80])[1:-1] for name in names])
            lines.append(f"  Without compile=False, custom_objects must also hold {listed}.")
    holding_back = [model for model in recorded.get("models", ()) if model["convert"]]
    for model in holding_back[:_MOST_SHOWN]:
        fix = fix_by_converting(model["path"], model["convert"])
        lines.append(f"{fix.summary}: {reporter.command(fix.action)}")
    return lines
