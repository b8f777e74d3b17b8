"""Compares weft's token ids, decoding and chats with transformers' on the published SmolLM2.

    python tests/transformers/compare_tokens.py TEXT [--build FOLDER]

It needs transformers. weft downloads the tokenizers, and transformers reads them from the cache.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer, PreTrainedTokenizerFast

BASE = "HuggingFaceTB/SmolLM2-135M"
INSTRUCT = BASE + "-Instruct"
ODD = [
    "",
    " leading and trailing ",
    "Café cafe\u0301 東京 한국어 🧵👩‍🔬\t\ttabs\r\n",
    "It's 3.14159 or 1,000,000²!",
    "\n\nquoted <|im_end|> and <|endoftext|>",
]
# Where the digits' own step in tokenizer.json makes a difference.
SPACED_DIGITS = "two spaces  1\n\n2"


def ask_weft(build: Path, folder: Path, questions: list[dict[str, Any]]) -> list[Any]:
    lines = "".join(json.dumps(question) + "\n" for question in questions)
    command = [build / "tests/bin/print_tokens", folder]
    out = subprocess.check_output(command, input=lines.encode())
    return [json.loads(line) for line in out.splitlines()]


def chats_of(contents: list[str]) -> list[dict[str, Any]]:
    chats = []
    for i in range(len(contents) - 5):
        roles = (["system"] * (i % 2) + ["user", "assistant"] * 2)[: 1 + i % 5]
        messages = [{"role": r, "content": c} for r, c in zip(roles, contents[i:])]
        opens = roles[-1] != "assistant"
        chats.append({"messages": messages, "add_generation_prompt": opens})
    return chats


def compare(build: Path, file: Path, name: str) -> dict[str, bool]:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "tokens.bin")
        tokenize: list[str | Path] = [build / "bin/weft", "data", "tokenize", file]
        subprocess.run([*tokenize, "--tokenizer", name, "--out", out], check=True)
        whole = np.fromfile(out, np.uint16, offset=1024).tolist()
    cached = hf_hub_download(name, "tokenizer.json", local_files_only=True)
    folder = Path(cached).parent
    # AutoTokenizer may rebuild the pipeline by the class's name; this one keeps the file's.
    exact = PreTrainedTokenizerFast.from_pretrained(name, local_files_only=True)
    usual = AutoTokenizer.from_pretrained(name, local_files_only=True)

    text = file.read_bytes().decode()
    texts = ODD + text.split("\n\n")[:500]
    ids = ask_weft(build, folder, [{"text": each} for each in [*texts, SPACED_DIGITS]])
    cut = [each[:-1] for each in ids]
    results = {
        "the whole text": whole == exact(text, add_special_tokens=False).input_ids,
        "token ids": ids == exact([*texts, SPACED_DIGITS]).input_ids,
        "AutoTokenizer's ids": ids[: len(ODD)] == usual(ODD).input_ids,
        "decoding": ask_weft(build, folder, [{"ids": each} for each in cut])
        == [exact.decode(each) for each in cut],
    }
    if name == INSTRUCT:
        chats = chats_of(texts)
        results[f"{len(chats)} chats"] = ask_weft(build, folder, chats) == [
            exact.apply_chat_template(
                chat["messages"], add_generation_prompt=chat["add_generation_prompt"]
            )["input_ids"]
            for chat in chats
        ]
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument(
        "--build", type=Path, default=Path(__file__).parents[2] / "build"
    )
    arguments = parser.parse_args()
    failed = False
    for name in (BASE, INSTRUCT):
        for what, ok in compare(arguments.build, arguments.text, name).items():
            print(f"{'ok' if ok else 'FAILED':7}{name}: {what}", flush=True)
            failed |= not ok
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
