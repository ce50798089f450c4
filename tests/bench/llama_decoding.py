#!/usr/bin/env python3
"""llama_decoding.py MODEL TYPE FILE: times llama.cpp on a Llama of that folder's sizes, with random weights.

FILE keeps the weights for the next run.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np

TYPES = {"float32": "F32", "bfloat16": "BF16", "int8": "Q8_0"}


def write(config, kind, path):
    width, hidden, heads = config["hidden_size"], config["intermediate_size"], config["num_attention_heads"]
    keys = width // heads * config["num_key_value_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    block = {"attn_norm": width, "attn_q": (width, width), "attn_k": (keys, width), "attn_v": (keys, width)}
    block |= {"attn_output": (width, width), "ffn_norm": width, "ffn_down": (width, hidden)}
    block |= {"ffn_gate": (hidden, width), "ffn_up": (hidden, width)}
    shapes = {"token_embd": (config["vocab_size"], width), "output_norm": width}
    for layer in range(config["num_hidden_layers"]):
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in block.items()}
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = 0.05 * random.standard_normal(shape, np.float32)
        stored = gguf.GGMLQuantizationType[kind if values.ndim == 2 else "F32"]
        writer.add_tensor(f"{name}.weight", gguf.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main(folder, dtype, path):
    if not Path(path).exists():
        write(json.loads(Path(folder, "config.json").read_text()), TYPES[dtype], path)
    flags = f"-p 0 -n 128 -r 2 -fa 0,1 -t {len(os.sched_getaffinity(0))} -o json"
    command = [Path(sys.executable).with_name("llama-bench"), "-m", path, *flags.split()]
    runs = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    print(json.dumps({"tokens_per_sec": max(max(run["samples_ts"]) for run in runs)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
