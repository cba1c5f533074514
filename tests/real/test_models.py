"""Models that real releases saved load in what `create --from` makes of them."""

import json
import shutil
import tomllib
import zlib

import pytest

from tests.support.cli import COMMAND, REPOSITORY, Folder, run
from tests.support.work import cached

pytestmark = pytest.mark.slow

SCRIPTS = REPOSITORY / "tests" / "support" / "scripts" / "models"
CASES = tomllib.loads((REPOSITORY / "tests" / "data" / "models.toml").read_text())
MAKERS = {
    "1.13": ("--python", "3.6", "--with", "keras==2.2.4"),
    **dict.fromkeys(["1.15", "2.1", "2.4", "2.10", "2.15", "latest"], ()),
}


@pytest.fixture(scope="module")
def user(tmp_path_factory, real_variables):
    folder = Folder(tmp_path_factory.mktemp("models"), real_variables)
    yield folder
    shutil.rmtree(folder.path)


def create(user, *options):
    """Those that come to the same request share an environment."""
    options = ("create", *options, "--source", "none")
    plan = user.json(*options, "--dry-run")
    added = [change["subject"] for change in plan.get("changes", ())]
    typed = options if "--from" not in options else ()
    key = (plan["tensorflow"], plan["python"], added, typed)
    name = f"e{zlib.crc32(repr(key).encode())}"
    return name, user.json(*options, "--name", name)


def saved_by(release, user):
    def save(folder):
        name, _ = create(user, "--tf", release, *MAKERS[release])
        user.provision("run", "-n", name, "python", SCRIPTS / "save.py", folder)

    return cached(f"models-{release}", (SCRIPTS / "save.py").read_text(), save)


def predicts(user, folder, file, *options):
    name, made = create(user, "--from", folder / file, *options)
    (model,) = made["models"]
    assert not [each for each in made["warnings"] if each["code"].startswith("model-")]
    ran = user.provision(
        "run", "-n", name, "python", SCRIPTS / "load.py", folder, file, model["load"]
    )
    print(f"{file}: TensorFlow {made['tensorflow']} on Python {made['python']}")
    return json.loads(ran.stdout.splitlines()[-1])[0]


def answer_if_asked(user, model, release):
    """Bare weights of an LSTM don't say whether 1.x or 2.x trained them, so `create` asks."""
    options = ("create", "--from", model, "--source", "none", "--dry-run", "--json")
    error = json.loads(user.provision(*options, status=None).stdout).get("error")
    if not error:
        return []
    assert error["code"] == "release-ambiguous"
    for_1, for_2 = error["fixes"]
    command = (for_1 if release.startswith("1.") else for_2)["command"]
    return command[command.index("--tf") :]


@pytest.mark.parametrize("release", MAKERS)
def test_every_format_predicts_what_it_did(user, release):
    folder = saved_by(release, user)
    predicted = json.loads((folder / "predicted.json").read_text())

    assert len(predicted) >= 7
    for file, (expected,) in predicted.items():
        answer = answer_if_asked(user, folder / file, release)
        assert predicts(user, folder, file, *answer) == pytest.approx(expected, abs=1e-5), file


@pytest.mark.parametrize(
    ("release", "file", "gpu"),
    [("1.13", "standalone.h5", "RTX 4090"), ("2.4", "model.h5", "RTX 5090")],
)
def test_the_option_for_a_newer_gpu_loads_it(user, release, file, gpu):
    folder = saved_by(release, user)
    plan = user.json("create", "--from", folder / file, "--gpu", gpu, "--dry-run")
    command = plan["warnings"][-1]["fixes"][0]["command"]
    options = command[command.index("--tf") :]

    (expected,) = json.loads((folder / "predicted.json").read_text())[file]
    assert predicts(user, folder, file, *options) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("release", "file", "wrong", "change"),
    [
        ("2.4", "model.h5", "--tf 2.4 --python 3.7", "Python 3.8"),
        ("2.15", "model.keras", "--tf 2.10", "TensorFlow 2.15, Python 3.11"),
        ("1.13", "standalone.h5", "--tf 2.10", "Python 3.7"),
    ],
)
def test_fix_follows_the_model(user, tmp_path, release, file, wrong, change):
    project = Folder(tmp_path, user.env)
    shutil.copy(saved_by(release, user) / file, tmp_path)
    safe_mode = ", safe_mode=False" * file.endswith(".keras")
    code = f"import tensorflow as tf\ntf.keras.models.load_model('{file}'{safe_mode})\n"
    (project / "main.py").write_text(code)
    project.provision("create", *wrong.split(), "--source", "none")

    fix = [*COMMAND, "fix", "--json", "--yes", "python", "main.py"]
    answer = json.loads(run(fix, cwd=tmp_path, env=user.env).stdout)
    assert answer["outcome"] == "runs"
    assert [each["change"] for each in answer["tries"]] == [change]
    assert not [each for each in answer["findings"] if each["cause"] == "model-holds-back"]


def test_fix_names_convert_when_a_model_holds_the_project_back(user, tmp_path):
    project = Folder(tmp_path, user.env)
    shutil.copy(saved_by("2.15", user) / "model.keras", tmp_path)
    code = "import tensorflow as tf\ntf.keras.models.load_model('model.keras', safe_mode=False)\n"
    (project / "main.py").write_text(code)
    project.provision("create", "--tf", "latest", "--python", "3.11", "--source", "none")

    fix = [*COMMAND, "fix", "--json", "--yes", "python", "main.py"]
    answer = json.loads(run(fix, cwd=tmp_path, env=user.env).stdout)
    (finding,) = (each for each in answer["findings"] if each["cause"] == "model-holds-back")
    assert answer["outcome"] == "runs"
    assert finding["fixes"][0]["command"][1:] == ["convert", "model.keras", "--to", "keras"]


@pytest.mark.parametrize("case", CASES)
def test_it_loads_from_an_empty_folder(user, case):
    row, made, empty = CASES[case], user / f"{case}-made", user / case
    made.mkdir(), empty.mkdir()
    name, _ = create(user, *row["made-by"].split())
    user.provision("run", "-n", name, "python", "-c", row["save"], cwd=made)
    shutil.move(made / row["model"], empty)

    name, created = create(Folder(empty, user.env), "--from", row["model"])
    line = [row.get("first", ""), created["models"][0]["load"], row.get("then", "")]
    user.provision("run", "-n", name, "python", "-c", row.get("load", "\n".join(line)), cwd=empty)
