#!/usr/bin/env python3
"""transformers_finetuning.py MODEL TEXT LENGTH LORA_RANK TYPE eager|compiled: finetune_lm's peer."""

import json
import statistics
import sys
import time
from pathlib import Path

import peft
import torch
import transformers

STEPS = 5


def main(folder, text, length, rank, dtype, mode):
    length, rank, dtype = int(length), int(rank), getattr(torch, dtype)
    tokens = torch.tensor(
        transformers.AutoTokenizer.from_pretrained(folder).encode(Path(text).read_text()[: 40 * length])
    )
    # In evaluation mode there is no dropout.
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype if rank else torch.float32
    ).eval()
    if rank:
        model = peft.get_peft_model(
            model, peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
        )
    trained = [each for each in model.parameters() if each.requires_grad]
    adam = torch.optim.AdamW(trained, lr=3e-4 if rank else 5e-5, weight_decay=0, fused=True)

    def loss_of(piece):
        with torch.autocast("cpu", dtype, dtype != torch.float32):
            logits = model(piece[None, :-1], use_cache=False).logits[0]
        return torch.nn.functional.cross_entropy(logits.float(), piece[1:])

    if mode == "compiled":
        from torch_compiling import compiled

        loss_of = compiled(loss_of)
    times, losses = [], []
    for step in range(STEPS):
        start = time.perf_counter()
        loss = loss_of(tokens[step * length : (step + 1) * length + 1].clone())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1)
        adam.step()
        adam.zero_grad()
        times.append(time.perf_counter() - start)
        losses.append(loss.item())
    print(json.dumps({"samples_per_sec": 1 / statistics.median(times[2:]), "loss": statistics.mean(losses)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
