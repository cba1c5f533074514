"""`fix` with real TensorFlow and the real index."""

import json
import shlex
import shutil
import tomllib

import pytest

from tests.support.cli import COMMAND, REPOSITORY, Folder, run
from tools.projects.fixing import programs

DATA = REPOSITORY / "tests/data"
SETS = {
    name: tomllib.loads((DATA / f"{name}.toml").read_text("utf-8"))
    for name in ("fixable", "unforeseen")
}
OLD_NAME = "getattr(numpy, 'int')(1)"  # which reading the code doesn't reveal
SERVED = """\
import flask
from PIL import Image
app = flask.Flask(__name__)
app.route("/")(lambda: str(Image.ANTIALIAS))
print(app.test_client().get("/").status_code)
"""


@pytest.mark.real
def test_an_error_inside_a_keras_layer_is_cured(tmp_path, real_variables):
    case, project = SETS["unforeseen"]["inside-a-layer"], Folder(tmp_path, real_variables)
    (project / "main.py").write_text(case["files"]["main.py"])
    project.provision("create", *shlex.split(case["start"]), "--no-cuda")
    fixed = run([*COMMAND, "fix", "--json", "python", "main.py"], cwd=tmp_path, env=project.env)
    shutil.rmtree(project / ".provision")

    answer = json.loads(fixed.stdout)
    assert [each["change"] for each in answer["changes"]] == ["pillow<10"], fixed.stderr
    assert answer["outcome"] == "runs" and "FINISHED" in fixed.stderr


@pytest.mark.slow
def test_an_add_on_gets_the_keras_3_that_still_has_its_names(tmp_path, real_variables):
    project = Folder(tmp_path, real_variables)
    created = project.json("create", "--tf=2.19", "--no-cuda", "--with=keras-cv")
    shutil.rmtree(project / ".provision")
    assert created["add_ons"] == ["keras-cv"]
    assert '"keras<3.16"' in (project / "provision.toml").read_text()


@pytest.mark.slow
def test_a_request_that_dies_is_cured(tmp_path, real_variables):
    project = Folder(tmp_path, real_variables)
    (project / "main.py").write_text(SERVED)
    project.provision("create", "--tf=2.10", "--no-cuda", "--with=flask", "--with=pillow")
    fixed = run([*COMMAND, "fix", "python", "main.py"], cwd=tmp_path, env=project.env)
    shutil.rmtree(project / ".provision")
    assert fixed.stdout.split() == ["500", "200"], fixed.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "command"),
    [
        (f"import streamlit\nstreamlit.write({OLD_NAME})", "streamlit run main.py"),
        (
            f"import fastapi\napp = fastapi.FastAPI()\napp.get('/')(lambda: {OLD_NAME})",
            "uvicorn main:app",
        ),
    ],
    ids=["streamlit", "fastapi"],
)
def test_an_apps_code_is_really_run(tmp_path, real_variables, code, command):
    project = Folder(tmp_path, real_variables)
    (project / "main.py").write_text(f"import numpy\n{code}\n")
    options = ("--json", "--yes", "--tf=2.15", "--source=none", "--timeout=5")
    fixed = run([*COMMAND, "fix", *options, *command.split()], cwd=tmp_path, env=project.env)
    shutil.rmtree(project / ".provision")

    answer = json.loads(fixed.stdout)
    assert answer["outcome"] == "runs", fixed.stderr
    assert answer["changes"][-1]["change"] == "numpy<1.24"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "name", "shortcuts"),
    [
        *((file, name, "1") for file, cases in SETS.items() for name in cases),
        *(("unforeseen", name, "0") for name in SETS["unforeseen"]),
    ],
)
def test_it_runs_or_nothing_has_changed(file, name, shortcuts, real_variables, monkeypatch):
    monkeypatch.setenv("PROVISION_CACHE_DIR", str(real_variables["PROVISION_CACHE_DIR"]))
    monkeypatch.setenv("PROVISION_FIX_SHORTCUTS", shortcuts)
    (result,) = programs(DATA / f"{file}.toml", [name])
    assert result["runs"], result["log"]
