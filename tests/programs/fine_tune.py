"""Fine-tunes a language model with the Hugging Face Trainer, on padded batches."""

import argparse
import random

import torch
from peft import LoraConfig, get_peft_model, prepare_model_for_kbit_training
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    BitsAndBytesConfig,
    DataCollatorForLanguageModeling,
    Trainer,
    TrainingArguments,
)

parser = argparse.ArgumentParser()
parser.add_argument("model")
for flag in "--bf16", "--fp16", "--lora", "--nf4", "--checkpointing":
    parser.add_argument(flag, action="store_true")
args = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(args.model)
if args.nf4:
    quantization = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=torch.bfloat16
    )
    model = AutoModelForCausalLM.from_pretrained(
        args.model, quantization_config=quantization, device_map="auto"
    )
    model = prepare_model_for_kbit_training(model)
else:
    model = AutoModelForCausalLM.from_pretrained(args.model)
if args.lora:
    model = get_peft_model(model, LoraConfig(r=8, task_type="CAUSAL_LM"))

random.seed(0)
texts = [" ".join(f"w{random.randrange(1000)}" for _ in range(64 + n % 4 * 64)) for n in range(48)]
examples = [tokenizer(text) for text in texts]

trainer = Trainer(
    model=model,
    args=TrainingArguments(
        output_dir="out",
        per_device_train_batch_size=8,
        num_train_epochs=1,
        bf16=args.bf16,
        fp16=args.fp16,
        gradient_checkpointing=args.checkpointing,
        logging_steps=2,
        eval_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=True,
        report_to="none",
    ),
    train_dataset=examples,
    eval_dataset=examples[:16],
    data_collator=DataCollatorForLanguageModeling(tokenizer, mlm=False),
)
trainer.train()
trainer.save_model("final")
