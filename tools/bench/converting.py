"""`convert` on a ResNet-50 with random weights, beside each converter run by hand."""

import subprocess
import sys
from pathlib import Path

from provisioner.convert.formats import format_named
from tests.support.cli import environment
from tests.support.conversions import options_for
from tests.support.work import work_folder
from tools.bench.contestants import PROVISION
from tools.bench.measure import timed
from tools.bench.table import row

_SAVE = "import tensorflow as tf; tf.keras.applications.ResNet50(weights=None).save('model.h5')"
_LOAD = "import keras, sys, tensorflow as tf; model = keras.models.load_model('model.h5');"
_BY_HAND = {
    "keras": "model.save('by-hand.keras')",
    "onnx": "import tf2onnx.convert; model.export('exported');"
    "sys.argv[1:] = ['--saved-model=exported', '--output=by-hand.onnx']; tf2onnx.convert.main()",
    "tflite": "model.export('exported');"
    "open('by-hand', 'wb').write(tf.lite.TFLiteConverter.from_saved_model('exported').convert())",
}
# The kernel's high-water mark for the largest process below this one, in kB.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "open('peak', 'w').write(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))"
)


def converting(root: Path) -> None:
    variables = {"PROVISION_CACHE_DIR": work_folder() / "cache"}

    def provision(*words: str) -> None:
        command = [str(PROVISION), *words]
        subprocess.run(
            command, cwd=root, env=environment(variables), check=True, capture_output=True
        )

    def measured(*words: str) -> tuple[float, float]:
        seconds = timed(
            [sys.executable, "-c", _MEASURE, PROVISION, *words], root, variables
        ).seconds
        return seconds, int((root / "peak").read_text()) * 1024 / 1e6

    provision("run", "--tf", "2.10", "--source", "none", "python", "-c", _SAVE)
    for to, code in _BY_HAND.items():
        ours = ("convert", "model.h5", "--to", to, "--force")
        provision(*ours)  # which fills the cache
        target = format_named(to)
        seconds, megabytes = measured(*ours)
        by_hand = measured("run", *options_for(target), "python", "-c", _LOAD + code)
        label = f"`convert` to {target.label}: {seconds:.0f} s, less {by_hand[0]:.0f} s by hand"
        row(label, seconds - by_hand[0], 30)
        row("… its largest process", megabytes, 1.5, {"by hand": by_hand[1]}, unit="MB")
