import json
import textwrap

import pytest
from program import MIB, REFERENCE, ROOT, answer, each_row, ophunt, refusal, write

FIELDS = {
    "framework": "framework",
    "operator_type": "op_type",
    "output_blob": "output",
    "gpu_index": "gpu",
    "requested_bytes": "requested_bytes",
    "capacity_bytes": "capacity_bytes",
    "cause": "cause",
}
PASTES = {
    "clean": lambda log: log,
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "quoted": lambda log: textwrap.indent(log, "> "),
    "fenced": lambda log: f"It fails:\n```\n{log}\n```\nAny idea?",
    "wrapped": lambda log: "\n".join(
        textwrap.fill(line, 72, break_long_words=False, break_on_hyphens=False)
        for line in log.splitlines()
    ),
    "cut at 80 columns": lambda log: "\n".join(
        line[at : at + 80] for line in log.splitlines() for at in range(0, len(line) or 1, 80)
    ),
    "JSON": lambda log: json.dumps({"log": log}).replace("<", "\\u003c"),
    "time stamps": lambda log: textwrap.indent(log, "2025-01-02T03:04:05.678Z "),
    "one line": lambda log: " ".join(log.splitlines()),
}
# From the last column of logs-today/expected.tsv. "!" marks what the next step must not say.
KEY_WORDS = {
    30: ["max_model_len to at most 3664", "raise gpu_memory_utilization"],
    32: ["max_model_len to at most 190272", "raise gpu_memory_utilization"],
    34: ["12.0 GiB", "stop the holder", "gpu_memory_utilization to at most 0.84"],
    36: ["GPU ran out", "smaller model", "int8", "beam", "cpu"],
    38: ["needs 14.4 GiB", "larger card", "75%", "XLA_PYTHON_CLIENT_MEM_FRACTION"],
    40: ["NCCL allocates outside", "torch.cuda.empty_cache()", "headroom"],
    42: ["141.4 GiB of weights", "-ngl", "quantisation", "!batch"],
    44: ["signal 9", "dmesg", "offload less", "add RAM"],
    46: ["14.4 GiB for one node", "shapes", "larger card"],
    48: ["shared memory is full", "quantised", "freeze", "!ophunt"],
    50: ["on-chip", "num_stages", "block sizes", "batch will not help"],
    52: ["GPU ran out", "resolution", "frame count", "quantised", "--lowvram"],
    54: ["shorter sequences", "gradient checkpointing", "4-bit", "LoRA", "smaller model"],
    56: ["weights alone", "offload", "half precision", "quantised", "--lowvram", "!batch"],
    58: ["resolution", "smaller tiles", "VAE on the CPU"],
    60: ["box matching", "lower the batch", "gpu_assign_thr"],
    62: ["torch.no_grad()", "no outputs on the GPU", "one message cannot", "slowmo.py"],
    64: ["eval_accumulation_steps", "preprocess_logits_for_metrics"],
    66: ["had room", "WSL", "page file", "smaller model"],
    68: ["spilled into host RAM", "at least 22.5 GiB", "smaller model"],
    70: ["host ran out", "RAM or swap", "fewer loader workers"],
    72: ["corrupt", "out of step"],
    74: ['ends at "GPU"', "memory_summary()", "during the run", "shorter sequences"],
    76: ["APU", "driver"],
    80: ["GPU ran out"],
    81: ["hides an out-of-memory error", "MIG", "Jetson"],
    82: ["raise or remove per_process_memory_fraction"],
    83: ["CPU's arena prints the same text"],
    84: ["stop process 4242"],
    85: ["stop process 4242"],
    86: ["spilled into host RAM"],
    87: ["!stop the"],
    88: ["6 readings", "100.0 MiB in each iteration"],
    89: ["!outlive"],
    90: ["!outlive"],
    91: ["train.py:41", "float32 copy of the logits", "torch.no_grad()", "-- python train.py"],
    92: ["1.0 GiB more"],
}
CBNET_LOG = (ROOT / "docs/examples/caffe2.log").read_text()


def explain(log, *options):
    return answer("explain", "-", *options, input=log)


def read_as_expected(folder, row, paste):
    found = explain(PASTES[paste]((REFERENCE / folder / row["file"]).read_text()))
    said = {name: "" if found[key] is None else str(found[key]) for name, key in FIELDS.items()}
    assert said == {name: row[name] for name in FIELDS}
    return found


@pytest.mark.parametrize("paste", PASTES)
@each_row("reports/logs/expected.tsv")
def test_reference_logs(row, paste):
    read_as_expected("reports/logs", row, paste)


@pytest.mark.parametrize("paste", PASTES)
@each_row("reports/logs-today/expected.tsv")
def test_todays_logs(row, paste):
    found = read_as_expected("reports/logs-today", row, paste)
    said = " ".join(found[key] for key in ("summary", "reason", "next_step"))
    for words in KEY_WORDS[int(row["file"][:2])]:
        assert words[1:] not in found["next_step"] if words[0] == "!" else words in said
    assert "ophunt fit NET" not in said


@pytest.mark.parametrize(
    "series, leaks",
    [
        ("2934, 4413, 4433, 4537, 4537, 4537", False),
        ("1686, 1791, 1791, 1791", False),
        ("2000, 2150, 2300, 2450, 2600, 2750, 2900", True),
    ],
)
def test_series_of_readings(series, leaks):
    assert (explain(series)["cause"] == "leak") == leaks


def test_a_cache_larger_than_the_request_is_fragmentation():
    found = explain(
        "RuntimeError: CUDA out of memory. Tried to allocate 512.00 MiB (GPU 2; 7.93 GiB total "
        "capacity; 4.10 GiB already allocated; 100.00 MiB free; 7.20 GiB reserved in total by "
        "PyTorch)"
    )
    assert (found["cause"], found["gpu"], found["requested_bytes"]) == (
        "fragmentation",
        2,
        512 * MIB,
    )


def test_a_log_without_evidence_cannot_tell():
    assert explain("the job died")["cause"] is None
    assert "annot tell" in ophunt("explain", "-", input="the job died").stdout


def test_a_log_is_joined_to_its_net():
    run = ["cbnet-dual-x152", "--card", "1080ti"]
    found = explain(CBNET_LOG, "--net", *run)
    assert answer("cbnet-dual-x152")["ops"][found["op"]]["output"] == "gpu_0/res4_23_branch2c_bn"
    assert found["failing_inputs"] and "P40" in found["run"]["smallest_card"]["name"]
    for each in found["failing_inputs"]:
        assert answer(*run, *each["option"].split(), "--no-remedies")["failure"]["op"] == each["op"]


def test_a_report_is_written_for_a_run_and_refused_for_a_log_alone(tmp_path):
    bundle = tmp_path / "report.zip"
    assert "-o FILE" in refusal("explain", "-", "--report", bundle, input=CBNET_LOG)
    assert not bundle.exists()
    explain(CBNET_LOG, "--net", "small-convnet", "--card", "1080ti", "--report", bundle)
    ophunt("replay", bundle, status=0)


def test_a_log_after_the_dashes_is_still_a_log():
    done = ophunt("explain", "--", ROOT / "docs/examples/pytorch.log", status=0)
    assert "in pieces" in done.stdout


def test_a_program_needs_a_card_where_the_log_has_none():
    assert "--card" in refusal("explain", "-", "--", "python", "a.py", input="CUDA out of memory")


def test_utf16_that_is_cut_inside_a_character(tmp_path):
    log = write(tmp_path, "log", CBNET_LOG.encode("utf-16")[:-1])
    assert answer("explain", log)["op_type"] == "AffineChannel"
