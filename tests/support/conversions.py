"""Models that real releases saved, and a second opinion on their conversions."""

import json

from provisioner.convert.formats import format_named
from tests.support.cli import REPOSITORY
from tests.support.work import cached

SCRIPTS = REPOSITORY / "tests" / "support" / "scripts" / "models"
MAKERS = {
    "keras-1.2": ("1.15", "keras==1.2.2"),
    "keras-2.0": ("1.13", "keras==2.0.9"),
    "keras-2.2.4": ("1.15", "keras==2.2.4"),
    "keras-2.3": ("1.15", "keras==2.3.1"),
    **{release: (release, "") for release in ("1.15", "2.4", "2.10", "2.15")},
}
USUAL = (
    *("dense", "convolutional", "recurrent", "masked", "two_masks", "stateful", "attention"),
    *("nested", "several"),
)


def saved_by(user, maker, *names):
    """The path of each of zoo.py's models. Beside it lies NAME.npz, with what it gave."""
    release, keras = MAKERS[maker]
    options = ("--tf", release, "--source", "none", *(("--with", keras) if keras else ()))
    module = "keras" if keras else "tensorflow.keras"

    def save(folder):
        user.provision("run", *options, "python", SCRIPTS / "zoo.py", folder, module, *names)

    label = names[0] if len(names) == 1 else "usual"
    folder = cached(f"zoo-{maker}-{label}", (SCRIPTS / "zoo.py").read_text(), save)
    forms = ("{}.h5", "{}.json", "{}.keras", "{}")
    return [next(p for form in forms if (p := folder / form.format(n)).exists()) for n in names]


def options_for(target):
    """With these, `run` takes the environment in which that format is loaded."""
    request = target.environment
    options = ["--tf", request.tensorflow, "--python", request.python, "--source", "none"]
    return options + [word for each in request.requirements for word in ("--with", str(each))]


def largest_differences(user, answers):
    """`answers` has what `convert --json` said of each model, all for one format."""
    options = options_for(format_named(next(iter(answers.values()))["format"]))
    given = {str(model.with_suffix(".npz")): answer for model, answer in answers.items()}
    script = SCRIPTS / "check_converted.py"
    ran = user.provision("run", *options, "python", script, input=json.dumps(given))
    return list(json.loads(ran.stdout.splitlines()[-1]).values())
