"""One message of each form that the frameworks print. Paths and figures are invented."""

import pytest
from program import GIB, MIB, answer

CAFFE2 = "[enforce fail at context_gpu.cu:329] error == cudaSuccess. 2 vs 0. Error at: a.cu:329: "
CONV = 'input: "gpu_1/x" input: "gpu_1/w" output: "gpu_1/y" name: "" type: "Conv" '
TRIED = "CUDA out of memory. Tried to allocate "
ARENA = (
    "Non-zero status code returned while running MatMul node. Name:'/a/MatMul' Status Message: "
    "bfc_arena.cc:376 void* onnxruntime::BFCArena::AllocateRawInternal(size_t, bool) "
)
SMI = """| NVIDIA-SMI 470.57.02    Driver Version: 470.57.02    CUDA Version: 11.4     |
|   0  NVIDIA GeForce ...  Off  | 00000000:01:00.0  On |                  N/A |
| 30%   45C    P2    60W / 250W |   9800MiB / 11178MiB |     97%      Default |
| Processes:                                                                  |
|    0   N/A  N/A      4242      C   python other.py                  9790MiB |
"""
FORMS = [
    (
        f"RuntimeError: {CAFFE2}out of memoryError from operator: \n{CONV}"
        "device_option { device_type: 1 cuda_gpu_id: 1 }",
        {"framework": "caffe2", "op_type": "Conv", "output": "gpu_1/y", "gpu": 1},
    ),
    (
        "net_dag.cc:188] Exception from operator chain starting at '' (type 'Relu'): "
        f"caffe2::EnforceNotMet: {CAFFE2}out of memory Error from operator: \n{CONV}",
        {"op_type": "Conv"},
    ),
    (
        "[enforce fail at event_gpu.cc:49] error == cudaSuccess. 2 vs 0. Error at: a.cc:49: "
        "out of memory",
        {"framework": "caffe2", "op_type": None},
    ),
    (
        "[enforce fail at context_gpu.h:170] . Encountered CUDA error: an illegal memory access "
        f"was encountered Error from operator: \n{CONV}",
        {"framework": "caffe2", "cause": "not-oom"},
    ),
    (
        "[enforce fail at conv_op_cudnn.cc:555] status == CUDNN_STATUS_SUCCESS. 2 vs 0. , Error "
        f"at: a.cc:555: CUDNN_STATUS_ALLOC_FAILED Error from operator: \n{CONV}",
        {"framework": "caffe2", "op_type": "Conv", "cause": None},
    ),
    (
        f"\x1b[0;31m[rank3]: torch.OutOfMemoryError: {TRIED}20.00 MiB. GPU 3 has a total capacity "
        "of 23.69 GiB of which 3.44 MiB is free. Including non-PyTorch memory, this process has "
        "23.68 GiB memory in use. Of the allocated memory 23.20 GiB is allocated by PyTorch, and "
        "61.00 MiB is reserved by PyTorch but unallocated.",
        {"gpu": 3, "requested_bytes": 20 * MIB, "cause": "too-big"},
    ),
    (
        f"RuntimeError: {TRIED}1.00 GiB (GPU 0; 16.00 GiB total capacity; 3.50 GiB already "
        "allocated; 11.50 GiB free; 4.00 GiB allowed; 3.60 GiB reserved in total by PyTorch)",
        {"cause": "limit", "capacity_bytes": 16 * GIB},
    ),
    (
        f"RuntimeError: {TRIED}2.00 MiB (GPU 0; 11.00 GiB total capacity; 100.00 MiB already "
        "allocated; 0 bytes free; 120.00 MiB reserved in total by PyTorch)",
        {"cause": "other-process"},
    ),
    (
        f"{TRIED}512.00 MiB (GPU 0; 16.00 GiB total capacity; 29.00 GiB already allocated; "
        "0 bytes free; 29.10 GiB reserved in total by PyTorch)",
        {"cause": "too-big"},
    ),
    (
        f"torch.cuda.OutOfMemoryError: {TRIED}224.00 MiB. GPU ",
        {"framework": "pytorch", "requested_bytes": 224 * MIB, "gpu": None, "cause": None},
    ),
    (
        "torch.cuda.OutOfMemoryError: Allocation on device 0 would exceed allowed memory. (out of "
        "memory)\nCurrently allocated     : 7.00 GiB\nRequested               : 1.00 GiB\n"
        "Device limit            : 8.00 GiB\nFree (according to CUDA): 0 bytes\nPyTorch limit "
        "(set by user-supplied memory fraction)\n                        : 17179869184.00 GiB",
        {"requested_bytes": GIB, "capacity_bytes": 8 * GIB, "cause": "too-big"},
    ),
    (
        '  File "a/functional.py", line 2450, in batch_norm\n    return torch.batch_norm(\n'
        f"RuntimeError: CUDA error: out of memory\n{SMI}",
        {"op_type": "batch_norm", "cause": "other-process", "capacity_bytes": 11178 * MIB},
    ),
    (
        '{"error": "RuntimeError: ' + TRIED + "9.00 GiB (GPU 0; 8.00 GiB total capacity; 1.00 GiB "
        'already allocated; 6.00 GiB free; 1.00 GiB reserved in total by PyTorch)\\n"}',
        {"cause": "too-big"},
    ),
    (
        "RuntimeError: Unable to find a valid cuDNN algorithm to run convolution",
        {"framework": "pytorch", "cause": None},
    ),
    (
        "RuntimeError: CUDA error: device-side assert triggered",
        {"framework": "pytorch", "cause": "not-oom"},
    ),
    (
        f"{ARENA}Available memory of 1000 is smaller than requested bytes of 6291456",
        {"framework": "onnxruntime", "op_type": "MatMul", "cause": "limit"},
    ),
    (
        f"{ARENA}Failed to allocate memory for requested buffer of size 4585490524328388608",
        {"requested_bytes": 4585490524328388608, "output": None},
    ),
    (
        "onnxruntime: CUDA failure 2: out of memory ; GPU=1 ; hostname=h ; expr=cudaMalloc(p, n);",
        {"framework": "onnxruntime", "gpu": 1},
    ),
    (
        "ResourceExhaustedError: OOM when allocating tensor with shape[32,64,112,112] and type "
        "half on /job:localhost/replica:0/task:0/device:GPU:1 by allocator GPU_1_bfc [Op:Conv2D]",
        {"op_type": "Conv2D", "gpu": 1, "requested_bytes": 2 * 32 * 64 * 112 * 112},
    ),
    (
        "OOM when allocating tensor with shape[10,20]\n\t [[{{node model/dense/MatMul}}]]\n"
        " [Op:__inference_train_function_1]",
        {"framework": "tensorflow", "output": "model/dense/MatMul", "requested_bytes": 800},
    ),
    (
        "F0101 10:00:00.0 1 syncedmem.cpp:56] Check failed: error == cudaSuccess (77 vs. 0)  an "
        "illegal memory access was encountered",
        {"framework": "caffe", "cause": "not-oom"},
    ),
    (
        "RuntimeError: DataLoader worker (pid 12) is killed by signal: Killed.",
        {"cause": "host-ram"},
    ),
    ("epoch 3: 50%|#####     |\nKilled", {"cause": "host-ram"}),
    ("terminate called after throwing an instance of 'std::bad_alloc'", {"cause": "host-ram"}),
    (
        "".join(f"iter {i} mem {3000 + 50 * i} MiB 76 C\n" for i in range(8)),
        {"cause": "leak"},
    ),
]


@pytest.mark.parametrize("log, expected", FORMS, ids=[str(i) for i in range(len(FORMS))])
def test_form(log, expected):
    found = answer("explain", "-", input=log)
    assert {key: found[key] for key in expected} == expected
