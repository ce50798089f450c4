#!/usr/bin/env python3
"""tokenizer_peer.py PROGRAM: compares Sluice's ids and decoded text with those of `tokenizers`.

If SLUICE_HUB_MODELS names a folder of model folders, it also compares those, and prints both speeds.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "torch"))
from interpreter import require_peer

require_peer("transformers", "tokenizers")
os.environ["TOKENIZERS_PARALLELISM"] = "false"

from tokenizers import (  # noqa: E402
    AddedToken,
    Regex,
    Tokenizer,
    __version__,
    decoders,
    models,
    processors,
    trainers,
)
from tokenizers import normalizers as norm  # noqa: E402
from tokenizers import pre_tokenizers as pre  # noqa: E402

program = Path(sys.argv[1]).resolve()
draw = random.Random(0)

WORDS = [
    *[
        "the",
        " the",
        " quick",
        " Brown",
        "FOX",
        " don't",
        "I'LL",
        "we've",
        " it's",
        " do not",
        " ' ",
        " .",
        "?",
    ],
    *[
        "größe",
        "ẞ",
        "İstanbul",
        "ΟΔΟΣ",
        "привет",
        "مرحبا",
        "שָׁלוֹם",
        "नमस्ते",
        "ภาษา",
        "中文",
        "かな、",
        "한국어",
    ],
    *[
        "😀",
        "👩\u200d👩\u200d👧",
        "🇫🇷",
        "❤\ufe0f",
        "e\u0301",
        "a\u0301\u0323",
        "\u0301",
        "\u1112\u1161\u11ab",
        "ﬁ",
        "\u212b",
    ],
    *[
        "7",
        "2024",
        "3.14159",
        "²",
        "½",
        "٣٤",
        "Ⅷ",
        "x_1 += f(y);",
        "if (a<b) {\n\t",
        "}\n",
        "##",
        "$",
        "<0x41>",
    ],
    *[
        " ",
        " ",
        " ",
        "  ",
        "    ",
        "\n",
        "\n\n",
        "\r\n",
        "\t",
        "\x0b",
        "\x1c",
        "\x85",
        "\xa0",
        "\u180e",
        "\u2003",
    ],
    *["\u2028", "\u3000", "\u200b", "\ufeff", "\ufffd", "\0", "\xad", "\ue000", "▁", "Ġ"],
]
ADDED = ["<s>", "</s>", "<s>>", "<l>", "<r>", "<lr>", "word", "Né w", "né W", "<N>", "[SEP]", "<|endoftext|>"]
BLOCKS = [
    (0x20, 0x250),
    (0x370, 0x500),
    (0x2000, 0x2060),
    (0x3041, 0x3100),
    (0x4E00, 0x9F00),
    (0x1F600, 0x1F640),
]
SPECIAL = ["<unk>", "<s>", "</s>"]
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def mixed(count):
    def part():
        kind = draw.random()
        if kind < 0.1:
            return chr(draw.randrange(*draw.choice(BLOCKS)))
        if kind < 0.2:
            return "".join(draw.choices("aabenst", k=draw.randint(1, 9)))
        return draw.choice(ADDED if kind < 0.3 else WORDS)

    return "".join(part() for _ in range(count))


def trained(model, normalizer, splitter, processor, decoder):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.post_processor, tokenizer.decoder = processor, decoder
    options = {"vocab_size": 900, "special_tokens": SPECIAL, "show_progress": False, "limit_alphabet": 300}
    if isinstance(model, models.WordPiece):
        trainer = trainers.WordPieceTrainer(**options)
    else:
        affixes = {key: getattr(model, key) for key in ["continuing_subword_prefix", "end_of_word_suffix"]}
        trainer = trainers.BpeTrainer(**options, **{key: affix for key, affix in affixes.items() if affix})
    tokenizer.train_from_iterator([mixed(10) for _ in range(400)], trainer)

    description = json.loads(tokenizer.to_str())
    vocabulary = description["model"]["vocab"]
    if description["model"].get("byte_fallback"):
        # One byte is left out, so that some characters are still unknown.
        for byte in sorted(set(range(256)) - {0xE5}):
            vocabulary.setdefault(f"<0x{byte:02X}>", len(vocabulary))
    if description["model"].get("ignore_merges"):
        del description["model"]["merges"][::5]
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.add_tokens(
        [
            AddedToken("<s>>", normalized=False),
            AddedToken("<l>", lstrip=True, normalized=False),
            AddedToken("<r>", rstrip=True, normalized=False),
            AddedToken("<lr>", lstrip=True, rstrip=True),
            AddedToken("word", single_word=True),
            AddedToken("Né w"),
        ]
    )
    tokenizer.add_special_tokens([AddedToken("<N>", normalized=True)])
    return tokenizer


def styles():
    """Yields a name and the arguments of `trained`."""

    def fallback(fuses=True):
        return models.BPE(unk_token="<unk>", byte_fallback=True, fuse_unk=fuses)

    def bytes_after(pattern):
        return pre.Sequence([pre.Split(Regex(pattern), "isolated"), pre.ByteLevel(False, use_regex=False)])

    ends = ("</s>", 2), ("<s>", 1)
    start = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    level = decoders.ByteLevel()
    fused = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    llama = decoders.Sequence([*fused, decoders.Strip(" ", 1, 0)])
    yield "gpt2", models.BPE(), None, pre.ByteLevel(False), processors.ByteLevel(), level
    yield "roberta", models.BPE(), None, pre.ByteLevel(True), processors.RobertaProcessing(*ends), level
    yield "smollm2", models.BPE(), None, pre.Sequence([pre.Digits(True), pre.ByteLevel(False)]), None, level
    both = processors.Sequence([processors.ByteLevel(), start])
    yield "llama3", models.BPE(ignore_merges=True), None, bytes_after(LLAMA3), both, level
    yield "qwen2", models.BPE(), norm.NFC(), bytes_after(LLAMA3.replace("{1,3}", "")), None, level
    yield "llama2", fallback(), norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]), None, start, llama
    for scheme in ["always", "first", "never"]:
        yield f"mistral {scheme}", fallback(), None, pre.Metaspace("▁", scheme, False), start, llama
        splitter, decoder = pre.Metaspace("▁", scheme), decoders.Metaspace("▁", scheme)
        tidy = norm.Sequence([norm.Strip(), norm.NFKC(), norm.Replace(Regex(" {2,}"), " ")])
        yield f"metaspace {scheme}", fallback(False), tidy, splitter, None, decoder
    for lowers in [True, False]:
        steps = (
            norm.BertNormalizer(lowercase=lowers),
            pre.BertPreTokenizer(),
            processors.BertProcessing(*ends),
        )
        yield f"bert {lowers}", models.WordPiece(unk_token="<unk>"), *steps, decoders.WordPiece()
    affixed = models.BPE(unk_token="<unk>", continuing_subword_prefix="##", end_of_word_suffix="</w>")
    plain = norm.Sequence([norm.NFKD(), norm.StripAccents(), norm.Lowercase()])
    yield "affixes", affixed, plain, pre.Sequence([pre.Whitespace(), pre.Digits()]), None, None
    late = decoders.Sequence([*fused, decoders.Replace("e ", "_")])
    for behavior in ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]:
        for inverts in [False, True]:
            split = pre.Split(Regex(r"\p{Han}|^\w|\s$|[ae]|t*"), behavior, inverts)
            splitter = pre.Sequence([split, pre.Punctuation(behavior), pre.WhitespaceSplit()][: 3 - inverts])
            yield f"{behavior} {inverts}", fallback(), norm.NFD(), splitter, None, late


def ask(file, requests):
    return json.loads(subprocess.check_output([program, file], input=json.dumps(requests).encode()))


def compare(name, file, tokenizer):
    # Before 0.23, tokenizers decodes a normalized added token from its raw spelling, and so loses its space.
    is_older = [int(part) for part in __version__.split(".")[:2]] < [0, 23]
    unfit = {
        id for id, token in tokenizer.get_added_tokens_decoder().items() if is_older and token.normalized
    }
    requests = []
    for index in range(400):
        text = mixed(index % 30)
        ids = tokenizer.encode(text).ids
        if index % 3 == 0:  # A model may draw ids that spell no valid text.
            ids = [draw.randrange(tokenizer.get_vocab_size()) if draw.random() < 0.3 else id for id in ids]
        ids = [id for id in ids if id not in unfit]
        context = draw.choice([0, draw.randint(0, len(ids))])
        requests.append({"text": text, "ids": ids, "context": context, "special": index % 2 == 0})
    for request, answer in zip(requests, ask(file, requests), strict=True):
        ids, special = request["ids"], request["special"]
        expected = tokenizer.encode(request["text"], add_special_tokens=special).ids
        assert answer["ids"] == expected, (name, request, answer, expected)
        text, before = (tokenizer.decode(part, not special) for part in [ids, ids[: request["context"]]])
        assert answer["text"] == text, (name, request, answer, text)
        assert "".join(answer["pieces"]) == text[len(os.path.commonprefix([text, before])) :], (name, request)


def compare_megabytes(name, file, tokenizer):
    docs = Path(__file__).resolve().parents[2] / "docs"
    prose = "".join(page.read_text("utf-8") for page in sorted(docs.glob("*.md")))
    for kind, unit in {"prose": prose, "mixed": mixed(250_000), "one word": "the", "spaces": " "}.items():
        text = (unit.encode() * (2**20 // len(unit) + 1))[: 2**20].decode(errors="ignore")
        start = time.process_time()
        encoding = tokenizer.encode(text)
        theirs = time.process_time() - start
        [answer] = ask(file, [{"text": text, "ids": [], "context": 0, "special": True}])
        assert answer["ids"] == encoding.ids, (name, kind)
        ours = answer["seconds"]
        print(f"{name}, 1 MiB, {kind}: {ours:.3f} s of CPU, tokenizers {theirs:.3f} s, {theirs / ours:.1f}x")


with tempfile.TemporaryDirectory() as folder:
    file = Path(folder) / "tokenizer.json"
    for name, *parts in styles():
        trained(*parts).save(str(file))
        compare(name, file, Tokenizer.from_file(str(file)))

if hub := os.environ.get("SLUICE_HUB_MODELS"):
    for file in sorted(Path(hub).glob("*/tokenizer.json")):
        tokenizer = Tokenizer.from_file(str(file))
        tokenizer.no_truncation()
        tokenizer.no_padding()
        compare(file.parent.name, file, tokenizer)
        compare_megabytes(file.parent.name, file, tokenizer)
