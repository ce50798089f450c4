#!/usr/bin/env python3
"""chat_template_peer.py PROGRAM [FOLDER...]: compares chat templates, and the folders', with transformers."""

import itertools
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "torch"))
from interpreter import require_peer

require_peer("transformers", "transformers")

from tokenizers import Tokenizer, models  # noqa: E402
from transformers import AutoTokenizer  # noqa: E402

ODD = '\u3000 Größe {{ 1 + 1 }} {% if %}\r\n\t"\\ \x01 😀\xa0\n'
CHATS = [
    [("user", "Hello")],
    [("system", " Be brief.\n"), ("user", ODD), ("assistant", "<why>\nso\n</why>\n\nYes"), ("user", "")],
    [("user", "One"), ("assistant", "<think>\nhm\n</think>\n\nTwo ")],
    [("user", "One"), ("user", "Two"), ("tool", "3")],
]
EXPRESSIONS = r"""
    1 + 2 * 3 - -4 ; -7 // 2 ; -7 % 3 ; 7 % -3 ; 1 ~ 2 * 3 ; 'ab' * 2 ; true + 1 ; none ; nothing ; 1 // 0
    not 1 == 2 ; 0 or '' or 'x' ; 1 and [] or 5 ; 1 if 0 else 2 if 0 else 3 ; 1 if 0
    (1 == 1) != (2 % 2 == 0) ; 'a' < 'b' ; 2 >= 2 ; 2 > 2 ; 'a' + 1 ; 'a' not in 'cat'
    'role' in messages[0] ; 2 in (1, 2) ; 1 in nothing ; nothing.x ; nothing == nothing ; none.x
    messages[9] is defined ; messages.0.role ; (',') ; (1,)|length
    {'a': 1, 'b': {'c': 2}} == {'b': {'c': 2}, 'a': true} ; 'a\n\t\x41\u00e9\U0001F600\q\'' "}}"
    tools is none ; text|trim ; text|length ; text[1:6] ; text[::-2] ; text[-3] ; text[99]
    text.split()|tojson ; text|first ; text.split(' ', 2)|tojson ; text.split(none, 1)|tojson
    text.lstrip('\u3000 G') ; text.rstrip() ; text|last ; text.replace('e', 'ee')
    text|replace(' ', '', 1) ; text.startswith(('H', 'O')) ; text.endswith('o') ; 'aB c-d'.title()
    'aB c'|capitalize ; 'aB'|upper ; 'aB'.lower() ; '-'.join(['a', 'b']) ; 'x' + ' y '|trim
    messages|tojson ; [messages, [], {}, none]|tojson(indent=2)
    messages|map(attribute='role')|join(', ') ; messages|selectattr('role', 'equalto', 'user')|list|length
    messages|rejectattr('content')|list|tojson ; range(9)|select('odd')|reverse|join
    range(7, 0, -3)|join ; [0, 1]|reject|join ; ([1] + [2])|last ; messages[0].get('x', 4)
    messages[0].get('x') ; messages[0].keys()|join ; messages[0].values()|first ; nothing|default('x')
    ''|d('x', true) ; none|default(1) ; nothing|length ; 3|string + 'a' ; 3 is eq 3 ; nothing is iterable
    none is iterable ; text is not string ; true is number ; true is integer ; 0 is false
    messages[0] is mapping ; strftime_now is defined ; strftime_now('%Y %%')|length
    raise_exception('No.')
"""
STATEMENTS = [
    """{{ bos_token }}
{% set seen = namespace(users=0) %}
{% for turn in messages if turn.role != 'system' %}
  {% if turn.role == 'user' %}
    {% set seen.users = seen.users + 1 %}
Q{{ seen.users }}: {{ turn.content | trim }}
  {% elif turn['role'] == 'assistant' %}
    {% generation %}A: {{ turn.content.split('</why>')[-1].lstrip('\\n') + eos_token }}{% endgeneration %}
  {% else %}
    {{- raise_exception('Who is ' ~ turn.role ~ '?') }}
  {% endif %}
{% endfor %}
{% if add_generation_prompt %}A:{% endif %}
""",
    "{% set x = 0 %}{% for m in messages %}{{ x }}{% set x = 1 %}{{ x }}{% endfor %}{{ x }}{{ m }}",
    "{% for m in messages %}{% for k, v in m|items %}{{ k ~ loop.index }}{% endfor %}"
    "{{ loop.revindex }}{% endfor %}",
    "{% for x in 'aé😀' %}{{ loop.previtem ~ loop.nextitem ~ loop.first ~ loop.last }}"
    "{{ loop.length }}{% endfor %}",
    "{% for x in range(9) %}{% if x == 1 %}{% continue %}{% elif x > 3 %}{% break %}{% endif %}"
    "{{ x }}{% endfor %}",
    "{% for x in messages[1:] %}{{ loop.index0 ~ loop.revindex0 }}{% else %}no more{% endfor %}",
    "{% set messages = messages[::-1] %}{{ messages[0].role }}{% if false %}{{ 1|unknown }}{% endif %}",
]


def spaced(choose):
    """Returns tags with random white space and signs."""
    parts = []
    for _ in range(25):
        opener, closer = choose([("{{", "}}"), ("{% set x =", "%}"), ("{#", "#}")])
        signs = choose(["", "", "-", "+"]), choose(["", "", "-", "" if closer == "}}" else "+"])
        parts += [opener[:2], signs[0], opener[2:], " 1 ", signs[1], closer]
        parts += [choose(["", "", " ", "\t", "\n", "\n", "\r\n", "\r", "x", "\xa0", "} "]) for _ in range(3)]
    return "  " + "".join(parts)


def folders(root):
    choose = random.Random(0).choice
    expressions = [one for line in EXPRESSIONS.strip().splitlines() for one in line.split(" ; ")]
    bounds = itertools.product(["", -9, -2, 0, 2, 9], ["", -9, -1, 0, 3, 9], ["", -2, -1, 3])
    sources = ["{% set text = messages[:2][-1].content %}{{ " + one + " }}" for one in expressions]
    sources += ["|".join(f"{{{{ 'abcdé'[{a}:{b}:{c}] }}}}" for a, b, c in bounds), *STATEMENTS]
    sources += [spaced(choose) for _ in range(30)]
    layouts = [({"chat_template": source}, {}) for source in sources]
    tokens = "{{ bos_token }} {{ eos_token }} {{ pad_token }} {{ unk_token is defined }}"
    named = [{"name": "tool_use", "template": "no"}, {"name": "default", "template": tokens}]
    older = {"special_tokens_map.json": json.dumps({"eos_token": {"content": "<e>"}, "pad_token": "<p>"})}
    layouts += [
        ({"chat_template": named, "bos_token": {"__type": "AddedToken", "content": "<b>"}}, older),
        ({"chat_template": tokens, "added_tokens_decoder": {}, "unk_token": None}, older),
        ({"chat_template": "no"}, {"chat_template.jinja": tokens + "\r\n"}),
    ]
    for number, (config, files) in enumerate(layouts):
        folder = root / str(number)
        folder.mkdir()
        Tokenizer(models.BPE()).save(str(folder / "tokenizer.json"))
        common = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"}
        for name, text in (files | {"tokenizer_config.json": json.dumps(common | config)}).items():
            (folder / name).write_text(text)
        yield str(folder)


def main(root):
    cases, expected = [], []
    for folder in [*folders(root), *sys.argv[2:]]:
        tokenizer = AutoTokenizer.from_pretrained(folder)
        for chat, prompt in itertools.product(CHATS, [False, True]):
            messages = [{"role": role, "content": content} for role, content in chat]
            cases.append({"folder": folder, "messages": messages, "prompt": prompt})
            try:
                text = tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=prompt)
            except Exception:
                text = None
            expected.append((text, tokenizer.chat_template))
    (root / "cases.json").write_text(json.dumps(cases))
    results = json.loads(subprocess.check_output([sys.argv[1], root / "cases.json"]))
    wrong = {}
    for case, found, (text, source) in zip(cases, results, expected, strict=True):
        if found.get("text") != text:
            wrong[case["folder"]] = f"{found} instead of {text!r} from {source!r}"
    for folder, difference in wrong.items():
        print(f"{folder}: {difference}")
    rendered = sum(text is not None for text, _ in expected)
    print(f"{len(cases)} cases, of which transformers renders {rendered}; {len(wrong)} templates differ")
    return 1 if wrong or rendered < len(cases) / 2 else 0


with tempfile.TemporaryDirectory() as scratch:
    sys.exit(main(Path(scratch)))
