#!/usr/bin/env python3
"""language_models_test.py HIDDEN_STATES GENERATE FINETUNE_LM: compares tiny models with transformers."""

import copy
import itertools
import json
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "torch"))
from interpreter import require_peer

require_peer("transformers", "peft")

import peft  # noqa: E402
import tokenizers  # noqa: E402
import torch  # noqa: E402
import transformers  # noqa: E402
from safetensors.torch import load_file, save_file  # noqa: E402

HIDDEN_STATES, GENERATE, FINETUNE_LM = (Path(program).resolve() for program in sys.argv[1:4])
TEXT = (Path(__file__).parents[2] / "samples/data/kjv/genesis-to-judges.txt").read_text()[:3000]
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
WORDS = 320
COMMON = {"vocab_size": WORDS, "bos_token_id": 0, "eos_token_id": 1, "initializer_range": 0.2}
SIZES = COMMON | {
    "hidden_size": 64,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 96,
}
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 4.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
CONFIGS = {
    "gpt2": transformers.GPT2Config(**COMMON, n_embd=64, n_layer=2, n_head=4, n_positions=96),
    "llama": transformers.LlamaConfig(
        **SIZES, num_key_value_heads=2, tie_word_embeddings=True, rope_parameters=LLAMA3
    ),
    "biased": transformers.LlamaConfig(
        **SIZES,
        head_dim=8,
        attention_bias=True,
        mlp_bias=True,
        hidden_act="gelu",
        rope_parameters={"rope_type": "linear", "rope_theta": 100.0, "factor": 2.0},
    ),
    "mistral": transformers.MistralConfig(**SIZES, num_key_value_heads=1, sliding_window=5),
    "qwen2": transformers.Qwen2Config(
        **SIZES, num_key_value_heads=2, use_sliding_window=True, sliding_window=4, max_window_layers=1
    ),
    "bert": transformers.BertConfig(**SIZES),
}


def make_tokenizer():
    made = tokenizers.ByteLevelBPETokenizer()
    made.train_from_iterator([TEXT], WORDS, special_tokens=["<s>", "</s>"], show_progress=False)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=made._tokenizer, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder).eval()


def summed_loss(model, examples):
    """Each example is its tokens and the index of the first that counts."""
    terms = [
        torch.nn.functional.cross_entropy(
            model(torch.tensor([tokens[:-1]])).logits[0, first - 1 :],
            torch.tensor(tokens[first:]),
            reduction="none",
        )
        for tokens, first in examples
    ]
    return torch.cat(terms)


def with_int8_values(model):
    model = copy.deepcopy(model)
    for name, weight in model.named_parameters():
        if weight.dim() == 2 and not re.search("wpe|position|token_type", name):
            rows = weight.data.T if ".c_" in name else weight.data
            for group in rows.split(64 if rows.shape[1] % 64 == 0 else rows.shape[1], 1):
                scale = group.abs().amax(1, keepdim=True).clamp_min(1e-30) / 127
                group.copy_((group / scale).round() * scale)
    return model


class LanguageModels(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        torch.manual_seed(1)
        torch.set_num_threads(1)
        cls.root = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.tokenizer = make_tokenizer()
        cls.models = {}
        for name, config in CONFIGS.items():
            kind = transformers.AutoModelForMaskedLM if name == "bert" else transformers.AutoModelForCausalLM
            cls.models[name] = model = kind.from_config(config).eval()
            for vector in (each for each in model.parameters() if each.dim() == 1):
                vector.data += 0.1 * torch.randn_like(vector)
            model.save_pretrained(cls.root / name, max_shard_size="100KB" if name == "llama" else "1GB")
            cls.tokenizer.save_pretrained(cls.root / name)
            if name == "gpt2":  # as older folders have it
                (cls.root / name / "model.safetensors").unlink()
                torch.save(model.state_dict(), cls.root / name / "pytorch_model.bin")
        words = TEXT.split()
        cls.pairs = [
            (" ".join(words[i : i + 3 + i % 4]), " " + " ".join(words[i + 9 : i + 10 + i % 7]))
            for i in range(0, 99, 9)
        ]
        cls.examples = [
            (
                cls.tokenizer.encode(prompt) + cls.tokenizer.encode(answer) + [1],
                len(cls.tokenizer.encode(prompt)),
            )
            for prompt, answer in cls.pairs
        ]

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.write("pairs.jsonl", [{"prompt": prompt, "answer": answer} for prompt, answer in self.pairs])

    def write(self, name, records):
        (self.folder / name).write_text("".join(json.dumps(record) + "\n" for record in records))

    def call(self, program, *words, fails=False):
        done = subprocess.run([program, *map(str, words)], cwd=self.folder, capture_output=True, check=False)
        self.assertEqual(done.returncode, int(fails), done.stderr)
        return (done.stdout if program == GENERATE and not fails else done.stderr).decode()

    def tune(self, name, flags, fails=False):
        data = [] if "--data " in flags else ["--data", "pairs.jsonl"]
        return self.call(FINETUNE_LM, "--model", self.root / name, *data, *flags.split(), fails=fails)

    def check_close(self, found, expected, tolerance=1e-4):
        self.assertLess((found - expected).abs().max().item(), tolerance * expected.abs().max().item())

    def check_logged_loss(self, log, model, examples, which=-1, tolerance=1e-4):
        logged = float(re.findall(r"Validation-perplexity=(\S+)", log)[which])
        self.check_close(torch.tensor(logged).log(), summed_loss(model, examples).mean(), tolerance)

    def greedy(self, model, tokens, **options):
        whole = model.generate(
            input_ids=torch.tensor([tokens]), max_new_tokens=20, do_sample=False, **options
        )
        return self.tokenizer.decode(whole[0, len(tokens) :], skip_special_tokens=True) + "\n"

    def test_hidden_states_and_logits_match_on_both_devices_and_through_a_cache(self):
        inputs = {"tokens": torch.randint(WORDS, (2, 21)), "mask": torch.ones(2, 21, dtype=torch.int64)}
        inputs["mask"][1, :3] = 0
        runs = [
            ("cpu", "float32", 1e-4),
            ("simulated", "float32", 1e-4),
            ("cpu", "bfloat16", 0.1),
            ("cpu", "int8", 1e-3),
            ("simulated", "int8", 1e-3),
        ]
        for (name, exact), (device, dtype, tolerance) in itertools.product(self.models.items(), runs):
            with self.subTest(name=name, device=device, dtype=dtype):
                model = with_int8_values(exact) if dtype == "int8" else exact
                types = torch.randint(2, (2, 21))
                save_file(
                    inputs | ({"types": types} if name == "bert" else {}), self.folder / "in.safetensors"
                )
                self.call(HIDDEN_STATES, self.root / name, "in.safetensors", "out.safetensors", device, dtype)
                found, real = load_file(self.folder / "out.safetensors"), inputs["mask"].bool()
                more = {"token_type_ids": types} if name == "bert" else {}
                expected = model.base_model(
                    inputs["tokens"], attention_mask=inputs["mask"], **more
                ).last_hidden_state
                self.check_close(found["hidden"][real], expected[real], tolerance)
                for key in () if name == "bert" else ("logits", "cached"):
                    self.check_close(found[key], model(inputs["tokens"]).logits, tolerance)

    def test_greedy_text_is_that_of_transformers(self):
        prompt = "And God said"
        for name in CONFIGS.keys() - {"bert"}:
            with self.subTest(name):
                written = self.call(
                    GENERATE,
                    "--model",
                    self.root / name,
                    "--prompt",
                    prompt,
                    "--max-tokens",
                    20,
                    "--temperature",
                    0,
                )
                self.assertEqual(written, self.greedy(self.models[name], self.tokenizer.encode(prompt)))
        flags = ["--model", self.root / "llama", "--prompt", prompt, "--max-tokens", 20]
        tokens = self.tokenizer.encode(f"<s>user\n{prompt}</s><s>assistant\n")
        self.assertEqual(
            self.call(GENERATE, *flags, "--chat", "--repetition-penalty", 1.5),
            self.greedy(self.models["llama"], tokens, repetition_penalty=1.5),
        )

    def test_draws_follow_the_seed_and_narrow_to_the_likeliest(self):
        def write(*flags):
            return self.call(
                GENERATE, "--model", self.root / "gpt2", "--prompt", "And", "--max-tokens", 20, *flags
            )

        self.assertEqual(write("--temperature", 2), write("--temperature", 2))
        self.assertNotEqual(write("--temperature", 2), write("--temperature", 2, "--seed", 1))
        self.assertEqual({write("--top-k", 1), write("--top-p", 0.001)}, {write()})

    def test_full_training_takes_pytorchs_steps_however_the_batch_is_divided(self):
        for name in "gpt2", "llama":
            model = load(self.root / name)
            sgd = torch.optim.SGD(model.parameters(), lr=0.1)
            for first in 0, 4, 8:
                sgd.zero_grad()
                summed_loss(model, self.examples[first : min(first + 4, 9)]).mean().backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
                sgd.step()
            for more in (
                "",
                "--eager",
                "--micro-batches 4",
                "--devices cpu:0,cpu:1 --micro-batches 2",
                "--memory-budget 1M",
            ):
                with self.subTest(name=name, flags=more):
                    log = self.tune(
                        name,
                        "--optimizer sgd --mom 0 --lr 0.1 --lr-schedule step --shuffle 0 "
                        f"--held-out 0.15 --overwrite {more}",
                    )
                    self.check_logged_loss(log, self.models[name], self.examples[9:], which=0)
                    self.check_logged_loss(log, model, self.examples[9:])
                    for found, expected in zip(
                        load(self.folder / "finetuned").parameters(), model.parameters(), strict=True
                    ):
                        self.check_close(found, expected)
        self.assertEqual(
            transformers.AutoTokenizer.from_pretrained(self.folder / "finetuned").encode(TEXT),
            self.tokenizer.encode(TEXT),
        )

    def test_peft_loads_an_adapter_which_has_learned(self):
        for name, more, tolerance in (
            ("gpt2", "", 1e-4),
            ("qwen2", "", 1e-4),
            ("llama", "--dtype bfloat16", 0.05),
            ("llama", "--int8", 0.05),
        ):
            with self.subTest(name=name, flags=more):
                log = self.tune(
                    name, "--lora-rank 3 --lr 0.01 --num-epochs 4 --data-val pairs.jsonl --overwrite " + more
                )
                tuned = peft.PeftModel.from_pretrained(
                    load(self.root / name), self.folder / "finetuned"
                ).eval()
                self.check_logged_loss(log, tuned, self.examples, tolerance=tolerance)
                self.assertLess(
                    summed_loss(tuned, self.examples).mean(),
                    0.8 * summed_loss(self.models[name], self.examples).mean(),
                )

    def test_an_adapter_from_peft_changes_the_text_as_it_does_there(self):
        config = peft.LoraConfig(
            r=2,
            lora_alpha=5,
            target_modules=["q_proj", "down_proj"],
            init_lora_weights=False,
            use_rslora=True,
        )
        tuned = peft.get_peft_model(load(self.root / "llama"), config).eval()
        tuned.save_pretrained(self.folder / "adapter")
        written = self.call(
            GENERATE,
            "--model",
            self.root / "llama",
            "--adapter",
            "adapter",
            "--prompt",
            "And",
            "--max-tokens",
            20,
        )
        self.assertEqual(written, self.greedy(tuned, self.tokenizer.encode("And")))
        self.assertIn(
            "is not part of a LoRA term",
            self.call(
                GENERATE, "--model", self.root / "gpt2", "--adapter", "adapter", "--prompt", "And", fails=True
            ),
        )

    def test_a_lora_run_resumes_exactly_from_a_checkpoint_of_what_it_trains(self):
        flags = "--lora-rank 2 --num-epochs 2 --lr-schedule step --dropout 1 "
        self.tune("gpt2", flags + "--output whole")
        self.tune("gpt2", flags + "--model-prefix run --max-steps 2")
        self.tune("gpt2", flags + "--model-prefix run --resume")
        whole, resumed = (
            (self.folder / name / "adapter_model.safetensors").read_bytes() for name in ("whole", "finetuned")
        )
        self.assertEqual(whole, resumed)
        self.assertLess(
            max(file.stat().st_size for file in self.folder.glob("run-*.safetensors")), 5 * len(whole)
        )

    def test_the_loss_covers_the_assistants_turns_and_all_of_a_text(self):
        turns = [
            ("system", "Be"),
            ("user", "And God"),
            ("assistant", "said"),
            ("user", "Let"),
            ("assistant", "there be"),
        ]
        self.write("chat.jsonl", [{"Messages": [{"role": role, "content": text} for role, text in turns]}])
        tokens, counts = [], []
        for role, text in turns:
            for part, is_answer in (f"<s>{role}\n", False), (f"{text}</s>", role == "assistant"):
                tokens += self.tokenizer.encode(part)
                counts += [is_answer] * (len(tokens) - len(counts))
        expected = summed_loss(self.models["llama"], [(tokens, 1)])[torch.tensor(counts[1:])].mean()
        log = self.tune("llama", "--data chat.jsonl --data-val chat.jsonl")
        self.check_close(torch.tensor(float(re.search(r"perplexity=(\S+)", log)[1])).log(), expected)

        (self.folder / "text").write_text("\ufeff" + TEXT[:400].replace("\n", "\r\n"))
        tokens = self.tokenizer.encode(TEXT[:400])
        pieces = [(tokens[first : first + 41], 1) for first in range(0, len(tokens) - 1, 40)]
        self.check_logged_loss(
            self.tune("llama", "--data text --data-val text --seq-len 40 --overwrite"),
            self.models["llama"],
            pieces,
            which=0,
        )

    def test_a_long_answer_is_cut_only_on_request(self):
        config = transformers.LlamaConfig.from_pretrained(self.root / "llama", max_position_embeddings=700)
        shutil.copytree(self.root / "llama", self.root / "long")
        config.save_pretrained(self.root / "long")
        answer = " ".join(["And God said"] * 400)
        answer = self.tokenizer.decode(self.tokenizer.encode(answer, add_special_tokens=False)[:600])
        self.write("long.jsonl", [{"prompt": "Be\n", "answer": answer}])
        tokens = [*self.tokenizer.encode("Be\n" + answer), self.tokenizer.eos_token_id]
        start = len(self.tokenizer.encode("Be\n"))
        self.assertGreater(len(tokens), 513)
        flags = "--data long.jsonl --data-val long.jsonl --max-steps 1 --overwrite"
        model = load(self.root / "long")
        self.check_logged_loss(self.tune("long", flags), model, [(tokens, start)], which=0)
        self.check_logged_loss(
            self.tune("long", flags + " --seq-len 40"), model, [(tokens[:41], start)], which=0
        )
        self.assertIn("long.jsonl, line 1: it needs", self.tune("llama", flags, fails=True))

    def test_records_give_the_same_examples_however_they_are_saved(self):
        spaced = [{"Question": prompt + " ", "Response": answer[1:]} for prompt, answer in self.pairs]
        (self.folder / "array.txt").write_text(json.dumps(spaced, indent=1))
        log = self.tune("gpt2", "--data array.txt --data-val array.txt --max-steps 1")
        self.check_logged_loss(log, self.models["gpt2"], self.examples, which=0)

    def test_what_is_not_supported_is_refused_by_name(self):
        changes = [
            ("model_type", "falcon", "falcon"),
            ("rope_parameters", {"rope_type": "yarn"}, "yarn"),
            ("hidden_act", "mish", "mish"),
            ("quantization_config", {"bits": 4}, "quantization_config"),
            ("num_hidden_layers", 1, "model.layers.1."),
            ("num_hidden_layers", 3, "model.layers.2."),
            ("intermediate_size", 81, "gate_proj"),
            ("hidden_size", "wide", "hidden_size"),
        ]
        shutil.copytree(self.root / "mistral", self.folder / "changed")
        config = json.loads((self.root / "mistral/config.json").read_text())
        for key, value, named in changes:
            (self.folder / "changed/config.json").write_text(json.dumps(config | {key: value}))
            self.assertIn(named, self.call(GENERATE, "--model", "changed", "--prompt", "And", fails=True))
        self.assertIn("encoder", self.tune("bert", "", fails=True))
        self.write("bad.jsonl", [{"prompt": "a", "answer": "b"}, {"prompt": "a"}])
        self.assertIn("bad.jsonl, line 2: it has no", self.tune("gpt2", "--data bad.jsonl", fails=True))
        self.assertIn("--overwrite", self.tune("gpt2", "--output changed", fails=True))
        self.tune("gpt2", "--model-prefix run")
        for prefix in "run", "new/run":
            self.assertIn(
                "--overwrite",
                self.tune("gpt2", f"--output changed --model-prefix {prefix} --resume", fails=True),
            )
        (self.folder / "table.csv").write_text("prompt,answer\na,b\n")
        self.assertIn("JSON Lines", self.tune("gpt2", "--data table.csv --overwrite", fails=True))
        self.assertIn(
            "--model folder", self.tune("gpt2", f"--overwrite --output {self.root}/gpt2/.", fails=True)
        )


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[4:])
