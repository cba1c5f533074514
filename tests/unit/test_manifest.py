import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from provisioner.errors import ProvisionError
from provisioner.project.editing import as_saved_in, with_table
from provisioner.project.manifest import read_manifest
from provisioner.project.request import SOURCES, Request, place_in_list
from provisioner.system.urls import redact

quick = settings(derandomize=True, max_examples=60, deadline=None)
MANIFEST = """\
version = 1

[environments."tf-2.4"]
tensorflow = "2.4"
python = "3.8"

[environments.other]
tensorflow = 2.10  # no quotes
python = 3.10
as-of = 2022-11-20
source = { linux-64 = "PIP", win-64 = "none" }
platforms = ["linux-64", "win-64"]
requirements = ["pandas"]
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("manifest") / "provision.toml"


def read(path, text):
    path.write_bytes(text.encode())
    return read_manifest(path)


def test_numbers_without_quotes_keep_their_zeros(path):
    request = read(path, MANIFEST)["other"]

    assert (request.tensorflow, request.python, request.as_of) == ("2.10", "3.10", "2022-11-20")
    assert request.sources == {"linux-64": "pip", "win-64": "none"}


def test_an_edit_touches_only_its_own_key_and_keeps_line_endings(path):
    text = MANIFEST.replace("\n", "\r\n")
    old = read(path, text)["other"].to_table()
    edited = with_table(MANIFEST, "other", old, old | {"requirements": ["pandas", "tqdm"]})
    one_a_line = '[\r\n    "pandas",\r\n    "tqdm",\r\n]'

    assert as_saved_in(path, edited).decode() == text.replace('["pandas"]', one_a_line)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("requirements =", "requirments =", "line 13: `requirments` is not a known key"),
        ("python = 3.10", "python = true", "line 9: `python` must be"),
        ('"PIP"', '"11.2"', "line 11: `source` can't be '11.2'"),
        ('["pandas"]', '"pandas"', "line 13: `requirements` must be a list"),
        ('["pandas"]', '["-r other.txt"]', "line 13: `requirements` has a mistake"),
        ('["pandas"]', '["pandas=1"]', "line 13: `requirements` has a mistake"),
        ('"tf-2.4"', "tf-2.4", "line 3: `4` splits the name"),
        ('"tf-2.4"', '"../up"', "line 3: `../up` isn't a usable name"),
        ('tensorflow = "2.4"', "", "line 3: `tensorflow` is missing"),
        ('"2.4"\n', "2.4.1\n", "line 4"),
        ("version = 1", "", "`version` must be 1"),
        ("version = 1", "version = 2\nnew = 1", "format version 2"),
    ],
)
def test_a_mistake_names_its_key_and_line(path, old, new, words):
    with pytest.raises(ProvisionError) as caught:
        read(path, MANIFEST.replace(old, new))

    assert words in caught.value.message


names = st.text("az09_.-", max_size=4).map("a{}z".format)
requests = st.dictionaries(
    st.sampled_from(["linux-64", "win-64"]), st.sampled_from(SOURCES), min_size=1
).flatmap(
    lambda sources: st.builds(
        Request,
        tensorflow=st.sampled_from(["2.10", "latest", ">=2,<3"]),
        python=st.sampled_from(["", "3.10"]),
        sources=st.just(sources),
        platforms=st.just(tuple(sorted(sources))),
        requirements=st.lists(names | st.just('./José\'s "lib"'), unique=True)
        .map(lambda items: sorted(items, key=place_in_list))
        .map(tuple),
    )
)


@quick
@given(names, requests, requests)
def test_what_is_written_is_read_back(path, name, first, second):
    path.write_text(MANIFEST)
    old = {}
    for request in (first, second):
        found = read(path, with_table(path.read_text("utf-8"), f"x{name}", old, request.to_table()))
        old = found[f"x{name}"].to_table()

        assert found[f"x{name}"] == request
        assert found["other"].tensorflow == "2.10"


@quick
@given(st.integers(0, len(MANIFEST)), st.integers(0, 12), st.text('[]{}"=.,\n1a ', max_size=4))
def test_any_slip_gives_requests_or_a_clear_error(path, start, length, inserted):
    try:
        found = read(path, MANIFEST[:start] + inserted + MANIFEST[start + length :])
        assert all(request.tensorflow for request in found.values())
    except ProvisionError as error:
        assert "provision.toml" in error.message


@quick
@given(st.text("abc@:%!#?", min_size=1).map("pw{}pw".format))
def test_a_password_never_survives_redacting(password):
    assert "pw" not in redact(f"can't reach https://me:{password}@host.example/simple/ now")
