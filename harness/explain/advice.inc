/* How to need less GPU memory: ADVICE(framework, application, stage, text). The first row that
 * fits counts; UNKNOWN and NOTHING fit all. While weights load, no row speaks of inputs. */

ADVICE(UNKNOWN, VLLM, LOADING, "use a quantised or smaller model, spread it with tensor_parallel_size, or set cpu_offload_gb")
ADVICE(UNKNOWN, VLLM, KV_CACHE, "lower gpu_memory_utilization, which sets the size of the KV cache")
ADVICE(UNKNOWN, VLLM, UNKNOWN, "lower gpu_memory_utilization, max_num_seqs or max_num_batched_tokens, or set enforce_eager; vLLM needs room outside its KV cache")
ADVICE(VLLM, NOTHING, UNKNOWN, "lower max_num_seqs or gpu_memory_utilization")

ADVICE(LLAMA_CPP, OLLAMA, LOADING, "put fewer layers on the GPU (num_gpu), or pull a smaller quantisation")
ADVICE(LLAMA_CPP, OLLAMA, UNKNOWN, "lower num_ctx or OLLAMA_NUM_PARALLEL, put fewer layers on the GPU (num_gpu), or pull a smaller quantisation")
ADVICE(LLAMA_CPP, NOTHING, LOADING, "put fewer layers on the GPU (-ngl), or use a smaller quantisation")
ADVICE(LLAMA_CPP, NOTHING, KV_CACHE, "shorten the context (-c), quantise the KV cache (-ctk q8_0 -ctv q8_0), or put fewer layers on the GPU (-ngl)")
ADVICE(LLAMA_CPP, NOTHING, WARM_UP, "shrink the compute buffers with a smaller micro-batch (-ub), a shorter context (-c) or flash attention (-fa), or put fewer layers on the GPU (-ngl)")
ADVICE(LLAMA_CPP, NOTHING, UNKNOWN, "put fewer layers on the GPU (-ngl), shorten the context (-c), or use a smaller quantisation")

ADVICE(TENSORRT, NOTHING, BUILD, "shrink the shapes (--maxShapes) or that part of the graph, cap the workspace (--memPoolSize), or build on a larger card")
ADVICE(TENSORRT, NOTHING, UNKNOWN, "shrink the profile's shapes (--maxShapes), use --fp16, keep fewer engines and contexts loaded, or use a larger card")
ADVICE(CTRANSLATE2, NOTHING, UNKNOWN, "use a smaller model, compute_type=\"int8\", a smaller beam_size or batch_size, or device=\"cpu\"")
ADVICE(CUPY, NOTHING, UNKNOWN, "work on smaller chunks or in float32, and delete arrays that are done with; cupy.get_default_memory_pool().free_all_blocks() gives the cache to other libraries")
ADVICE(JAX, NOTHING, LOADING, "load the parameters in bfloat16, shard them over several cards, or use a smaller model; JAX takes only 75% of a card unless XLA_PYTHON_CLIENT_MEM_FRACTION is raised")
ADVICE(JAX, NOTHING, UNKNOWN, "use a smaller input or batch, jax.checkpoint in training, or a larger card; JAX takes only 75% of a card unless XLA_PYTHON_CLIENT_MEM_FRACTION is raised")
ADVICE(TENSORFLOW, NOTHING, LOADING, "use a smaller model, and call keras.backend.clear_session() between models")
ADVICE(TENSORFLOW, NOTHING, UNKNOWN, "lower batch_size or the input size, use the mixed_float16 policy, and feed large arrays through tf.data")
ADVICE(CAFFE, NOTHING, UNKNOWN, "lower batch_size in the prototxt, also the test net's, and make up for it with iter_size")
ADVICE(CAFFE2, NOTHING, UNKNOWN, "run `ophunt fit NET --card CARD` for the largest batch and scale that fit; `--net NET --card CARD` finds this operator in the net")
ADVICE(ONNXRUNTIME, NOTHING, UNKNOWN, "use a smaller input or batch, or arena_extend_strategy=kSameAsRequested; `ophunt fit MODEL.onnx --card CARD` gives the largest that fits a GPU")

ADVICE(PYTORCH, COMFYUI, LOADING, "use a quantised (fp8, GGUF) or smaller model, or offload it with --lowvram")
ADVICE(PYTORCH, COMFYUI, VAE, "lower the resolution, use the tiled VAE node with smaller tiles, or put the VAE on the CPU with --cpu-vae")
ADVICE(PYTORCH, COMFYUI, UNKNOWN, "lower the resolution or the frame count, use a smaller or quantised model, or start with --lowvram")
ADVICE(PYTORCH, WEBUI, LOADING, "offload to the CPU with --medvram or --lowvram, keep half precision (no --no-half), or use a quantised or smaller model")
ADVICE(PYTORCH, WEBUI, UNKNOWN, "lower the resolution or the upscaling factor, or start with --medvram or --lowvram and --opt-sdp-attention")
ADVICE(PYTORCH, DIFFUSERS, LOADING, "load with torch_dtype=torch.float16, call pipe.enable_model_cpu_offload() in place of pipe.to(\"cuda\"), or use a quantised or smaller model")
ADVICE(PYTORCH, DIFFUSERS, VAE, "call pipe.vae.enable_tiling() and pipe.vae.enable_slicing(), or lower the resolution")
ADVICE(PYTORCH, DIFFUSERS, UNKNOWN, "lower the resolution, the frame count or the number of images, or call pipe.enable_model_cpu_offload()")

ADVICE(PYTORCH, ULTRALYTICS, BOX_MATCHING, "box matching grows with the boxes in an image: lower batch or imgsz, turn mosaic off, or split crowded images")
ADVICE(PYTORCH, NOTHING, BOX_MATCHING, "box matching grows with the boxes in an image: lower the batch, crop crowded images, or match on the CPU (gpu_assign_thr in MMDetection)")

ADVICE(PYTORCH, TRAINER, LOADING, "load with dtype=torch.bfloat16 or BitsAndBytesConfig(load_in_4bit=True) and train with LoRA, shard with FSDP or ZeRO-3, or use a smaller model")
ADVICE(PYTORCH, TRANSFORMERS, LOADING, "load with dtype=torch.bfloat16 or BitsAndBytesConfig(load_in_4bit=True), offload to the CPU with device_map=\"auto\", or use a smaller model")
ADVICE(PYTORCH, NOTHING, LOADING, "use half precision or a quantised or smaller model, or offload layers to the CPU; load checkpoints with map_location=\"cpu\", so that the card holds no second copy")

ADVICE(PYTORCH, TRAINER, OPTIMIZER, "the optimizer's state grows with the trained weights, not with the input: set optim=\"adamw_bnb_8bit\" or \"adafactor\", train with LoRA, or shard with FSDP or ZeRO")
ADVICE(PYTORCH, NOTHING, OPTIMIZER, "the optimizer's state grows with the trained weights, not with the input: pass fused=True, use an 8-bit optimizer or SGD, train fewer weights (LoRA), or shard with FSDP or ZeRO")

ADVICE(PYTORCH, TRAINER, EVALUATION, "predictions pile up on the GPU: set eval_accumulation_steps or preprocess_logits_for_metrics, and lower per_device_eval_batch_size")
ADVICE(PYTORCH, NOTHING, GENERATION, "the KV cache grows with every token: shorten the prompt or max_new_tokens, use fewer sequences or beams at once, or a quantised model")
ADVICE(PYTORCH, NOTHING, VAE, "lower the resolution, decode in smaller tiles, or put the VAE on the CPU")

ADVICE(PYTORCH, ULTRALYTICS, UNKNOWN, "lower batch or imgsz, or use a smaller model; to predict on many images, pass stream=True")
ADVICE(PYTORCH, TRAINER, UNKNOWN, "lower per_device_train_batch_size, if it is above 1, and raise gradient_accumulation_steps; set gradient_checkpointing=True and bf16=True; or use shorter sequences, or 4-bit weights with LoRA")
ADVICE(PYTORCH, NOTHING, EVALUATION, "use a smaller evaluation batch or input, and keep no outputs on the GPU (.cpu(), .item()); in a Hugging Face Trainer, set eval_accumulation_steps or preprocess_logits_for_metrics")
ADVICE(PYTORCH, LIGHTNING, UNKNOWN, "lower the batch, if it is above 1, and raise accumulate_grad_batches; set precision=\"bf16-mixed\"; or use gradient checkpointing or smaller inputs")
ADVICE(PYTORCH, NOTHING, BACKWARD, "lower the batch, if it is above 1, and accumulate gradients; use gradient checkpointing, torch.autocast or smaller inputs; or train fewer weights (LoRA)")
ADVICE(PYTORCH, NOTHING, UNKNOWN, "use shorter sequences or smaller images, or a smaller batch if it is above 1; in training, gradient checkpointing, torch.autocast, or 4-bit weights with LoRA; in inference, torch.no_grad() and no outputs kept on the GPU; or a smaller model")

ADVICE(UNKNOWN, NOTHING, LOADING, "use a quantised or smaller model, or half precision")
ADVICE(UNKNOWN, NOTHING, UNKNOWN, "use a smaller input, batch or model, and check with `nvidia-smi` that nothing else holds the card")
