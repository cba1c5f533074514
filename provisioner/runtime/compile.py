"""Starts nvcc or the C++ compiler with what a script that was written for another one leaves out.

Placed by provision, in the folder that CUDA_HOME names: `compile.py PROGRAM ARGUMENT...`.
"""

import json
import os
import re
import subprocess
import sys

_COMPILERS = ("nvcc", "g++", "c++", "gcc", "cc")
_TENSORFLOW = re.compile(r"(-packages|compiler)[/\\]+tensorflow(_core)?\b|tensorflow_framework")
_STANDARD = re.compile(r"(?:c|gnu)\+\+(\w\w)")
_DRAFT_STANDARDS = {"0x": "11", "1y": "14", "1z": "17", "2a": "20"}
_ABI = re.compile(r"(?<=_GLIBCXX_USE_CXX11_ABI=)\d")
_NO_LINKING = {"-c", "--compile", "-S", "-dc", "--device-c", "-dlink", "--device-link", "-lib"}
_ONE_TARGET = {"-E", "--preprocess", "-M", "-MM", "-ptx", "--ptx", "-cubin", "--cubin"}
_TARGET_OPTION = re.compile(r"-(arch|code|gencode)\b|--(gpu-architecture|gpu-code|generate-code)\b")
# Those of Visual Studio 2017 to 2022, which are the ones that CUDA 12 takes.
_VSWHERE = ("-products", "*", "-version", "[15,18)", "-utf8")
_CL = "VC\\Tools\\MSVC\\*\\bin\\Hostx64\\x64\\cl.exe"


class Setup:
    """`cuda_home` holds compile.json, which provision wrote for this environment."""

    def __init__(self, cuda_home: str) -> None:
        with open(os.path.join(cuda_home, "compile.json"), encoding="utf-8") as file:
            settings = json.load(file)
        self.home = cuda_home
        self.programs = settings["programs"]  # type: dict[str, str]
        self.sm = settings["sm"]  # type: list[int]
        self.standards = settings["standards"]  # type: list[str]
        self.abi = settings["abi"]  # type: str

    def path(self, *parts: str) -> str:
        return os.path.normpath(os.path.join(self.home, *parts))


def command(setup: Setup, program: str, words: "list[str]") -> "list[str]":
    real = setup.path(setup.programs[program])
    if program not in _COMPILERS or all(re.match(r"-.", word) for word in words):
        return [real, *words]  # it has no input, and is asked for its version, say
    is_nvcc, is_op = program == "nvcc", any(map(_TENSORFLOW.search, words))
    if is_op:
        words = _with_abi(setup, _with_standard(setup, words, is_nvcc))
        if is_nvcc:
            words = [*words, "--expt-relaxed-constexpr"]
    if is_nvcc:
        words = _host_compiler(setup, words) + words + _later_cards(setup, words)
    if os.name != "nt" and not (_NO_LINKING | _ONE_TARGET).intersection(words):
        words = _for_linking(setup, words, is_op, is_nvcc)
    return [real, *words, "-isystem", setup.path("aliases"), "-isystem", setup.path("include")]


def _for_linking(setup: Setup, words: "list[str]", is_op: bool, is_nvcc: bool) -> "list[str]":
    folder = setup.path("lib64")
    words = [*words, "-L" + folder, "-L" + setup.path("lib64", "stubs")]
    if not is_nvcc or re.fullmatch(r"[\w/.+-]+", folder):  # nvcc hands it to a shell unquoted
        words += ["-Xlinker", "-rpath", "-Xlinker", folder]
    if not (is_op and {"-shared", "--shared"}.intersection(words)):
        return words
    # TensorFlow exports most of the functions of its own CUDA runtime. Linked ahead of nvcc's, it
    # would take some of the op's calls and leave the others.
    runtime = ["-Xlinker", "--undefined=__cudaRegisterFatBinary", "-lcudart_static"]
    return [*runtime, *words, "-ltensorflow_framework", "-ldl", "-lrt", "-lpthread"]


def _with_standard(setup: Setup, words: "list[str]", is_nvcc: bool) -> "list[str]":
    """In another standard, TensorFlow's headers don't compile, or don't match its binary."""
    places = [
        index
        for index, word in enumerate(words)
        if re.fullmatch(r"--?std=(c|gnu)\+\+\w\w", word)
        or (_STANDARD.fullmatch(word) and index and words[index - 1] in ("-std", "--std"))
    ]
    wanted = setup.standards[0]
    if not places:
        return [*words, "-std=c++" + wanted] if is_nvcc else list(words)
    last = words[places[-1]]
    if _DRAFT_STANDARDS.get(last[-2:], last[-2:]) in setup.standards:
        return words
    _note("C++{} in place of C++{}".format(wanted, last[-2:]))
    return [word[:-2] + wanted if index in places else word for index, word in enumerate(words)]


def _with_abi(setup: Setup, words: "list[str]") -> "list[str]":
    """With the other one the op compiles, and then fails to load for an undefined symbol."""
    if not setup.abi:
        return words
    if not any(map(_ABI.search, words)):
        return [*words, "-D_GLIBCXX_USE_CXX11_ABI=" + setup.abi]
    changed = [_ABI.sub(setup.abi, word) for word in words]
    if changed != words:
        _note("_GLIBCXX_USE_CXX11_ABI=" + setup.abi)
    return changed


def _later_cards(setup: Setup, words: "list[str]") -> "list[str]":
    """Machine code for each later generation. They share one pass over the source."""
    named = " ".join(
        word if "=" in word else " ".join(words[index : index + 2])
        for index, word in enumerate(words)
        if _TARGET_OPTION.match(word)
    )
    if _ONE_TARGET.intersection(words) or re.search(r"native|all|lto|\d[af]\b", named):
        return []
    virtual = re.findall(r"(?:arch|architecture)[= ](?:compute|sm)_(\d+)", named)
    source = max(map(int, virtual), default=setup.sm[0])
    held = max(map(int, re.findall(r"sm_(\d+)", named)), default=0)
    codes = ["sm_{}".format(sm) for sm in setup.sm if sm >= source and sm // 10 > held // 10]
    codes += [] if named else ["compute_{}".format(source)]
    return ["-gencode=arch=compute_{},code={}".format(source, code) for code in codes]


def _host_compiler(setup: Setup, words: "list[str]") -> "list[str]":
    if any(re.match(r"-ccbin\b|--compiler-bindir\b", word) for word in words):
        return []
    found = setup.path(setup.programs["g++"]) if "g++" in setup.programs else visual_studio()
    return ["-ccbin", found] if found else []


def visual_studio() -> str:
    """The folder of its newest cl.exe, or ""."""
    programs = os.environ.get("PROGRAMFILES(X86)", "C:\\Program Files (x86)")
    vswhere = os.path.join(programs, "Microsoft Visual Studio", "Installer", "vswhere.exe")
    try:
        answer = subprocess.check_output([vswhere, *_VSWHERE, "-find", _CL], timeout=60)
    except (OSError, subprocess.SubprocessError):
        return ""
    found = answer.decode("utf-8", "replace").splitlines()
    return os.path.dirname(max(found, key=lambda cl: cl.rpartition("MSVC")[2], default=""))


def _note(change: str) -> None:
    sys.stderr.write("provision: compiling with {}, as this TensorFlow needs\n".format(change))
    sys.stderr.flush()


def main() -> None:
    setup = Setup(os.path.dirname(os.path.abspath(__file__)))
    # nvcc puts paths between double quotes in a shell's command, and splits lists at commas.
    # g++ reads a percent sign in its own path as a directive.
    unsafe = re.search("[%$`\"'\\\\,]" if os.name != "nt" else ",", setup.home)
    if sys.argv[1] == "nvcc" and unsafe:
        sys.exit("nvcc can't work in a folder with {} in its path.".format(unsafe.group()))
    os.environ["CUDA_HOME"] = setup.home  # g++'s specs read it
    words = command(setup, sys.argv[1], sys.argv[2:])
    if os.name == "nt":
        sys.exit(subprocess.call(words))
    os.execv(words[0], words)


if __name__ == "__main__":
    main()
