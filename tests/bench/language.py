"""The parts of bench.py that fine-tune and run models from the Hugging Face hub."""

import itertools
import math
import re
import sys
from pathlib import Path

from measuring import TUNED_MALLOC, best, from_json, from_log, json_figures, row, run, take_turns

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
        yield row(title, length * sluice.figure, length * torch.figure, "tokens/s", "PyTorch", at_least=1.3)
        yield row("Its peak resident memory", sluice.peak_mib, torch.peak_mib, "MiB", "PyTorch", at_most=0.5)


def decoding(args):
    folder, program = downloaded(MODELS["SmolLM2"]), args.build / "tests/bench/decoding"
    for dtype in "float32", "bfloat16", "int8":
        peer = [ROOT / ".cache/llama/bin/python", HERE / "llama_decoding.py", folder, dtype]
        contestants = {
            "Sluice": from_json("tokens_per_sec", [program, folder, dtype]),
            "llama.cpp": from_json("tokens_per_sec", [*peer, f"{args.scratch}/{dtype}.gguf"]),
        }
        ours, theirs = take_turns(contestants, args.rounds).values()
        yield row(
            f"SmolLM2 decoding, {dtype}", ours.figure, theirs.figure, "tokens/s", "llama.cpp", at_least=1
        )
        first = json_figures(ours.output)
        yield row("The same", first["tokens_per_sec"], first["limit"], "tokens/s", "the limit", at_least=0.8)
    exact, *others = (
        json_figures(run([program, folder, kind, TEXT])[0])["perplexity"]
        for kind in ("float32", "int8", "predictor")
    )
    for name, perplexity in zip(("int8 weights", "`Predictor::quantized`"), others, strict=True):
        yield row(f"Its perplexity with {name}", perplexity, exact, "", "in float32", at_most=1.02)
