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
FULL = (
    f"torch.OutOfMemoryError: {TRIED}512.00 MiB. GPU 0 has a total capacity of 14.56 GiB of which "
    "100.00 MiB is free. Including non-PyTorch memory, this process has 14.46 GiB memory in use. "
    "Of the allocated memory 14.20 GiB is allocated by PyTorch, and 60.00 MiB is reserved by "
    "PyTorch but unallocated.\n"
)
SHAPES = "RuntimeError: mat1 and mat2 shapes cannot be multiplied (8x10 and 12x4)\n"
SITE = "/env/lib/python3.12/site-packages/"
CUDA_MALLOC = (
    "ggml_backend_cuda_buffer_type_alloc_buffer: allocating 640.00 MiB on device 1: cudaMalloc "
    "failed: out of memory\n"
)


def traceback(*frames):
    """Each frame is a file, a line, a function and its source."""
    form = '  File "{}", line {}, in {}\n    {}\n'
    return "Traceback (most recent call last):\n" + "".join(form.format(*f) for f in frames)


def readings(line):
    return "".join(line.format(i=i, mib=3000 + 500 * i) + "\n" for i in range(1, 8))


MAIN = ("/job/train.py", 90, "<module>", "main()")
LAYER = ("/job/net.py", 12, "forward", "x = F.gelu(x)")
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
    # Today's frameworks.
    (
        "(EngineCore pid=5) ERROR 01-02 03:04:05 [core.py:7] ValueError: Free memory on device "
        "cuda:1 (2.00/24.00 GiB) on startup is less than desired GPU memory utilization (0.5, "
        "12.0 GiB).\nRuntimeError: Engine core initialization failed. See root cause above.",
        {"framework": "vllm", "cause": "other-process", "gpu": 1, "says": "at most 0.08"},
    ),
    (
        "ValueError: Free memory on device (23.50/24.00 GiB) on startup is less than desired GPU "
        "memory utilization (0.99, 23.76 GiB).",
        {"cause": "limit", "says": "at most 0.97"},
    ),
    (
        "ValueError: To serve at least one request with the models's max seq len (8192), (4.00 GiB "
        "KV cache is needed, which is larger than the available KV cache memory (1.00 GiB).",
        {"cause": "limit", "requested_bytes": 4 * GIB},
    ),
    (
        "ValueError: No available memory for the cache blocks.",
        {"framework": "vllm", "cause": "limit"},
    ),
    (
        FULL + "RuntimeError: CUDA out of memory occurred when warming up sampler with 256 dummy "
        "requests. Please try lowering `max_num_seqs` or `gpu_memory_utilization`",
        {"cause": "too-big", "says": "max_num_seqs", "reproduce": None},
    ),
    (
        "jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Failed to allocate request for 2.00GiB "
        "(2147483648B) on device ordinal 1",
        {"framework": "jax", "gpu": 1, "requested_bytes": 2 * GIB},
    ),
    (
        "XlaRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1.50GiB.",
        {"framework": "jax", "requested_bytes": 1536 * MIB},
    ),
    (
        "ResourceExhaustedError: Out of memory while trying to allocate 1048576 bytes.",
        {"framework": "tensorflow", "requested_bytes": MIB},
    ),
    (
        CUDA_MALLOC + "llama_init_from_model: failed to allocate buffer for kv cache\n"
        "ValueError: Failed to create llama_context",
        {"framework": "llama.cpp", "gpu": 1, "stage": "kv-cache", "says": "(-c)"},
    ),
    (
        CUDA_MALLOC + "ggml_gallocr_reserve_n: failed to allocate CUDA1 buffer of size 671088640\n"
        "0.06.650.537 E failed to allocate compute buffers",
        {"requested_bytes": 640 * MIB, "says": "-ub"},
    ),
    (
        "Error: llama runner process has terminated: CUDA error: out of memory",
        {"framework": "llama.cpp", "says": "num_ctx"},
    ),
    (
        "alloc_tensor_range: failed to allocate CPU buffer of size 1073741824",
        {"framework": "llama.cpp", "cause": "host-ram"},
    ),
    (
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 1,073,741,824 bytes "
        "(allocated so far: 4,096 bytes).",
        {"framework": "cupy", "requested_bytes": GIB, "cause": None, "says": "GPU ran out"},
    ),
    (
        "OutOfMemoryError: Out of memory allocating 1,024 bytes (allocated so far: 1,024 bytes, "
        "limit set to: 2,000 bytes).",
        {"framework": "cupy", "cause": "limit", "says": "CUPY_GPU_MEMORY_LIMIT"},
    ),
    (
        "[TRT] [W] Requested amount of GPU memory (4294967296 bytes) could not be allocated.\n"
        "[TRT] [W] Skipping tactic 3 due to insufficient memory on requested size of 4294967296\n"
        "[TRT] [I] Engine built in 31 sec.",
        {"framework": "tensorrt", "cause": "not-oom"},
    ),
    (
        "[TRT] [W] Requested amount of GPU memory (4294967296 bytes) could not be allocated.\n"
        "[TRT] [W] Skipping tactic 3 due to insufficient memory on requested size of 4294967296\n"
        "[TRT] [E] Error Code 10: Internal Error (Could not find any implementation for node a.)",
        {"cause": None, "requested_bytes": 4 * GIB, "stage": "build"},
    ),
    (
        "[TensorRT] ERROR: Tactic Device request: 2304MB Available: 1536MB. Device memory is "
        "insufficient to use tactic.",
        {"cause": "not-oom"},
    ),
    (
        "box:1:2 [3] include/alloc.h:178 NCCL WARN Cuda failure 'out of memory'",
        {"framework": "nccl", "says": "outside"},
    ),
    (
        "RuntimeError: Triton Error [CUDA]: out of memory",
        {"framework": "triton", "says": "GPU ran out"},
    ),
    (
        "MemoryError: std::bad_alloc: out_of_memory: CUDA error at: a.hpp:70: "
        "cudaErrorMemoryAllocation out of memory",
        {"cause": None, "says": "GPU ran out"},
    ),
    (
        "RuntimeError: MPS backend out of memory (MPS allocated: 8.00 GB, other allocations: 1.00 "
        "GB, max allowed: 9.00 GB). Tried to allocate 256 bytes on shared pool.",
        {"cause": "too-big", "requested_bytes": 256, "capacity_bytes": 9 * GIB},
    ),
    (
        "failed (exitcode: -9) local_rank: 0 (pid: 7) of binary: python\ntorch.distributed.elastic."
        "multiprocessing.errors.ChildFailedError:\ntrain.py FAILED",
        {"cause": "host-ram"},
    ),
    # Not about memory, but only on evidence.
    (SHAPES, {"cause": "not-oom"}),
    ("ModuleNotFoundError: No module named 'timm'", {"cause": "not-oom"}),
    ("ValueError: num_samples should be a positive integer", {"cause": "not-oom"}),
    ("ValueError: Failed to load model from file: a.gguf", {"cause": None}),
    ("RuntimeError: the accelerator's heap has no memory left", {"cause": None}),
    ("foo.OutOfMemoryError: pool 3", {"cause": None, "says": "speaks of memory"}),
    ("RuntimeError: Engine core initialization failed.", {"cause": None}),
    ("Segmentation fault (core dumped)", {"cause": None}),
    (
        "npu: not enough device memory\nAttributeError: 'NoneType' object has no attribute 'run'",
        {"cause": None},
    ),
    (
        "Cell In[1], line 2\n----> 2 net(x)\n      3 except torch.OutOfMemoryError:\n" + SHAPES,
        {"cause": "not-oom"},
    ),
    # The error that ended the run.
    (SHAPES + FULL, {"cause": "too-big"}),
    (FULL + "Retrying with batch 4\n" + traceback(MAIN) + SHAPES, {"cause": "not-oom"}),
    (FULL + "step 2 loss 1.5\nstep 3 loss 1.4\nKilled", {"cause": "host-ram"}),
    (
        traceback(MAIN, LAYER)
        + FULL
        + "During handling of the above exception, another exception occurred:\n"
        + traceback(("/job/train.py", 99, "<module>", "log.close()"))
        + "NameError: name 'log' is not defined",
        {"cause": "too-big", "line": 12},
    ),
    (
        FULL + "Killing subprocess 7\nUnable to shutdown process 8 via Signals.SIGTERM, forcefully "
        "exiting via Signals.SIGKILL\nfailed (exitcode: 1) local_rank: 0",
        {"cause": "too-big"},
    ),
    (
        f"{TRIED}1.00 GiB (GPU 1; 8.00 GiB total capacity; 7.00 GiB already allocated; 0 bytes "
        f"free; 7.10 GiB reserved in total by PyTorch)\n{FULL}",
        {"gpu": 0, "requested_bytes": 512 * MIB},
    ),
    (FULL + f"Why does it say {TRIED}512.00 MiB?", {"cause": "too-big"}),
    # The traceback.
    (
        traceback(MAIN, LAYER) + FULL,
        {"file": "/job/net.py", "line": 12, "op_type": "gelu", "stage": "forward"},
    ),
    (
        traceback(MAIN) + FULL,
        {"reproduce": "ophunt --card 'Tesla T4' -- python train.py", "stage": None},
    ),
    (
        "GeForce RTX 3080 Ti\n" + FULL.replace("14.56", "11.66").replace(" 14.", " 11."),
        {"reproduce": "ophunt --card 'RTX 3080 Ti' -- python SCRIPT.py"},
    ),
    (
        traceback(("a;rm -r b.py", 1, "<module>", "f()")) + FULL.replace("14.56", "14.70"),
        {"reproduce": "ophunt --memory 15053MiB -- python SCRIPT.py"},
    ),
    (
        traceback(("C:\\new test\\run.py", 7, "fit", "loss.backward()")) + FULL,
        {"file": "C:\\new test\\run.py", "stage": "backward"},
    ),
    (
        traceback(MAIN, (SITE + "torch/optim/adam.py", 9, "_init_group", "torch.zeros_like(p)"))
        + FULL,
        {"line": 90, "stage": "optimizer", "says": "8-bit", "omits": "batch"},
    ),
    (
        traceback(MAIN, (SITE + "torch/optim/adam.py", 9, "step", "loss = closure()"), LAYER)
        + FULL,
        {"stage": "forward"},
    ),
    (
        traceback(MAIN, (SITE + "transformers/modeling_utils.py", 9, "from_pretrained", "f()"))
        + FULL,
        {"stage": "loading", "says": "load_in_4bit", "omits": "batch"},
    ),
    (
        traceback(MAIN, (SITE + "transformers/trainer.py", 9, "evaluation_loop", "f()"), LAYER)
        + FULL,
        {"stage": "evaluation", "says": "eval_accumulation_steps", "omits": "no_grad"},
    ),
    (
        traceback(MAIN, ("/job/a.py", 3, "train_and_evaluate", "retrieval(x)"), LAYER) + FULL,
        {"stage": "forward"},
    ),
    (
        traceback(MAIN, LAYER)
        + "KeyError: 'a'\nsecond try, with the key and with more images than "
        "the first one had\n" + FULL,
        {"file": None},
    ),
    (
        "Cell In[4], line 2\n      1 net.eval()\n----> 2 loss.backward()\n      3 opt.step()\n\n"
        f"File {SITE}torch/_tensor.py:525, in Tensor.backward(self, gradient)\n"
        f"--> 525 torch.autograd.backward(\n    526     self\n{FULL}",
        {"file": "Cell In[4]", "line": 2, "stage": "backward"},
    ),
    (
        "│ /job/net.py:41 in forward │\n│   40 │ x = torch.cat(y) │\n│ ❱ 41 │ x = F.relu(x) │\n"
        f"│   42 │ return x │\n{FULL}",
        {"file": "/job/net.py", "line": 41, "op_type": "relu"},
    ),
    (
        "ValueError: You are trying to offload the whole model to the disk.",
        {"framework": "pytorch", "cause": None, "says": "GPU ran out", "omits": "batch"},
    ),
    ("NotImplementedError: Cannot copy out of meta tensor; no data!", {"cause": None}),
    (
        "ggml_metal_buffer_init: error: failed to allocate buffer, size =  9496.00 MiB",
        {"framework": "llama.cpp", "requested_bytes": 9496 * MIB},
    ),
    ("failed to allocate CUDA_Host buffer of size 1073741824", {"cause": "host-ram"}),
    (
        "XlaRuntimeError: INTERNAL: Failed to allocate 1048576 bytes for new constant",
        {"framework": "jax", "requested_bytes": MIB},
    ),
    (
        "[TRT] [E] Could not find any implementation for node /a/Add due to insufficient "
        "workspace.",
        {"framework": "tensorrt", "cause": "limit", "says": "--memPoolSize"},
    ),
    (
        "[TensorRT-LLM][ERROR] CUDA runtime error in ::cudaMallocAsync(p, n, s): out of memory",
        {"framework": "tensorrt", "says": "GPU ran out"},
    ),
    (
        "MIOpen Error: handlehip.cpp:106: Memory not available to allocate buffer: 1073741824",
        {"requested_bytes": GIB, "says": "GPU ran out"},
    ),
    (
        "Warning: Ran out of memory when regular VAE decoding, retrying with tiled VAE decoding.\n"
        + traceback(MAIN)
        + SHAPES,
        {"cause": "not-oom"},
    ),
    (
        "RuntimeError: CUDA Error: out of memory at csrc/cumem_allocator.cpp:62",
        {"says": "gpu_memory_utilization"},
    ),
    ("srun: error: node1: task 0: Out Of Memory", {"cause": "host-ram"}),
    ("zsh: killed     python train.py", {"cause": "host-ram"}),
    # Readings.
    (readings("step {i} forward: GPU memory {mib} MB") + FULL, {"cause": "leak"}),
    (readings("Epoch {i}: allocated {mib} MiB, reserved 9000 MiB") + FULL, {"cause": "leak"}),
    (readings("[{i}/50] loss 0.5 VRAM: {mib}MB / 16000MB") + FULL, {"cause": "leak"}),
    (readings("step {i} GPU memory 900{i} MB") + FULL, {"cause": "too-big"}),
    (readings("step {i}: {mib} MiB in use") + FULL, {"cause": "leak"}),
    (readings("after conv{i}: {mib} MB allocated") + FULL, {"cause": "too-big"}),
    (readings("step {i}: {mib} MB"), {"cause": "leak"}),
    (readings("step {i}: {mib} MB of host memory"), {"cause": None}),
    (readings("step {i}: {mib} MB written"), {"cause": None}),
    (readings("step {i} allocated {mib} MB reserved 9000 MB"), {"cause": "leak"}),
    (readings("INFO 12:00:0{i} GPU memory: {mib} MB"), {"cause": "leak"}),
    (readings("step {i} CPU memory {mib} MB") + FULL, {"cause": "too-big"}),
    (readings("step {i} max memory allocated {mib} MB") + FULL, {"cause": "too-big"}),
    (readings("step {i} checkpoint of {mib} MB") + FULL, {"cause": "too-big"}),
    (readings("step 1 block {i} GPU memory {mib} MB") + FULL, {"cause": "too-big"}),
    (readings("Loading shard {i}: GPU memory {mib} MB") + FULL, {"cause": "too-big"}),
    (readings("GPU {i}: {mib} MiB used") + FULL, {"cause": "too-big"}),
    (
        readings("| 0 A10 On | 00000000:01:00.0 Off |\n| 0% | {mib}MiB / 23028MiB |"),
        {"cause": "leak"},
    ),
    (
        readings("| {i} A10 On | 00000000:0{i}:00.0 Off |\n| 0% | {mib}MiB / 23028MiB |"),
        {"cause": None},
    ),
]


@pytest.mark.parametrize("log, expected", FORMS, ids=[str(i) for i in range(len(FORMS))])
def test_form(log, expected):
    found = answer("explain", "-", input=log)
    fields = {key: value for key, value in expected.items() if key not in ("says", "omits")}
    assert {key: found[key] for key in fields} == fields
    said = " ".join(found[key] for key in ("summary", "reason", "next_step"))
    assert expected.get("says", "") in said
    assert "omits" not in expected or expected["omits"] not in found["next_step"]
