"""Uses each of CUDA's libraries as programs do, and prints the bytes that each use took at most."""

import json
import sys
import traceback

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

USES = {}


def use(function):
    USES[function.__name__] = function
    return function


def ones(*shape, dtype=torch.float32, grad=False):
    return torch.ones(shape, dtype=dtype, device="cuda", requires_grad=grad)


def attend(backend):
    query = ones(2, 8, 1024, 64, dtype=torch.bfloat16, grad=True)
    with sdpa_kernel(backend):
        F.scaled_dot_product_attention(query, query, query, is_causal=True).sum().backward()


@use
def cudnn_attention():
    attend(SDPBackend.CUDNN_ATTENTION)


@use
def flash_attention():
    attend(SDPBackend.FLASH_ATTENTION)


@use
def efficient_attention():
    attend(SDPBackend.EFFICIENT_ATTENTION)


@use
def math_attention():
    attend(SDPBackend.MATH)


@use
def convolutions():
    net = nn.Sequential(nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.ConvTranspose2d(16, 8, 2, 2))
    net.cuda().to(memory_format=torch.channels_last)
    with torch.autocast("cuda"), torch.backends.cudnn.flags(enabled=True, benchmark=True):
        net(ones(4, 8, 32, 32)).sum().backward()
    nn.Conv3d(4, 4, 3).cuda()(ones(1, 4, 8, 8, 8)).sum().backward()
    grid = F.affine_grid(ones(2, 2, 3, grad=True), [2, 3, 8, 8], align_corners=True)
    F.grid_sample(ones(2, 3, 8, 8), grid, align_corners=True).sum().backward()


@use
def recurrent_layers():
    for layer in (
        nn.LSTM(16, 32, 2, bidirectional=True, proj_size=8, dropout=0.5),
        nn.GRU(16, 32, 3, bias=False),
        nn.RNN(16, 32),
    ):
        packed = nn.utils.rnn.pack_padded_sequence(ones(9, 2, 16), [9, 4])
        layer.cuda()(packed)[0].data.sum().backward()
        assert len({weight.untyped_storage().data_ptr() for weight in layer.parameters()}) == 1


@use
def ctc_loss():
    scores, labels = ones(50, 2, 20, grad=True), torch.ones(20, dtype=torch.int32)
    F.ctc_loss(scores.log_softmax(2), labels, (50, 50), (10, 10)).backward()


@use
def fourier_transforms():
    window = torch.hann_window(400, device="cuda")
    spectrum = torch.stft(ones(4, 16000, grad=True), 400, window=window, return_complex=True)
    spectrum.abs().sum().backward()
    torch.fft.irfft2(torch.fft.rfft2(ones(2, 131, 64)))


@use
def linear_algebra():
    linalg = torch.linalg
    for shape in (600, 600), (16, 8, 8):
        matrix = torch.eye(shape[-1]).expand(shape).cuda()
        for routine in linalg.inv, linalg.cholesky, linalg.qr, linalg.svd, linalg.eigh, linalg.det:
            routine(matrix)
        linalg.solve(matrix, matrix)
        linalg.lstsq(matrix, matrix)
        torch.cholesky_solve(matrix, matrix)
    torch.dot(ones(9), ones(9))


@use
def sparse_products():
    for sparse in torch.eye(64).to_sparse(), torch.eye(64).to_sparse_csr():
        torch.sparse.mm(sparse.cuda(), ones(64, 8))


@use
def scans_and_sorts():
    ones(100_000).cumsum(0).sort()


@use
def run_time_kernels():
    torch.special.i0(ones(8)).lgamma().prod()


@use
def graph():
    layer, data, graph = nn.Linear(64, 64).cuda(), ones(8, 64), torch.cuda.CUDAGraph()
    side = torch.cuda.Stream()
    with torch.cuda.graph(graph):
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            kept = layer(data)
        torch.cuda.current_stream().wait_stream(side)
    graph.replay()
    homes = [
        segment["segment_pool_id"]
        for segment in torch.cuda.memory_snapshot()
        if 0 <= kept.data_ptr() - segment["address"] < segment["total_size"]
    ]
    assert homes == [graph.pool()]


@use
def pinned_loader():
    data = torch.utils.data.DataLoader(torch.ones(8, 4), 2, num_workers=1, pin_memory=True)
    assert all(batch.is_pinned() and batch.cuda(non_blocking=True).is_cuda for batch in data)


@use
def bitsandbytes():
    import bitsandbytes as bnb

    quantized = bnb.nn.Linear4bit(1024, 1024, quant_type="nf4").cuda()
    eight_bits = bnb.nn.Linear8bitLt(1024, 1024, has_fp16_weights=False).cuda()
    trained = nn.Linear(1024, 1024).cuda()
    eight_bits(quantized(trained(ones(32, 1024))).half()).sum().backward()
    bnb.optim.PagedAdamW8bit(trained.parameters()).step()


@use
def compiled():
    torch.compile(lambda x: (x.sin() * x).sum())(ones(1024, 1024, grad=True)).backward()


def main():
    taken = {}
    for name in sys.argv[1:] or USES:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        try:
            USES[name]()
            taken[name] = torch.cuda.max_memory_allocated() - before
        except Exception:
            taken[name] = traceback.format_exc(limit=-3)
    print(json.dumps(taken))


if __name__ == "__main__":
    main()
