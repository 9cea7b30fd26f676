import textwrap

import pytest
from program import MIB, REFERENCE, ROOT, answer, each_row, ophunt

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
    "one line": lambda log: " ".join(log.splitlines()),
}
CBNET_LOG = (ROOT / "docs/examples/caffe2.log").read_text()


def explain(log, *options):
    return answer("explain", "-", *options, input=log)


@pytest.mark.parametrize("paste", PASTES)
@each_row("reports/logs/expected.tsv")
def test_reference_logs(row, paste):
    found = explain(PASTES[paste]((REFERENCE / "reports/logs" / row["file"]).read_text()))
    said = {name: "" if found[key] is None else str(found[key]) for name, key in FIELDS.items()}
    assert said == {name: row[name] for name in FIELDS}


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
