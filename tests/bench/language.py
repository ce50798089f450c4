"""The parts of bench.py that fine-tune and run models from the Hugging Face hub."""

import itertools
import math
import re
import sys
from pathlib import Path

from measuring import TUNED_MALLOC, best, from_json, from_log, header, json_figures, run, take_turns

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PYTHON = ROOT / ".cache/transformers/bin/python"
TEXT = ROOT / "samples/data/kjv/genesis-to-judges.txt"
MODELS = {"SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct", "distilgpt2": "distilbert/distilgpt2"}


def downloaded(name):
    folder = ROOT / ".cache/models" / name
    fetch = (
        "import huggingface_hub as hub, sys; "
        "hub.snapshot_download(sys.argv[1], local_dir=sys.argv[2], allow_patterns=sys.argv[3:])"
    )
    run([PYTHON, "-c", fetch, name, folder, "*.json", "model.safetensors"])
    return folder


def finetuning(args):
    yield header("Fine-tuning", "Tokens/s", "Ratio", "Memory ratio")
    for name, rank, longer, dtype in itertools.product(
        MODELS, (0, 8), (False, True), ("float32", "bfloat16")
    ):
        length = (2048 if name == "SmolLM2" else 1024) if longer else 512
        title = f"{name}, {'LoRA' if rank else 'full'}, {length} tokens, {dtype}"
        if not re.search(args.only, title):
            continue
        folder = downloaded(MODELS[name])
        flags = f"--seq-len={length} --lora-rank={rank} --dtype={dtype} --batch-size=1"
        flags += " --max-steps=5 --disp-batches=1"
        ours = [
            args.build / "samples/finetune_lm",
            f"--model={folder}",
            f"--data={TEXT}",
            f"--output={args.scratch}/{rank}",
            *flags.split(),
        ]
        contestants = {
            "Sluice": from_log([*ours, "--shuffle=0", "--held-out=0", "--lr-schedule=step", "--overwrite"])
        }
        peer = [PYTHON, HERE / "transformers_finetuning.py", folder, TEXT, length, rank, dtype]
        for mode in ("eager",) if args.eager_peer else ("eager", "compiled"):
            contestants[f"PyTorch {mode}"] = from_json("samples_per_sec", [*peer, mode], TUNED_MALLOC)
        results = take_turns(contestants, args.rounds)
        sluice, torch = results["Sluice"], best(results, "PyTorch")
        loss = math.log(float(re.search(r"Train-perplexity=(\S+)", sluice.output)[1]))
        print(f"  mean losses: {loss:.6f} and {json_figures(torch.output)['loss']:.6f}", file=sys.stderr)
        ratios = f"{sluice.figure / torch.figure:.2f} | {sluice.peak_mib / torch.peak_mib:.2f}"
        yield f"| {title} | {length * sluice.figure:.0f} | {ratios} |"


def decoding(args):
    folder, program = downloaded(MODELS["SmolLM2"]), args.build / "tests/bench/decoding"
    yield header("Weights", "Tokens/s", "llama.cpp", "Ratio", "Share of the limit")
    for dtype in "float32", "bfloat16", "int8":
        peer = [ROOT / ".cache/llama/bin/python", HERE / "llama_decoding.py", folder, dtype]
        contestants = {
            "Sluice": from_json("tokens_per_sec", [program, folder, dtype]),
            "llama.cpp": from_json("tokens_per_sec", [*peer, f"{args.scratch}/{dtype}.gguf"]),
        }
        ours, theirs = take_turns(contestants, args.rounds).values()
        first = json_figures(ours.output)
        speeds = f"{ours.figure:.0f} | {theirs.figure:.0f} | {ours.figure / theirs.figure:.2f}"
        yield f"| {dtype} | {speeds} | {first['tokens_per_sec'] / first['limit']:.0%} |"
    exact, int8, quantized = (
        json_figures(run([program, folder, kind, TEXT])[0])["perplexity"]
        for kind in ("float32", "int8", "predictor")
    )
    yield (
        f"\nThe perplexity is {exact:.3f} in float32, {int8:.3f} with int8 weights, "
        f"and {quantized:.3f} with `Predictor::quantized`."
    )
