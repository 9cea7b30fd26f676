"""Recurrent nets, recommenders, video nets and DensePose, against real Caffe2."""

import shutil

import pytest
from program import REFERENCE, answer, needs_standin, ophunt, peak, reference, refusal, table, write

RECURRENT = [
    "gru",
    "layer_norm_lstm",
    "lstm",
    "lstm_forward_only",
    "lstm_last",
    "lstm_memonger",
    "lstm_recomputed",
    "lstm_two_layers",
    "milstm",
    "rnn",
    "seq2seq_none",
    "seq2seq_regular",
]
LISTS = [f"lists_{name}" for name in ("adagrad", "adam", "merged", "momentum", "row_wise")]
STEPS = ["--dim", "seq=6", "--batch", 3]
ITEMS = ["--input", "indices=5", "--input", "lengths=3", "--input", "label=3"]
PROJECTS = [
    "char_rnn",
    "densepose_e2e",
    "dlrm_sgd",
    "nonlocal_affine",
    "rn50_fp16_compute",
    "rn50_null",
    "seq2seq",
    "vmz_r3d",
    "zoo_faster_rcnn_c4",
]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    shutil.unpack_archive(REFERENCE / "caffe2/lists-and-steps.tar.xz", folder)
    return folder


def blobs(*arguments):
    found = answer(*arguments, "--no-remedies")["blobs"]
    return {blob["name"]: ("x".join(map(str, blob["shape"])), blob["dtype"]) for blob in found}


def recorded_blobs(folder):
    return {row["blob"]: (row["shape"], row["type"]) for row in table(folder / "blobs.tsv")}


def project(name):
    folder = reference(f"caffe2/more/{name}")
    return folder / ("predict_net.pbtxt" if name.startswith("zoo") else "net.pb")


@pytest.mark.parametrize(
    "device, standin",
    [
        pytest.param([], None, id="cpu"),
        pytest.param(["--gpu", 0], {}, id="cuda", marks=needs_standin),
    ],
)
def test_values_and_gradients_are_caffe2s(cases, device, standin):
    result = answer("test", cases, *device, standin=standin)
    assert (result["passed"], result["failures"]) == (len(list(cases.rglob("outputs.pb"))), [])


@pytest.mark.parametrize("name", RECURRENT + LISTS)
def test_blobs_are_caffe2s(cases, name):
    net = cases / "nets" / name
    assert blobs(net / "net.pb", *(ITEMS if name in LISTS else STEPS)) == recorded_blobs(net)


@pytest.mark.parametrize("name", RECURRENT)
def test_the_steps_hold_what_they_did_in_caffe2(cases, name):
    """Its CPU kernels have other buffers, and a GPU leaves shapes and counters on the host."""
    net = cases / "nets" / name
    held = int((net / "held_bytes.txt").read_text())
    assert peak("tensor_bytes", net / "net.pb", *STEPS) == pytest.approx(held, rel=0.04)


@pytest.mark.parametrize("name", ["gru", "lstm_last", "lstm_recomputed", "lstm_two_layers"])
def test_derived_training_needs_what_the_real_training_net_did(cases, name):
    net = cases / "nets" / name
    options = [net / "forward.pb", "--train", "--optimizer", "sgd", *STEPS]
    held = int((net / "held_bytes.txt").read_text())
    assert peak("tensor_bytes", *options) == pytest.approx(held, rel=0.04)
    assert "parameters changed" in (text := ophunt(*options, "--cpu").stdout)
    changed, _, trained = text.split("trained: ")[1].split()[:3]
    assert changed == trained


@pytest.mark.parametrize(
    "name, options",
    [
        ("lstm", "--input 6x3x5"),
        ("lstm", "--input x=6x6x5 --input state0=1x6x4 --input label=36 --batch 3"),
        ("seq2seq_regular", "--input 6x2 --input decoder_inputs=6x2 --input targets=6x2:int32"),
    ],
)
def test_the_batch_of_a_sequence_is_its_second_axis(cases, name, options):
    net = cases / "nets" / name
    assert blobs(net / "net.pb", *options.split(), "--batch", 3) == recorded_blobs(net)


def test_assumed_sequences_are_warned_of(cases):
    net = cases / "nets/lstm/net.pb"
    steps, batch = answer(net)["warnings"]
    assert "--dim seq=N" in steps and "--batch" in batch
    assert answer(net, *STEPS)["warnings"] == []


def test_the_longest_sequence_fits_and_the_next_does_not(cases):
    options = [cases / "nets/lstm/net.pb", "--batch", 4096, "--memory", "600MiB"]
    longest = answer("fit", *options, "--over", "seq")["max_dim"]["value"]
    ophunt(*options, "--dim", f"seq={longest}", "--no-remedies", status=0)
    ophunt(*options, "--dim", f"seq={longest + 1}", "--no-remedies", status=1)


@pytest.mark.parametrize("memory, blob", [("650MiB", "rnn/gates_t"), ("610MiB", "_states")])
def test_a_failure_in_a_recurrence_is_reported_and_replayed(cases, tmp_path, memory, blob):
    options = ["--batch", 16384, "--memory", memory, "--report", tmp_path / "report.zip"]
    failure = answer(cases / "nets/lstm/net.pb", *options, status=1)["failure"]
    assert any(str(value).endswith(blob) for value in failure.values()), failure
    assert answer("replay", tmp_path / "report.zip")["failure"] == failure


def test_freeing_dead_blobs_leaves_the_states(cases):
    found = answer(cases / "nets/lstm/net.pb", *STEPS, "--free-dead", "--iters", 1)
    states = sum(blob["bytes"] for blob in found["blobs"] if "_states" in blob["name"])
    gates = 6 * 3 * 16 * 4
    assert found["ops"][-1]["live_bytes"] > states + gates


@pytest.mark.parametrize(
    "option, words",
    [
        ("state0=1x2x4", "the initial state state0 is 1x2x4, but must be"),
        ("state1=1x3x9", "each state"),
        ("lengths=2", "the lengths must have 3 elements"),
    ],
)
def test_inputs_that_disagree_are_named(cases, option, words):
    assert words in refusal(cases / "nets/lstm/net.pb", "--input", "x=6x3x5", "--input", option)


def recurrence(step='op { type: "Relu" input: "in" output: "out" }', offset=1, initial=1):
    return f"""op {{ type: "RecurrentNetwork" input: "x" input: "h" output: "all" output: "steps"
        arg {{ name: "recurrent_states" strings: "s" }}
        arg {{ name: "initial_recurrent_state_ids" ints: {initial} }}
        arg {{ name: "alias_src" strings: "s" }} arg {{ name: "alias_dst" strings: "all" }}
        arg {{ name: "alias_offset" ints: 1 }}
        arg {{ name: "link_internal" strings: "in" strings: "out" }}
        arg {{ name: "link_external" strings: "x" strings: "s" }}
        arg {{ name: "link_offset" ints: 0 ints: {offset} }}
        arg {{ name: "step_net" n {{ {step} }} }} }}"""


@pytest.mark.parametrize(
    "net, steps, words",
    [
        (recurrence(offset=2), 4, "the link of out reaches outside s"),
        (recurrence(initial=2), 4, "initial_recurrent_state_ids holds 2"),
        (recurrence().replace("ints: 0 ints", "ints"), 4, "link_offset must have an item"),
        (recurrence('op { type: "SumElements" input: "in" output: "out" }'), 4, "must make it"),
        (recurrence(), 2000000, "use a shorter sequence"),
    ],
    ids=["link", "initial", "lists", "shape", "length"],
)
def test_a_damaged_recurrence_is_refused(tmp_path, net, steps, words):
    path = write(tmp_path, "net.pbtxt", net)
    assert words in refusal(path, "--input", f"x={steps}x2x3", "--input", "h=3", "--cpu")


def test_indices_grow_in_proportion_to_the_batch(cases):
    found = blobs(cases / "nets/lists_adam/net.pb", *ITEMS, "--batch", 300)
    assert (found["indices"][0], found["pooled"][0], found["table"][0]) == ("500", "300x5", "20x5")


def test_a_table_may_serve_the_batches_of_two_gpus_and_its_moments_keep_their_size(tmp_path):
    def op(kind, inputs, outputs):
        blobs = [f'input: "{name}"' for name in inputs.split()]
        blobs += [f'output: "{name}"' for name in outputs.split()]
        return f'op {{ type: "{kind}" {" ".join(blobs)} }}\n'

    net = op("SparseLengthsSum", "table indices lengths", "pooled") + op("FC", "dense w b", "y")
    net += op("SparseLengthsIndicesInGradientSumGradient", "pooled lengths indices", "rows")
    net += op("SparseAdagrad", "table moment indices rows rate", "table moment")
    shapes = "indices=21 lengths=8 table=16x2 moment=16x2 rate=1 dense=4x3 w=8x3 b=8"
    write(tmp_path, "input.txt", "\n".join(shapes.split()))
    found = blobs(write(tmp_path, "net.pbtxt", net), "--batch", 6)
    sizes = [found[name][0] for name in ("dense", "lengths", "indices", "moment")]
    assert sizes == ["6x3", "12", "32", "16x2"]


def test_a_size_that_depends_on_data_can_be_given(cases):
    net = cases / "nets/lists_merged/net.pb"
    bound = blobs(net, *ITEMS)
    (unique,) = (name for name in bound if name.endswith("Unique:0"))
    (merged,) = (name for name in bound if "UnsortedSegmentSum" in name)
    given = blobs(net, *ITEMS, "--input", f"{unique}=2")
    assert (bound[merged][0], given[unique][0], given[merged][0]) == ("5x5", "2", "2x5")
    assert answer(net, *ITEMS, "--input", f"{unique}=2")["warnings"]


def test_the_number_of_proposals_can_be_given():
    net = REFERENCE / "caffe2/nets/tiny_fpn_detect/net.pb"
    proposals = next(op for op in answer(net)["ops"] if op["type"] == "GenerateProposals")
    rois = proposals["output"]
    assert blobs(net)[rois][0] != blobs(net, "--input", f"{rois}=3x5")[rois][0] == "3x5"


@pytest.mark.parametrize(
    "given, spelled, expected",
    [
        ("2x8x3", [8, 2, -1], "20x2x3"),
        ("2x8x3", [2, 24], "5x24"),
        ("1x8x3", [1, -1], "5x24"),
        ("2x8x3", [1, -1], "1x120"),
        ("1x8x3", [1, 1, -1], "1x1x120"),
    ],
)
def test_a_reshape_that_spells_out_the_batch_follows_it(tmp_path, given, spelled, expected):
    shape = " ".join(f"ints: {size}" for size in spelled)
    net = f"""op {{ type: "Reshape" input: "x" output: "y" output: "old"
        arg {{ name: "shape" {shape} }} }}"""
    found = blobs(write(tmp_path, "net.pbtxt", net), "--input", given, "--batch", 5)
    assert found["y"][0] == expected


@pytest.mark.parametrize("name", PROJECTS)
def test_other_projects_nets_get_an_answer_and_a_fit(name):
    net = project(name)
    assert answer(net, "--card", "1080ti", "--no-remedies")["verdict"] in ("fits", "tight", "oom")
    batch = answer("fit", net, "--card", "1080ti")["max_batch"]
    ophunt(net, "--card", "1080ti", "--batch", batch, "--no-remedies", status=0)


@pytest.mark.parametrize(
    "name, options",
    # No file of char_rnn holds the size that it was recorded at.
    [("char_rnn", ["--dim", "seq=25", "--batch", 32]), ("dlrm_sgd", []), ("vmz_r3d", [])],
)
def test_other_projects_blobs_are_caffe2s(name, options):
    assert blobs(project(name), *options) == recorded_blobs(project(name).parent)
