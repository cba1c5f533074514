"""What no package supplies gets its name and its command, and no search."""

import pytest

from tests.support.repositories import write_files

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"
FILES = {
    "weights.pkl": POINTER,
    ".gitmodules": '[submodule "third/dark-net"]\n\tpath = third/dark-net\n',
}


@pytest.mark.parametrize(
    ("code", "cause", "command"),
    [
        ("raise RuntimeError('no display name and no $DISPLAY')", "display-missing", None),
        (
            "raise LookupError(\">>> nltk.download('punkt')\")",
            "data-missing",
            "nltk.downloader punkt",
        ),
        (
            "raise OSError(\"[E050] Can't find model 'en_core_web_sm'.\")",
            "data-missing",
            "spacy download en_core_web_sm",
        ),
        ("raise RuntimeError('api_key not configured (no-tty)')", "login-missing", "wandb login"),
        (
            "import pickle\nPATH = 'weights.pkl'\npickle.load(open(PATH, 'rb'))",
            "clone-incomplete",
            "lfs pull",
        ),
        ("open('/dev/full', 'wb', 0).write(b'1')", "space-missing", None),
        ("raise PermissionError(13, 'Permission denied', 'out/model.h5')", "access-denied", None),
        (
            "raise OSError(\"Unable to create file (name = 'a.h5', errno = 13)\")",
            "access-denied",
            None,
        ),
        ("import dark_net", "clone-incomplete", "submodule update --init --recursive"),
    ],
)
def test_it_is_named_and_nothing_is_tried(unchanging, code, cause, command):
    write_files(unchanging.path, FILES)
    answer = unchanging.fix(code)

    (finding,) = answer["findings"]
    assert (answer["outcome"], finding["cause"], answer["tries"]) == ("needs-you", cause, [])
    assert " ".join(finding["fixes"][0]["command"] or ()).endswith(command or "")


def test_a_package_that_may_not_write_among_its_own_files_is_searched(unchanging):
    code = "import plots\nraise PermissionError(13, 'Permission denied', plots.__file__)"
    assert unchanging.fix(code)["tries"]


def test_a_pointer_that_the_code_only_names_does_not_explain_another_error(unchanging):
    write_files(unchanging.path, FILES)
    assert unchanging.fix("PATH = 'weights.pkl'\n[][0]")["outcome"] == "own-error"
