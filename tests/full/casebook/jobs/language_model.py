"""A small Llama, and a Trainer for it."""

import os

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

os.environ["CUDA_VISIBLE_DEVICES"] = "0"


def rows(count, length):
    tokens = torch.zeros(length, dtype=torch.long)
    return [{"input_ids": tokens, "labels": tokens}] * count


def trainer_for(data, compute_metrics=None, **options):
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4}
    model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=2, **sizes))
    quiet = {"report_to": [], "save_strategy": "no", "logging_nan_inf_filter": False}
    arguments = TrainingArguments("trained", max_steps=4, disable_tqdm=True, **quiet, **options)
    return Trainer(model, arguments, train_dataset=data, compute_metrics=compute_metrics)
