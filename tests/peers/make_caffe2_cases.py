"""Writes tests/reference/caffe2/lists-and-steps.tar.xz, from what real Caffe2 computes on the CPU.

Run it with the interpreter that scripts/install-caffe2 prints."""

import os
import re
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import brew, core, gru_cell, memonger, optimizer, rnn_cell, utils, workspace
from caffe2.python.model_helper import ModelHelper
from caffe2.python.models.seq2seq.train import Seq2SeqModelCaffe2

ARCHIVE = Path(__file__).resolve().parents[1] / "reference/caffe2/lists-and-steps.tar.xz"
STEPS, BATCH, WIDTH, HIDDEN, CLASSES = 6, 3, 5, 4, 7
random = np.random.RandomState(0)


def floats(*shape, low=-1):
    return random.uniform(low, 1, shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int32)


def tensors(names):
    values = {name: workspace.FetchBlob(name) for name in names}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def save_tensors(path, values):
    protos = [utils.NumpyArrayToCaffe2Tensor(value, name) for name, value in values.items()]
    path.write_bytes(caffe2_pb2.TensorProtos(protos=protos).SerializeToString())


def save_net(path, operators):
    path.write_bytes(caffe2_pb2.NetDef(op=operators).SerializeToString())


def operator_case(folder, kind, inputs, outputs=("y",), **arguments):
    """One operator, followed by those of its gradient."""
    workspace.ResetWorkspace()
    operators = [core.CreateOperator(kind, list(inputs), list(outputs), **arguments)]
    for name, value in inputs.items():
        workspace.FeedBlob(name, value)
    workspace.RunOperatorsOnce(operators)
    if kind != "Unique" and outputs[0] not in inputs:
        given = {f"{name}_grad": floats(*value.shape) for name, value in tensors(outputs).items()}
        for name, value in given.items():
            workspace.FeedBlob(name, value)
        backward, _ = core.GradientRegistry.GetGradientForOp(operators[0], list(given))
        workspace.RunOperatorsOnce(backward)
        operators += backward
        inputs = {**inputs, **given}
    case = folder / kind / str(len(list(folder.glob(f"{kind}/*"))))
    case.mkdir(parents=True)
    save_net(case / "net.pb", operators)
    save_tensors(case / "inputs.pb", inputs)
    save_tensors(case / "outputs.pb", tensors(name for op in operators for name in op.output))


def segment_cases(folder):
    groupings = {
        "Lengths": ints(2, 0, 3, 1),
        "SortedSegment": ints(0, 0, 1, 1, 1, 2),
        "UnsortedSegment": ints(3, 0, 3, 1, 0, 3),
    }
    indices = np.array([7, 0, 7, 2, 5, 1], np.int64)
    for grouping, segments in groupings.items():
        for reducer in ("Sum", "Mean", "WeightedSum"):
            weights = {"w": floats(6)} if reducer == "WeightedSum" else {}
            dense = {"x": floats(6, 2, 3), **weights, "s": segments}
            sparse = {"x": floats(8, 3), **weights, "i": indices, "s": segments}
            for name, inputs in ((grouping, dense), (f"Sparse{grouping}", sparse)):
                operator_case(folder, name + reducer, inputs)
                if weights and grouping == "Lengths":
                    operator_case(folder, name + reducer, inputs, grad_on_weights=1)
    operator_case(folder, "LengthsMax", {"x": floats(6, 3), "s": ints(2, 3, 1)})
    unsorted = {"x": floats(6, 3), "s": groupings["UnsortedSegment"]}
    operator_case(folder, "UnsortedSegmentSum", unsorted, num_segments=9)
    for reducer in ("Sum", "Mean", "Max"):
        inputs = {"x": floats(6, 3), "s": groupings["SortedSegment"]}
        operator_case(folder, f"SortedSegmentRange{reducer}", inputs)
    operator_case(folder, "Unique", {"x": indices}, ("y", "places"))


def update_cases(folder):
    w, m, v = floats(5, 3), floats(5, 3), floats(5, 3, low=0.1)
    rows = {"i": ints(4, 1, 4, 0), "g": floats(4, 3)}
    rate = {"lr": -floats(1, low=0.1)}
    for factor in (1, 0.5):
        inputs = {"w": w, "one": np.float32([factor]), **rows, **rate}
        inputs.update(more=floats(4, 3), factor=floats(1))
        operator_case(folder, "ScatterWeightedSum", inputs, ["w"])
    operator_case(folder, "ScatterAssign", {"w": w, **rows}, ["w"])
    for decay in (0.0, 0.1):
        for kind, moment in (("SparseAdagrad", v), ("RowWiseSparseAdagrad", v[:, 0].copy())):
            inputs = {"w": w, "v": moment, **rows, **rate}
            operator_case(folder, kind, inputs, ["w", "v"], weight_decay=decay)
    inputs = {"w": w, "m": m, "v": v, **rows, **rate, "n": np.int64([3])}
    operator_case(folder, "SparseAdam", inputs, ["w", "m", "v"], beta1=0.8)
    for nesterov in (0, 1):
        inputs = {"g": rows["g"], "m": m, **rate, "w": w, "i": rows["i"]}
        options = {"momentum": 0.9, "nesterov": nesterov}
        operator_case(folder, "SparseMomentumSGDUpdate", inputs, ["g", "m", "w"], **options)
    inputs = {"g": floats(5, 3), "v": v, "m": m, **rate}
    operator_case(folder, "RmsProp", inputs, ["g", "v", "m"], momentum=0.5)


def step_cases(folder):
    h, c, lengths, step = floats(1, 3, 2), floats(1, 3, 2), ints(3, 1, 2), ints(1)
    for options in ({}, {"drop_states": 1}, {"sequence_lengths": 0}):
        last = {"t": step} if "sequence_lengths" in options else {"l": lengths, "t": step}
        inputs = {"h": h, "c": c, "gates": floats(1, 3, 8), **last}
        operator_case(folder, "LSTMUnit", inputs, ("h1", "c1"), forget_bias=0.5, **options)
        operator_case(folder, "GRUUnit", {"h": h, "gates": floats(1, 3, 6), **last}, **options)
    operator_case(folder, "ReversePackedSegs", {"x": floats(3, 3, 2), "l": lengths})
    for shape, options in (
        ((3, 4, 2), {"mode": "sequence"}),
        ((3, 4, 2), {"mode": "sequence", "repeat_from_axis": 2}),
        ((2, 3, 4), {"mode": "sequence", "batch": 0, "axis": 2}),
        ((3, 6), {"mode": "window", "radius": 1}),
    ):
        inputs = {"x": floats(*shape), "l": lengths}
        operator_case(folder, "SequenceMask", inputs, fill_val=-9.0, **options)
    for mode in ("upper", "lower", "upperdiag", "lowerdiag"):
        operator_case(folder, "SequenceMask", {"x": floats(3, 4)}, mode=mode, fill_val=-9.0)
    inputs = {"x": floats(3, 4), "scale": floats(4), "bias": floats(4)}
    operator_case(folder, "ElementwiseLinear", inputs)
    operator_case(folder, "MakeTwoClass", {"x": floats(3, 1, low=0)})


def bytes_taken(action):
    """What Caffe2's allocator holds afterwards, and did not before, by its own log."""
    with tempfile.TemporaryFile("w+") as log:
        errors = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            action()
        finally:
            os.dup2(errors, 2)
        log.seek(0)
        changes = re.findall(r"C10 (alloc|deleted) (\d+) bytes", log.read())
    return sum(int(size) * (1 if what == "alloc" else -1) for what, size in changes)


def net_case(case, model, feeds):
    """One iteration. `feeds` are the inputs that the net's files say nothing of."""
    case.mkdir(parents=True)
    workspace.ResetWorkspace()
    net, init = model.net.Proto(), model.param_init_net.Proto()
    inputs = {}

    def run():
        workspace.RunNetOnce(init)
        for name, value in feeds.items():
            workspace.FeedBlob(name, value)
        inputs.update(tensors(workspace.Blobs()))
        workspace.CreateNet(net)
        workspace.RunNet(net.name)

    (case / "held_bytes.txt").write_text(f"{bytes_taken(run)}\n")
    blobs = tensors(workspace.Blobs())
    rows = [f"{name}\t{'x'.join(map(str, v.shape))}\t{v.dtype}\n" for name, v in blobs.items()]
    (case / "blobs.tsv").write_text("blob\tshape\ttype\n" + "".join(sorted(rows)))
    save_net(case / "net.pb", net.op)
    save_net(case / "param_init_net.pb", init.op)
    save_net(case / "init_net.pb", [op for op in init.op if op.type == "CreateMutex"])
    save_tensors(case / "inputs.pb", inputs)
    written = [name for op in net.op for name in op.output if not name.endswith("_INVALID")]
    save_tensors(case / "outputs.pb", tensors(written))


def classifier(cell, states, last_only=False, **options):
    model = ModelHelper(name="classifier")
    initial = {f"state{i}": floats(1, BATCH, HIDDEN) for i in range(states)}
    x, lengths, *initial_blobs = map(core.BlobReference, ("x", "lengths", *initial))
    if cell is rnn_cell.BasicRNN:
        lengths = None  # with them, Caffe2 cannot derive this cell's gradient
    outputs = cell(model, x, lengths, initial_blobs or None, WIDTH, scope="rnn", **options)
    scores = brew.fc(model, outputs[last_only], "scores", HIDDEN, CLASSES, axis=2)
    rows, _ = model.net.Reshape(scores, ["rows", "old_shape"], shape=[-1, CLASSES])
    _, loss = model.net.SoftmaxWithLoss([rows, "label"], ["probabilities", "loss"])
    label = random.randint(CLASSES, size=BATCH if last_only else STEPS * BATCH).astype(np.int32)
    feeds = {"x": floats(STEPS, BATCH, WIDTH), "lengths": ints(6, 2, 5), "label": label, **initial}
    if lengths is None:
        del feeds["lengths"]
    return model, loss, feeds


def classifier_cases(folder):
    lstm = {"cell": rnn_cell.LSTM, "states": 2, "dim_out": HIDDEN}
    nets = {
        "lstm": lstm,
        "lstm_last": {**lstm, "last_only": True, "outputs_with_grads": (1,)},
        "lstm_recomputed": {**lstm, "memory_optimization": True},
        "lstm_two_layers": {**lstm, "states": 0, "dim_out": [HIDDEN, HIDDEN]},
        "lstm_forward_only": {**lstm, "forward_only": True},
        "lstm_memonger": {**lstm, "states": 4, "dim_out": [HIDDEN, HIDDEN]},
        "milstm": {**lstm, "cell": rnn_cell.MILSTM},
        "layer_norm_lstm": {**lstm, "cell": rnn_cell.LayerNormLSTM},
        "gru": {**lstm, "cell": gru_cell.GRU, "states": 1},
        "rnn": {**lstm, "cell": rnn_cell.BasicRNN, "states": 1, "activation": "tanh"},
    }
    for name, options in nets.items():
        model, loss, feeds = classifier(**options)
        forward = list(model.net.Proto().op)
        if "forward_only" not in options:
            model.AddGradientOperators([loss])
            if name == "lstm_memonger":
                gradients = set(model.param_to_grad.values())
                shared = memonger.share_grad_blobs(model.net, [loss], gradients, "")
                model.net.Proto().CopyFrom(shared)
            optimizer.build_sgd(model, 0.1)
        net_case(folder / name, model, feeds)
        save_net(folder / name / "forward.pb", forward)


def translator_cases(folder):
    for attention, both_ways in (("none", False), ("regular", True)):
        layers = [{"num_units": HIDDEN}] * (1 + both_ways)
        settings = {
            "attention": attention,
            "decoder_layer_configs": layers,
            "encoder_type": {
                "encoder_layer_configs": layers,
                "use_bidirectional_encoder": both_ways,
            },
            "batch_size": BATCH,
            "optimizer_params": {"learning_rate": 0.1},
            "encoder_embedding_size": WIDTH,
            "decoder_embedding_size": WIDTH,
            "decoder_softmax_size": None,
            "max_gradient_norm": 1.0,
        }
        translator = Seq2SeqModelCaffe2(settings, CLASSES, CLASSES, num_gpus=0)
        translator._build_model(init_params=True)
        feeds = {
            name: random.randint(CLASSES, size=(STEPS, BATCH)).astype(np.int32)
            for name in ("encoder_inputs", "decoder_inputs", "targets")
        }
        feeds.update(encoder_lengths=ints(6, 2, 5), decoder_lengths=ints(3, 6, 4))
        feeds.update(target_weights=floats(STEPS, BATCH, low=0))
        net_case(folder / f"seq2seq_{attention}", translator.model, feeds)


def recommender_cases(folder):
    builders = {
        "adagrad": lambda model: optimizer.build_adagrad(model, 0.1),
        "row_wise": lambda model: optimizer.build_adagrad(model, 0.1, rowWise=True),
        "adam": lambda model: optimizer.build_adam(model, 0.1),
        "momentum": lambda model: optimizer.build_sgd(model, 0.1, momentum=0.9),
        "merged": lambda model: optimizer.build_sgd(model, 0.1, sparse_dedup_aggregator="sum"),
    }
    for name, build in builders.items():
        model = ModelHelper(name="recommender")
        table = model.param_init_net.UniformFill([], "table", shape=[20, WIDTH])
        model.params.append(table)
        pooled = model.net.SparseLengthsSum([table, "indices", "lengths"], "pooled")
        score = model.net.ReduceBackSum(pooled, "score")  # rowWise allows no dense layer
        click = model.net.Sigmoid(score, "click")
        both = model.net.MakeTwoClass(click, "both")
        errors = model.net.LabelCrossEntropy([both, "label"], "errors")
        model.AddGradientOperators([model.net.AveragedLoss(errors, "loss")])
        build(model)
        feeds = {"indices": ints(3, 19, 4, 0, 7), "lengths": ints(2, 0, 3), "label": ints(0, 1, 1)}
        net_case(folder / f"lists_{name}", model, feeds)


def main():
    workspace.GlobalInit(["caffe2", "--caffe2_report_cpu_memory_usage=1", "--caffe2_log_level=0"])
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for cases in (segment_cases, update_cases, step_cases):
            cases(folder / "ops")
        for cases in (classifier_cases, recommender_cases, translator_cases):
            cases(folder / "nets")
        with tarfile.open(sys.argv[1] if sys.argv[1:] else ARCHIVE, "w:xz") as archive:
            for name in ("ops", "nets"):
                archive.add(folder / name, name)


if __name__ == "__main__":
    main()
