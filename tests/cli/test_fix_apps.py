"""A web app's code runs only for a visitor, so `fix` is one. These use the real Flask."""

import json
import socket
import time
import urllib.error
import urllib.request

import pytest

APP = """
import flask, tables
app = flask.Flask(__name__)
app.route("/", endpoint="first")(lambda: str({first}))
app.route("/mean", methods=["GET", "POST"])(lambda: str(tables.mean(["a"])))
app.run(port={port})
"""


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_an_error_on_its_first_page_is_cured(fixing, port):
    fixing.create("flask", "tables==3.0")
    code = APP.format(first="tables.mean(['a'])", port=port)
    assert fixing.cures(code, "--yes", "--timeout", "2") == ["tables<3"]


@pytest.mark.slow
@pytest.mark.parametrize(("data", "outcome"), [(None, "runs"), (b"secret", "stuck")])
def test_a_page_that_failed_for_the_user_is_asked_for_again_but_nothing_is_posted(
    fixing, port, data, outcome
):
    fixing.create("flask", "tables==3.0")
    (fixing / "main.py").write_text(APP.format(first="1", port=port))
    process = fixing.start("fix", "--json", "--yes", "--timeout", "6", "python", "main.py")
    while process.poll() is None:
        try:
            urllib.request.urlopen(f"http://127.0.0.1:{port}/mean", data)
        except urllib.error.HTTPError:
            break
        except OSError:
            time.sleep(0.1)

    answer = json.loads(process.communicate()[0])
    assert bool(answer["changes"]) == (data is None)
    assert answer["outcome"] == outcome


def test_a_socket_of_the_programs_own_is_left_alone(unchanging):
    code = "import select, socket\ns = socket.socket()\ns.bind(('127.0.0.1', 0))\ns.listen(1)\n"
    assert unchanging.cures(f"{code}assert not select.select([s], [], [], 1)[0]") == []
