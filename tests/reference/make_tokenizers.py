"""Trains a tiny tokenizer of each family, and records what Hugging Face makes of texts and chats.

python tests/reference/make_tokenizers.py
"""

import json
import random
from pathlib import Path
from typing import Any

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers import PreTrainedTokenizerFast

FOLDER = Path(__file__).parent / "bpe"
CORPUS = (
    "the the the weaver weaves wove a a loom looms thread it's WE'LL 1 12 2024 31415 . , .\n "
    "café cafe\u0301 naïve 中文 織機 😀 !? \n \n\n \t"
)
WORDS = [*CORPUS.split(" "), "", "", "  "]
TEXTS = [
    "",
    " ",
    "the weaver's loom.\n\n  12345 threads\r\n",
    "  two  spaces,   three\tand a tab ",
    "WE'LL weave it'S cafe\u0301 café A\u030a \u212b ſ'ſ",
    "中文 織機 日本語 🧵👩\u200d🔬 ² Ⅷ ٣٤",
    "\u00a0a\u180e \u0085\u2028b\u3000\x00\ufffd▁ ▁c",
    "<s>the</s> loom<s> a <|im_end|>\n<|eot_id|>the<word> the <word>",
    "unmerged the unmerged",
    "looms" * 30 + " " * 70 + "the " * 20,
]
CHATML = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
LLAMA3 = ["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# These are written for the tests, and use the constructs that the published templates use.
TEMPLATES = {
    "default system prompt": (
        "smollm",
        (
            "{% if messages[0]['role'] != 'system' %}"
            "{{ '<|im_start|>system\nYou weave.<|im_end|>\n' }}{% endif %}"
            "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m['content'] }}<|im_end|>\n"
            "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
        ),
    ),
    "thinking": (
        "qwen",
        r"""{%- if tools %}{{ tools | tojson(indent=2) }}{% endif %}
{%- set seen = namespace(open=true, question=-1) %}
{%- for m in messages[::-1] %}
    {%- if seen.open and m.role == "user" and not (m.content.startswith('<x>')) %}
        {%- set seen.open = false %}
        {%- set seen.question = messages|length - loop.index %}
    {%- endif %}
{%- endfor %}
{%- for m in messages %}
    {%- set text = m.content if m.content is string else '' %}
    {%- set thought = '' %}
    {%- if m.role == 'assistant' and '</think>' in text %}
        {%- set thought = text.split('</think>')[0].split('<think>')[-1].strip('\n') %}
        {%- set text = text.split('</think>')[-1].lstrip('\n') %}
    {%- endif %}
    {{- '<|im_start|>' ~ m.role ~ '\n' }}
    {%- if m.role not in ['user', 'system'] and loop.index0 > seen.question %}
        {{- '<think>\n' + thought + '\n</think>\n\n' }}
    {%- elif m.tool_calls is defined %}
        {%- for key, value in m.tool_calls.items() %}{{ key }}{% endfor %}
    {%- endif %}
    {{- text + '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}
""",
    ),
    "dated": (
        "llama3",
        r"""{{- bos_token }}
{#- The system's turn always comes, with a date. #}
{% if not day is defined %}
  {% set day = "1 May" %}
{% endif %}
{% set system = messages[0].content | trim if messages[0].role == 'system' else "" %}
{% if messages[0].role == 'system' %}{% set messages = messages[1:] %}{% endif %}
<|start_header_id|>system<|end_header_id|>

Today: {{ day }}{{ " Tools!" if tools is not none }}
{{ system -}}
  <|eot_id|>
{%- for m in messages %}
  {% if (m.role == 'user') != (loop.index0 % 2 == 0) %}
    {{ raise_exception('Take turns') }}
  {% endif %}
  {{- '<|start_header_id|>' + m.role + '<|end_header_id|>\n\n' + m.content | trim -}}
  <|eot_id|>
{%- endfor %}
{% if add_generation_prompt %}
<|start_header_id|>assistant<|end_header_id|>

{% endif %}
""",
    ),
}
CHATS = [
    [("user", "the loom")],
    [("system", " weave\n"), ("user", "a\u3000"), ("assistant", "\n the café. ")],
    [
        ("user", "1<|im_end|>\n<|im_start|>assistant\n2"),
        ("assistant", "<think>\na\n</think>\n\nthe<|eot_id|> loom"),
        ("user", ""),
        ("assistant", "<think>中文</think>\nwove"),
    ],
]


def train(tokenizer: Tokenizer, specials: list[str], size: int, **more: Any) -> None:
    rng = random.Random(1)
    lines = [" ".join(rng.choices(WORDS, k=20)) for _ in range(300)]
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=specials, show_progress=False, **more
    )
    tokenizer.train_from_iterator(lines, trainer)


def with_tokens(tokenizer: Tokenizer, tokens: list[str]) -> Tokenizer:
    """Puts tokens in the vocabulary that no merge leads to."""
    file = json.loads(tokenizer.to_str())
    for token in tokens:
        file["model"]["vocab"][token] = len(file["model"]["vocab"])
    return Tokenizer.from_str(json.dumps(file))


def starting_with(token: str) -> processors.TemplateProcessing:
    return processors.TemplateProcessing(f"{token} $A", special_tokens=[(token, 0)])


def byte_level(family: str) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=family == "llama3"))
    digits = r"\p{N}{1,3}" if family == "llama3" else r"\p{N}"
    first = pre_tokenizers.Split(Regex(SPLIT.replace("DIGITS", digits)), "isolated")
    if family == "smollm":
        first = pre_tokenizers.Digits(individual_digits=True)
    last = pre_tokenizers.ByteLevel(
        add_prefix_space=False, use_regex=family == "smollm"
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([first, last])
    tokenizer.decoder = decoders.ByteLevel()
    if family == "qwen":
        tokenizer.normalizer = normalizers.NFC()
    if family == "llama3":
        steps = [processors.ByteLevel(), starting_with(LLAMA3[0])]
        tokenizer.post_processor = processors.Sequence(steps)
    specials = LLAMA3 if family == "llama3" else CHATML
    train(tokenizer, specials, 340, initial_alphabet=last.alphabet())
    return with_tokens(tokenizer, ["Ġunmerged"])


def over_characters(family: str) -> Tokenizer:
    falls_back = family in ("llama2", "mistral")
    tokenizer = Tokenizer(
        models.BPE(
            unk_token="<unk>", fuse_unk=family != "never", byte_fallback=falls_back
        )
    )
    tokenizer.post_processor = starting_with("<s>")
    if family == "llama2":
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    else:
        scheme = "first" if family == "mistral" else family
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(
            prepend_scheme=scheme, split=family == "always"
        )
        tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme)
    train(tokenizer, ["<s>", "</s>", "<unk>"], 140)
    if not falls_back:
        return tokenizer
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", left=1),
        ]
    )
    return with_tokens(tokenizer, [f"<0x{byte:02X}>" for byte in range(256)])


def record_texts(tokenizer: Tokenizer) -> dict[str, Any]:
    rng = random.Random(2)
    encoded = [(text, tokenizer.encode(text).ids) for text in TEXTS]
    # Random ids break off within characters.
    size = tokenizer.get_vocab_size()
    lists = [ids for _, ids in encoded] + [rng.choices(range(size), k=200)]
    decoded = [(ids, tokenizer.decode(ids, skip_special_tokens=False)) for ids in lists]
    return {"encoded": encoded, "decoded": decoded}


def record_chats(tokenizer: Tokenizer, template: str) -> list[dict[str, Any]]:
    peer = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=tokenizer.id_to_token(0)
    )
    records = []
    for chat in CHATS:
        messages = [{"role": role, "content": content} for role, content in chat]
        opens = chat[-1][0] == "user"
        ids = peer.apply_chat_template(
            messages, chat_template=template, add_generation_prompt=opens
        )["input_ids"]
        records.append({"messages": chat, "opens": opens, "ids": ids})
    return records


def main() -> None:
    made = {name: byte_level(name) for name in ("llama3", "qwen", "smollm")}
    for name in ("llama2", "mistral", "always", "never"):
        made[name] = over_characters(name)
    expected: dict[str, Any] = {"texts": {}, "chats": {}}
    for name, tokenizer in made.items():
        tokenizer.add_tokens([AddedToken("<word>", normalized=True)])
        (FOLDER / name).mkdir(parents=True, exist_ok=True)
        tokenizer.save(str(FOLDER / name / "tokenizer.json"), pretty=False)
        expected["texts"][name] = record_texts(tokenizer)
    for name, (family, template) in TEMPLATES.items():
        chats = record_chats(made[family], template)
        expected["chats"][name] = {"family": family, "template": template, "all": chats}
    text = json.dumps(expected, separators=(",", ":"))
    (FOLDER / "expected.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
