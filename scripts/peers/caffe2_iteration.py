"""Prints the seconds of the fastest training iteration in real Caffe2: FOLDER ITERATIONS."""

import sys
import time
from pathlib import Path

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import workspace


def main(folder: Path, iterations: int) -> None:
    net, init = (
        caffe2_pb2.NetDef.FromString((folder / name).read_bytes())
        for name in ("net.pb", "init_net.pb")
    )
    workspace.RunNetOnce(init)
    workspace.FeedBlob("data", np.random.rand(2, 3, 224, 224).astype(np.float32))
    workspace.FeedBlob("label", np.zeros(2, np.int32))
    workspace.CreateNet(net)
    workspace.RunNet(net.name)
    seconds = []
    for _ in range(iterations):
        start = time.perf_counter()
        workspace.RunNet(net.name)
        seconds.append(time.perf_counter() - start)
    print(min(seconds))


main(Path(sys.argv[1]), int(sys.argv[2]))
