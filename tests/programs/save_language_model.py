"""Saves a small Llama with random weights, and a tokenizer, in the folder that is given."""

import sys

import tokenizers
import transformers

words = ["<pad>", "<s>", "</s>", "<unk>", *(f"w{number}" for number in range(1996))]
model = tokenizers.models.WordLevel({word: at for at, word in enumerate(words)}, unk_token="<unk>")
splitter = tokenizers.Tokenizer(model)
splitter.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
transformers.PreTrainedTokenizerFast(
    tokenizer_object=splitter,
    pad_token="<pad>",
    bos_token="<s>",
    eos_token="</s>",
    model_input_names=["input_ids", "attention_mask"],
).save_pretrained(sys.argv[1])

config = transformers.LlamaConfig(
    vocab_size=len(words),
    hidden_size=256,
    intermediate_size=1024,
    num_hidden_layers=2,
    num_attention_heads=4,
    pad_token_id=0,
)
transformers.LlamaForCausalLM(config).save_pretrained(sys.argv[1])
