"""The half of test_in_caffe2.py that needs Caffe2's interpreter.

in_caffe2.py derive FOLDER [memonger]       adds Caffe2's own backward pass and update
in_caffe2.py run NET FOLDER EXECUTOR BATCH  trains 3 steps on the CPU, and prints JSON
in_caffe2.py reproduce REPRO...             runs them on the CPU, without their ballast
in_caffe2.py release NET OUTPUT             applies memonger.release_blobs_when_used
"""

import hashlib
import json
import re
import sys
from pathlib import Path

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import core, memonger, workspace
from google.protobuf import text_format


def read(path):
    if path.suffix == ".pbtxt":
        return text_format.Parse(path.read_text(), caffe2_pb2.NetDef())
    return caffe2_pb2.NetDef.FromString(path.read_bytes())


def derive(folder, shares):
    net, init = (core.Net(read(folder / name)) for name in ("net.pbtxt", "init_net.pbtxt"))
    written = {name for op in net.Proto().op for name in op.output}
    weights = [op.output[0] for op in init.Proto().op if op.output[0] not in written]
    gradients = net.AddGradientOperators(["loss"])
    init.ConstantFill([], "rate", shape=[1], value=0.01)
    trained = [weight for weight in weights if weight in gradients]
    for weight in trained:
        state = [str(gradients[weight]), str(init.ConstantFill(weight, weight + "_momentum"))]
        update = core.CreateOperator(
            "MomentumSGDUpdate", [*state, "rate", weight], [*state, weight], momentum=0.9
        )
        net.Proto().op.append(update)
    proto = net.Proto()
    if shares:
        proto = memonger.share_grad_blobs(net, ["loss"], {gradients[w] for w in trained}, "")
    (folder / "net.pb").write_bytes(proto.SerializeToString())
    (folder / "init_net.pb").write_bytes(init.Proto().SerializeToString())


def on_cpu(net):
    net.ClearField("device_option")
    for op in net.op:
        op.ClearField("device_option")
        op.ClearField("engine")
        if op.output:
            op.device_option.random_seed = sum(op.output[-1].encode())
    return net


def kibibytes(field):
    return int(re.search(field + r":\s+(\d+)", Path("/proc/self/status").read_text())[1])


def run(path, folder, executor, batch):
    workspace.GlobalInit(["caffe2"])
    net, init = on_cpu(read(path)), on_cpu(read(folder / "init_net.pb"))
    net.type, net.num_workers = executor, 4
    workspace.RunNetOnce(init)
    state = sorted({name for op in init.op for name in op.output})
    random = np.random.RandomState(0)
    for name, shape, kind in re.findall(r"(.*)=([\dx]+):?(.*)", (folder / "input.txt").read_text()):
        shape = [batch, *map(int, shape.split("x")[1:])]
        values = random.randint(0, 3, shape) if kind else random.rand(*shape)
        workspace.FeedBlob(name, values.astype(kind or "float32"))
    workspace.CreateNet(net)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    start = kibibytes("VmRSS")
    workspace.RunNet(net.name, 3)
    peak = (kibibytes("VmHWM") - start) * 1024
    results = [name for name in workspace.Blobs() if re.search(r"(loss|accuracy)$", name)]
    if not any(op.is_gradient_op for op in net.op):
        results += [op for op in net.op if op.type != "Free"][-1].output
    digests, finite = {}, True
    for name in state + results:
        values = workspace.FetchBlob(name)
        if isinstance(values, np.ndarray):
            digests[name] = hashlib.sha1(values.tobytes()).hexdigest()
            finite &= bool(np.isfinite(values).all())
    print(json.dumps({"digests": digests, "finite": finite, "peak_bytes": peak}))


def reproduce(path):
    net = on_cpu(read(path))
    for op in net.op:
        if not op.output[0].startswith("ballast"):
            workspace.RunOperatorOnce(op)


if sys.argv[1] == "reproduce":
    for name in sys.argv[2:]:
        print(name, file=sys.stderr)
        reproduce(Path(name))
        workspace.ResetWorkspace()
elif sys.argv[1] == "release":
    released = memonger.release_blobs_when_used(read(Path(sys.argv[2])), set())
    Path(sys.argv[3]).write_bytes(released.SerializeToString())
elif sys.argv[1] == "derive":
    derive(Path(sys.argv[2]), "memonger" in sys.argv)
else:
    run(Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4], int(sys.argv[5]))
