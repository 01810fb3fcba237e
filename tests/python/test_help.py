"""Help, suggestions, the man page and the shells' completion."""

import os
import pty
import re
import select
import shutil
import subprocess

import pytest


@pytest.fixture(scope="module")
def helps(cli):
    """The help of each command."""
    listed = cli("--help").stdout.split("Subcommands:")[1].split("Examples:")[0]
    names = re.findall(r"^  (\w+) ", listed, re.MULTILINE)
    assert {"profile", "manual"} < set(names)
    return {name: cli(name, "--help").stdout for name in names}


def options_in(text):
    return set(re.findall(r"^  (?:-\w, ?)?(--[\w-]+)", text, re.MULTILINE))


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def test_each_command_has_examples_of_its_own_options(cli, helps):
    overview = cli("--help").stdout.split("Examples:")[1]
    for name, text in helps.items():
        examples = text.split("Examples:")[1]
        assert f"lamina {name}" in overview
        assert f"lamina {name}" in examples
        for arguments in re.findall(rf"lamina {name}([^|\n]*)", examples):
            assert set(re.findall(r" (--[\w-]+)", arguments)) <= options_in(text)


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        ("porfile zoo:googlenet", "profile"),
        ("optimise", "optimize"),
        ("help", "--help"),
        ("help run", "--help"),
        ("inspect googlenet", "zoo:googlenet"),
        ("inspect zoo:googlenet --outputs porb", "prob"),
        ("inspect zoo:alexnet --outputs layer:rleu1", "relu1"),
        ("inspect zoo:inception_v3 --outputs sofmax", "softmax"),
        ("--verison", "--version"),
        ("profile zoo:googlenet --bacth 8", "--batch"),
        ("profile zoo:googlenet --thread=2", "--threads"),
        ("profile zoo:googlenet -weights a.caffemodel", "--weights"),
        ("optimize zoo:googlenet --ouput a.onnx", "--output"),
        ("inspect zoo:googlnet", "googlenet"),
        ("inspect zoo:ResNet-50", "resnet50"),
        ("inspect zoo:googlenet --device CUDA", "cuda"),
        ("profile zoo:googlenet --precision f32,in8", "int8"),
        ("inspect zoo:googlenet --precision fp16", "f16"),
        ("profile zoo:googlenet --sort tiem", "time"),
        ("run a.onnx a.png --preprocess imgenet", "imagenet"),
        ("train a.onnx --data a --solver adan", "Adam"),
    ],
)
def test_a_slip_gets_a_suggestion(cli, arguments, meant):
    assert cli(*arguments.split(), status=2).stderr.endswith(f"Did you mean '{meant}'?\n")


@pytest.mark.parametrize("arguments", ["banana", "inspect zoo:banana", "devices --banana"])
def test_a_strange_name_gets_none(cli, arguments):
    message = cli(*arguments.split(), status=2).stderr
    assert "banana" in message
    assert "Did you mean" not in message


def test_the_man_page_has_every_option_and_example(cli, helps):
    need("groff")
    shown = subprocess.run(
        ["groff", "-man", "-Tascii", "-P-cbou", "-ww", "-rLL=200n"],
        input=cli("manual").stdout,
        capture_output=True,
        text=True,
    )
    assert (shown.returncode, shown.stderr) == (0, "")
    sections = re.split(r"^   lamina (\w+)", shown.stdout, flags=re.MULTILINE)
    assert sections[1::2] == list(helps)
    for section, text in zip(sections[2::2], helps.values()):
        for part in [*options_in(text) - {"--help"}, *text.split("Examples:")[1].splitlines()]:
            assert part in section


def test_every_option_is_completed(cli, helps):
    for name, text in helps.items():
        lines = cli("--complete", name, "--").stdout.splitlines()[1:]
        assert {line.split("\t")[0] for line in lines} == options_in(text)


# A line as it is typed, and as Tab leaves it.
COMPLETIONS = {
    "prof": "profile",
    "profile zoo:goo": "profile zoo:googlenet",
    "profile zoo:m": "profile zoo:mobilenet_v2",
    "profile --weights=mo": "profile --weights=model.onnx",
    "run model.onnx data=mo": "run model.onnx data=model.onnx",
    "profile --batch 8 zoo:vg": "profile --batch 8 zoo:vgg16",
    "profile --wide mo": "profile --wide model.onnx",
    "profile model.onnx --no-f": "profile model.onnx --no-fuse",
    "profile --device op": "profile --device opencl",
    "profile --device=op": "profile --device=opencl",
    "profile --precision f32,b": "profile --precision f32,bf16",
    "profile --batch mo": "profile --batch mo",
    "run model.onnx zoo:goo": "run model.onnx zoo:goo",
    "run model.onnx my": "run model.onnx my cat.jpg",
    "optimize --calibrate pe": "optimize --calibrate pets",
    "completion z": "completion zsh",
}

# Each starts the shell, and makes Ctrl-T print the words of the line.
SHELLS = {
    "bash": (
        ["bash", "--norc", "-i"],
        """source <(lamina completion bash); bind '"\\C-t": "\\C-aecho words: \\C-m"'""",
    ),
    "zsh": (
        ["zsh", "-fi"],
        "autoload compinit; compinit -Du; source <(lamina completion zsh); "
        "bindkey -e; bindkey -s '^T' '^Aecho words: ^M'",
    ),
}


def type_into(shell, folder, environment):
    """What an interactive shell makes of each line of COMPLETIONS."""
    arguments, set_up = SHELLS[shell]
    keyboard, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}

    def answer(keys):
        os.write(keyboard, keys.encode())
        seen = ""
        while not (found := re.search(r"(?<!echo )words: ([^\r\n]*)\r\n", seen)):
            assert select.select([keyboard], [], [], 60)[0], seen
            seen += os.read(keyboard, 4096).decode()
        return found[1].removeprefix("lamina ")

    process = subprocess.Popen(["setsid", "-c", *arguments], cwd=folder, env=environment, **streams)
    try:
        answer(f"{set_up}; echo words: ready\n")
        return [answer(f"lamina {line}\t\x14") for line in COMPLETIONS]
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(terminal)


def ask_fish(folder, environment):
    def completed(line):
        script = "lamina completion fish | source; complete -C $argv[1]"
        arguments = ["fish", "--no-config", "-c", script, f"lamina {line}"]
        reply = subprocess.check_output(arguments, cwd=folder, env=environment, text=True)
        words = [candidate.split("\t")[0] for candidate in reply.splitlines()]
        return " ".join([*line.split()[:-1], *words]) if words else line

    return map(completed, COMPLETIONS)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_shell_completes(command, tmp_path, shell):
    need(shell)
    (tmp_path / "pets").mkdir()
    for name in ("model.onnx", "my cat.jpg", "pets.txt"):
        (tmp_path / name).touch()
    path = f"{command.parent}:{os.environ['PATH']}"
    environment = {"PATH": path, "HOME": str(tmp_path), "TERM": "vt100", "COLUMNS": "500"}
    if shell == "fish":
        lines = ask_fish(tmp_path, environment)
    else:
        lines = type_into(shell, tmp_path, environment)
    assert [line.rstrip("/") for line in lines] == list(COMPLETIONS.values())
