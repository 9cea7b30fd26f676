"""Past the limits of docs/limits.md: a refusal within 1 GB and 5 s of processor time."""

import os
import resource
import signal
import subprocess
import time
import zipfile

import pytest
from program import BUILD, DATA, GIB, MIB, answer, ophunt, refusal, unsanitized, write
from text_nets import CONFIG, chain

pytestmark = unsanitized
CAP = {resource.RLIMIT_AS: 10**9, resource.RLIMIT_CPU: 5}
RECORDING = zipfile.Path(DATA / "bundle-format-2.zip", "recording.pb").read_bytes()
ALIASES = "".join(f"A{i + 1}XX: &a{i + 1} [{f'*a{i}, ' * 9}*a{i}]\n" for i in range(12))


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def header(number, length):
    return varint(number << 3 | 2) + varint(length)


def field(number, content):
    return header(number, len(content)) + content


def nested_nets(depth):
    net = b""
    for _ in range(depth):
        net = field(2, field(4, b"If") + field(5, field(1, b"then_net") + field(8, net)))
    return net


@pytest.mark.parametrize(
    "make, named",
    [
        (lambda: "op { arg { n { " * 100_000, "nest"),
        (lambda: nested_nets(2000), "nest"),
        (lambda: chain(250_001), "250"),
        (lambda: field(2, field(4, b"Relu")) * 10_000_000, "limit"),
        (lambda: field(2, field(1, b"") * 50_000_000), "limit"),
        (lambda: CONFIG + "A0XX: &a0 [1]\n" + ALIASES, "alias"),
        (lambda: CONFIG + "DEEP: " + "[" * 100_000, "nest"),
        (lambda: CONFIG + "#" * 2 * MIB, "MiB"),
        (lambda: RECORDING + field(3, b"") * 1_000_001, "million sites"),
    ],
)
def test_files_past_a_limit(tmp_path, make, named):
    assert named in refusal(write(tmp_path, "large", make()), limits=CAP)


def test_a_file_past_the_size_limit(tmp_path):
    os.truncate(write(tmp_path, "large", ""), 65 * GIB)
    assert "64.0 GiB" in refusal(tmp_path / "large", limits=CAP)


@pytest.mark.parametrize(
    "command, start, size, named",
    [
        ("run", RECORDING, GIB, "a recording has at most"),
        ("replay", b"PK", GIB, "a bundle has at most"),
        ("run", b"{" + b" " * 9999, 256 * MIB, "a text file may have at most"),
    ],
    ids=["recording", "bundle", "config.json"],
)
def test_other_files_past_their_size(tmp_path, command, start, size, named):
    os.truncate(write(tmp_path, "large", start), size + 1)
    assert named in refusal(command, tmp_path / "large", limits={resource.RLIMIT_CPU: 5})


@pytest.mark.parametrize("command", [[], ["explain"], ["replay"]])
def test_an_endless_stream(command):
    assert "at most" in refusal(*command, "/dev/zero", limits=CAP)


@pytest.mark.parametrize("words", ["--iters 100001", "--input 1x1x1x1x1x1x1x1x1", "--gpus 1000"])
def test_options_past_a_limit(words):
    assert words.split()[0] in refusal("small-convnet", *words.split(), limits=CAP)


def test_the_most_iterations_are_extrapolated():
    assert len(answer("rfcn-leak", "--iters", 100_000, limits=CAP)["iterations"]) == 100_000


def test_weights_are_not_loaded(tmp_path):
    """RLIMIT_DATA counts allocated memory, but not a file that is only mapped."""
    count = 500_000_000
    shape = field(5, field(1, b"shape") + varint(6 << 3) + varint(count))
    values = field(1, b"values") + header(5, 4 * count)
    start = field(2, b"w") + field(4, b"GivenTensorFill") + shape
    start += header(5, len(values) + 4 * count) + values
    init = write(tmp_path, "init.pb", header(2, len(start) + 4 * count) + start)
    os.truncate(init, init.stat().st_size + 4 * count)
    net = write(tmp_path, "net", 'op { input: "w" output: "y" type: "Relu" }')
    result = answer(net, init, limits={resource.RLIMIT_DATA: 50 * MIB})
    assert result["peak"]["live_bytes"] == 2 * 4 * count


def test_a_closed_pipe_ends_the_run_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    assert ophunt("cbnet-dual-x152", "--all", stdout=writer, status=0).stderr == ""
    os.close(writer)


def test_a_full_standard_output_is_an_error():
    with open("/dev/full", "w") as full:
        assert "No space" in ophunt("small-convnet", stdout=full, status=2).stderr


def test_ctrl_c_leaves_no_file_and_no_process(tmp_path):
    run = ["small-convnet", "--train", "--cpu", "--iters", "100000", "--report", tmp_path / "r.zip"]
    process = subprocess.Popen(
        [BUILD / "ophunt", *run],
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == -signal.SIGINT and list(tmp_path.iterdir()) == []
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
