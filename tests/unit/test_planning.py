import os
import pty

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from provisioner.catalog import stacks
from provisioner.catalog.caps import caps_for
from provisioner.catalog.components import load_rank
from provisioner.catalog.pins import pins_for
from provisioner.catalog.releases import releases
from provisioner.errors import ProvisionError
from provisioner.planning.plan import make_plan
from provisioner.project import requirements
from provisioner.project.request import Request
from provisioner.system.host import Gpu, Host
from tests.support.fixes import text_of

LINUX, WINDOWS = "linux-64", "win-64"
BUILDS = [(minor, platform) for minor, r in releases().items() for platform in r.cuda_builds]


def plan(tensorflow, host=None, **request):
    for key, kind in (
        ("requirements", requirements.Requirement),
        ("conda_requirements", requirements.CondaSpec),
    ):
        request[key] = tuple(map(kind, request.get(key, ())))
    return make_plan(Request(tensorflow, **request), host or Host(LINUX))


def refusal(tensorflow, host=None, **request):
    with pytest.raises(ProvisionError) as caught:
        plan(tensorflow, host, **request)
    return caught.value


def card(capability, **fields):
    return Host(LINUX, (Gpu("a card", capability),), **fields)


def warnings(tensorflow, host, **request):
    return {
        w.code: text_of(w, "--tf", tensorflow) for w in plan(tensorflow, host, **request).warnings
    }


@pytest.mark.parametrize(
    ("typed", "version"),
    [
        *(
            (spelling, "2.4.4")
            for spelling in ("2.4", "v2.4", "2.4.x", "2.4.*", " V2.4 ", "~=2.4.0")
        ),
        *((spelling, "2.4.4") for spelling in ("tensorflow-gpu==2.4", "TensorFlow_GPU == 2.4.*")),
        ("2.4.1", "2.4.1"),
        ("tensorflow[and-cuda]==2.15.0.post1", "2.15.0.post1"),
        ("2.15.0", "2.15.0"),
        ("2.1", "2.1.4"),
        ("2.10", "2.10.1"),
        (">=2.2,<2.9", "2.8.4"),
        (">=2.2 <2.9", "2.8.4"),
        ("1.x", "1.15.5"),
        ("<2", "1.15.5"),
        ("latest", [*releases().values()][-1].patches[0].version),
    ],
)
def test_every_spelling_of_a_release(typed, version):
    assert (plan(typed).tensorflow, plan(typed).warnings) == (version, [])


@pytest.mark.parametrize(
    ("typed", "version"),
    [
        ("2.3.0rc0", "2.3.0"),
        ("2.16.0rc0", "2.16.2"),
        ("tf-nightly-gpu==2.5.0.dev20201210", "2.5.0"),
    ],
)
def test_a_prerelease_stands_for_its_final_release(typed, version):
    assert plan(typed).tensorflow == version
    assert list(warnings(typed, None)) == ["prerelease-replaced"]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.lists(
        st.sampled_from([*"0124.*xv, ", "==", ">=", "<", "~=", "===", "!=", "rc", "tf", "+", "!"])
    )
)
def test_any_text_gives_a_plan_or_a_clear_error(pieces):
    try:
        assert plan("".join(pieces)).release.minor in releases()
    except ProvisionError as error:
        assert error.message and error.fixes


@pytest.mark.parametrize(
    ("typed", "request_", "version", "python"),
    [
        ("2.6", {"python": "3.6"}, "2.6.2", "3.6"),  # later patches dropped it
        ("latest", {"python": "3.7"}, "2.11.0", "3.7"),
        ("latest", {"platforms": (LINUX, WINDOWS)}, "2.10.1", "3.10"),
        ("1.12", {"channels": ("mine",)}, "1.12.0", "3.6"),
        ("1.10", {"channels": ("mine",), "platforms": (WINDOWS,)}, "1.10.0", "3.6"),
        ("2.4", {"as_of": "2021-03-01"}, "2.4.1", "3.8"),
        ("2.15", {"platforms": (LINUX, WINDOWS), "sources": {WINDOWS: "none"}}, "2.15.1", "3.11"),
    ],
)
def test_the_patch_and_python(typed, request_, version, python):
    planned = plan(typed, **request_)

    assert (planned.tensorflow, planned.request.python) == (version, python)


@pytest.mark.parametrize(
    ("release", "capability", "source"),
    [
        ("1.15", 61, "conda"),
        ("2.4", 86, "conda"),
        ("2.4", 90, "pip"),
        ("2.5", 86, "pip"),
        ("2.11", 35, "conda"),
        ("2.12", 35, "pip"),
        ("2.19", 89, "pip"),
    ],
)
def test_the_automatic_source(release, capability, source):
    assert plan(release, card(capability)).request.sources == {LINUX: source}


@pytest.mark.parametrize(
    ("release", "host", "code", "words"),
    [
        (
            "1.15",
            card(86),
            "gpu-unsupported",
            "--tf 2.10 --compat v1",
        ),
        ("2.15", card(35), "gpu-unsupported", "--tf 2.11"),
        ("2.17", card(52), "gpu-unsupported", "--tf 2.16"),
        ([*releases()][-1], card(21), "gpu-unsupported", "No release that runs this code supports"),
        ("2.17", card(120), "gpu-unsupported", "--tf 2.21"),
        ("2.10", card(90), "slow-first-run", f"2.16 to {[*releases()][-1]}"),
        ("2.15", card(75, driver="470.82"), "driver-too-old", "525.60.13"),
        ("2.1", card(61, driver_cuda="10.0"), "driver-too-old", "1.5 to 2.0"),
        ("2.4", Host(LINUX, avx=False), "cpu-no-avx", "--tf 1.5"),
        ("2.21", Host(LINUX, glibc="2.17"), "system-runtime-too-old", "1.0 to 2.14"),
    ],
)
def test_a_machine_that_cannot_run_it_is_told_what_it_can(release, host, code, words):
    found = warnings(release, host)

    assert list(found) == [code]
    assert words in found[code]


@pytest.mark.parametrize(
    ("release", "host"),
    [
        ("2.10", card(89, driver="452.39")),
        ("2.21", card(61)),
        ([*releases()][-1], card(86)),
        ("2.12", card(86, driver_cuda="11.2")),
    ],
)
def test_a_machine_that_can_run_it_hears_nothing(release, host):
    assert warnings(release, host) == {}


def test_a_cpu_build_is_only_ever_asked_for():
    error = refusal("2.11", Host(WINDOWS))

    assert error.code == "windows-native-unsupported"
    text = text_of(error.problem, "--tf", "2.11", "--platform", WINDOWS)
    assert all(option in text for option in ("--tf 2.10", "WSL2", "--source none"))
    assert plan("1.15", sources={LINUX: "none"}).targets[LINUX].distribution == "tensorflow"
    assert plan("tensorflow-cpu==2.4").targets[LINUX].distribution == "tensorflow-cpu"


def test_other_systems_can_lock_for_a_named_platform():
    assert refusal("2.4", Host("osx-arm64")).code == "platform-unsupported"
    assert list(plan("2.4", Host("osx-arm64"), platforms=(WINDOWS,)).targets) == [WINDOWS]


def test_the_refusal_for_cuda_9_names_an_installed_toolkit():
    toolkits = {"/a/10": ["libcudart.so.10.0"], "/a/cuda 9": ["libcudart.so.9.0", "libcudnn.so.7"]}
    fix = text_of(refusal("1.8", Host(LINUX, toolkits=toolkits)).problem, "--tf", "1.8")

    assert "provision create --tf 1.8 --channel anaconda\n" in fix
    assert "provision create --tf 1.8 --source system --cuda-dir '/a/cuda 9'\n" in fix


def test_a_users_requirement_moves_an_nvidia_pin_but_not_past_the_cap():
    moved = plan("2.10", requirements=("nvidia_cudnn_cu11==8.6.0.163",)).targets[LINUX]

    assert not any("cudnn" in text for text in moved.stack_requirements)
    assert refusal("2.10", requirements=("nvidia-cudnn-cu11>=9",)).code == "cap-crossed"
    assert refusal("2.4", conda_requirements=("numpy=1.21",)).code == "cap-crossed"
    assert plan("2.4", requirements=("numpy>=2; os_name == 'nt'",))


def test_numpy_1_is_refused_from_the_release_that_crashes_with_it():
    assert plan("2.21", requirements=("numpy<2",))
    assert refusal("2.22", requirements=("numpy<2",)).code == "cap-crossed"


@pytest.mark.parametrize(("minor", "platform"), BUILDS)
def test_the_catalog_agrees_with_itself(minor, platform):
    release, pins = releases()[minor], pins_for(minor, platform)
    versions = dict(pins.pip)
    for source in stacks.sources(release):
        wheels = stacks.stack_for(release, platform, source).pip
        versions |= {Requirement(text).name: text.partition("==")[2] for text in wheels}

    assert pins.verified
    assert all(load_rank(name) > 0 for name in release.cuda_builds[platform].libraries)
    assert [
        str(c)
        for c in caps_for(release, platform)
        if c.package in versions and not c.allows(versions[c.package])
    ] == []


def test_versions_says_what_suits_the_card(folder, driver):
    env = {"LD_LIBRARY_PATH": driver, "STANDIN_CAPABILITY": "8.6", "STANDIN_DRIVER": "470.82"}
    rows = folder.json("versions", env=env)["releases"]
    described = folder.json("versions", "--gpu", "8.6", "--driver", "470.82")["releases"]

    assert [row["release"] for row in rows if row["suits"]] == [f"2.{n}" for n in range(4, 15)]
    assert described == rows
    assert "no (not this GPU)" in folder.provision("versions", env=env).stdout


def test_a_hopeless_card_is_asked_about_on_a_terminal_and_repeated_last(folder, driver):
    folder.env |= {"LD_LIBRARY_PATH": driver, "STANDIN_CAPABILITY": "12.0"}
    ours, theirs = pty.openpty()
    with folder.start("create", "--tf", "2.4", stdin=theirs, stderr=theirs) as process:
        os.write(ours, b"n\n")
        assert process.wait(60) == 1
    assert b"Create it anyway?" in os.read(ours, 10_000)
    assert list(folder.path.iterdir()) == []

    last_line = folder.provision("create", "--tf", "2.4").stderr.splitlines()[-1]
    assert "won't work on Stand-in GPU" in last_line
    assert "--source none" in last_line
