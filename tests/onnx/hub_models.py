#!/usr/bin/env python3
"""hub_models.py FOLDER [NAME...]: writes the hub's models as ONNX files, with ONNX Runtime's results.

They are exported with torch.onnx.export's defaults, or downloaded where the hub has the file. A model's
first run, NAME.onnx.0.npz, has a typical size for timing. A model that is there already is skipped.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from exchange import save_run

random = np.random.default_rng(0)


def tokens(batch, length):
    mask = np.ones((batch, length), np.int64)
    mask[1:, length - length // 3 :] = 0
    return {"input_ids": random.integers(100, 20000, (batch, length)), "attention_mask": mask}


def typed_tokens(batch, length):
    return tokens(batch, length) | {"token_type_ids": np.zeros((batch, length), np.int64)}


def translation(batch, length):
    return tokens(batch, length) | {"decoder_input_ids": random.integers(0, 20000, (batch, length // 2))}


def images(batch, side):
    return {"pixel_values": random.standard_normal((batch, 3, side, side), np.float32)}


def speech(batch, length):
    features = random.standard_normal((batch, 80, 3000), np.float32)
    return {"input_features": features, "decoder_input_ids": random.integers(0, 20000, (batch, length))}


def phonemes(batch, length):
    without_noise = np.float32([0, 1, 0])
    ids = random.integers(3, 60, (batch, length))
    return {"input": ids, "input_lengths": np.full(batch, length), "scales": without_noise}


TEXT = (1, 128), (3, 19), (2, 7)
PICTURES = (1, 224), (3, 224)
PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# Each has a repository, a class of transformers or a file, its inputs, and their sizes.
MODELS = {
    "distilbert": ("distilbert/distilbert-base-uncased", "AutoModel", tokens, TEXT),
    "distilgpt2": ("distilbert/distilgpt2", "AutoModelForCausalLM", tokens, TEXT),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM", tokens, TEXT),
    "t5": ("google-t5/t5-small", "AutoModelForSeq2SeqLM", translation, TEXT),
    "vit": ("google/vit-base-patch16-224", "AutoModelForImageClassification", images, PICTURES),
    "dinov2": ("facebook/dinov2-small", "AutoModel", images, PICTURES),
    "detr": ("facebook/detr-resnet-50", "AutoModelForObjectDetection", images, ((1, 480), (2, 200))),
    "whisper": ("openai/whisper-tiny", "AutoModelForSpeechSeq2Seq", speech, ((1, 32), (2, 5))),
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", typed_tokens, TEXT),
    "minilm_int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", typed_tokens, TEXT),
    "piper": ("rhasspy/piper-voices", PIPER, phonemes, ((1, 100), (1, 31), (2, 12))),
}


def export(repository, kind, example, path):
    import torch
    import transformers

    class Outputs(torch.nn.Module):
        def __init__(self):
            super().__init__()
            # PyTorch's exporter fails on the strides that its fused attention gives T5.
            options = {"attn_implementation": "eager"} if kind == "AutoModelForSeq2SeqLM" else {}
            load = getattr(transformers, kind).from_pretrained
            self.model = load(repository, dtype=torch.float32, **options)
            self.model.config.use_cache = False

        def forward(self, inputs):
            outputs = self.model(**inputs)
            return (outputs.logits, outputs.pred_boxes) if "pred_boxes" in outputs else outputs[0]

    inputs = {name: torch.from_numpy(value) for name, value in example.items()}
    free = {name: dict.fromkeys(range(value.ndim), torch.export.Dim.AUTO) for name, value in inputs.items()}
    torch.onnx.export(
        Outputs().eval(), (inputs, {}), path, input_names=list(inputs), dynamic_shapes=(free,), verbose=False
    )


def write(name, folder):
    import huggingface_hub
    import onnxruntime

    repository, source, inputs_for, sizes = MODELS[name]
    path = folder / f"{name}.onnx"
    if Path(f"{path}.{len(sizes) - 1}.npz").exists():
        return
    if source.endswith(".onnx"):
        shutil.copyfile(huggingface_hub.hf_hub_download(repository, source), path)
    else:
        export(repository, source, inputs_for(*sizes[1]), path)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for index, size in enumerate(sizes):
        given = inputs_for(*size)
        feeds = {each.name: given[each.name] for each in session.get_inputs()}
        save_run(path, index, feeds.values(), session.run(None, feeds))


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for each in sys.argv[2:] or MODELS:
        write(each, Path(sys.argv[1]))
