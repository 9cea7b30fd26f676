"""Completes padded prompts with generate(): greedily, by sampling, and with beams."""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(sys.argv[1], padding_side="left")
model = AutoModelForCausalLM.from_pretrained(sys.argv[1]).to("cuda", torch.float16)
prompts = tokenizer(["w1 w2 w3", "w4 w5 w6 w7 w8"], padding=True, return_tensors="pt").to("cuda")

for settings in {}, {"do_sample": True, "top_p": 0.9, "repetition_penalty": 1.2}, {"num_beams": 3}:
    tokens = model.generate(**prompts, max_new_tokens=40, **settings)
    print("generated", tokens.shape[1] - 5, tokenizer.batch_decode(tokens)[0][:40])
