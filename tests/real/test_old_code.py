"""Old code on later releases, on the CPU."""

import json

import pytest

from provisioner.catalog.compat import served_contrib
from provisioner.planning.api_usage import lacking
from tests.support.cli import Folder
from tests.support.verify import SCRIPTS
from tests.support.work import own_project

pytestmark = pytest.mark.slow
TF1, KERAS2 = (SCRIPTS / "old_code" / f"{name}_model.py" for name in ("tf1", "keras2"))


def create(path, variables, minor, *options):
    folder = Folder(own_project(path), variables)
    folder.provision("create", "--tf", minor, "--source", "none", *options)

    def run(*arguments):
        result = folder.python(*arguments, name=f"tf-{minor}")
        assert result.returncode == 0, result.stderr[-3000:]
        return json.loads(result.stdout.splitlines()[-1])

    return run


@pytest.fixture(scope="module")
def from_1_15(tmp_path_factory, real_variables):
    path = tmp_path_factory.mktemp("checkpoint")
    return path, create(path, real_variables, "1.15")(TF1, "train", path)["outputs"]


@pytest.mark.parametrize("minor", ["2.10", "2.21"])
def test_1x_code_trains_and_restores_the_checkpoint_of_1_15(
    tmp_path, real_variables, from_1_15, minor
):
    checkpoint, outputs = from_1_15
    run = create(tmp_path, real_variables, minor, "--compat", "v1")
    promised = set(served_contrib()) - set(lacking(served_contrib(), "1.15", minor, "v1"))
    (tmp_path / "names.py").write_text(
        "\n".join(["import tensorflow as tf", *sorted(promised), "print(1)"])
    )

    losses = run(TF1, "train", tmp_path)["losses"]
    assert losses[-1] < losses[0] / 5
    assert run(TF1, "restore", checkpoint)["outputs"] == pytest.approx(outputs, abs=1e-4)
    assert run("names.py") == 1


def test_keras_2_code_runs_on_2_21(tmp_path, real_variables):
    run = create(tmp_path, real_variables, "2.21", "--compat", "keras2")

    losses = run(KERAS2, tmp_path)["losses"]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("minor", ["1.0", "1.1", "1.2", "1.3", "1.4"])
def test_the_first_releases_fit_a_line(tmp_path, real_variables, minor):
    code = """
import tensorflow as tf
slope = tf.Variable(0.0)
step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(slope * 2 - 6))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(50):
        session.run(step)
    print(session.run(slope))
"""
    assert create(tmp_path, real_variables, minor)("-c", code) == pytest.approx(3, abs=1e-3)
