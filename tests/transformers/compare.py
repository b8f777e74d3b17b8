"""Compares weft with transformers on the published GPT-2, BERT and SmolLM2, which it downloads.

    python tests/transformers/compare.py TEXT [--build FOLDER] [--models FOLDER] [--only WORD]

It needs torch and transformers, and a text of at least 12,000 characters.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoTokenizer

MODELS = [
    "openai-community/gpt2",
    "google-bert/bert-base-uncased",
    "HuggingFaceTB/SmolLM2-135M",
]
CONTEXT = 64
AWKWARD = "Café naïve Ångström 東京タワー 한국어 🧵👩‍🔬   two  spaces\t\ttabs\n\n  it's 3.14!\n"
SPLIT = ["--mesh", "all:4", "--layout", "heads:all,ff:all,vocab:all"]
PROMPT = "The weaver sat at her loom and"


class Comparison:
    def __init__(self, build: Path, scratch: Path, text: str) -> None:
        self.build, self.scratch, self.text = build, scratch, text
        self.file = scratch / "text.txt"
        self.file.write_text(text, encoding="utf-8")
        self.failed = False

    def run(self, program: str, *arguments: object) -> str:
        command = [str(self.build / program), *map(str, arguments)]
        return subprocess.run(
            command, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def weft(self, *arguments: object) -> str:
        return self.run("bin/weft", *arguments)

    def report(self, what: str, ok: bool, detail: str) -> None:
        print(f"{'ok' if ok else 'FAILED':7}{what}: {detail}", flush=True)
        self.failed |= not ok

    def token_ids(self, folder: Path) -> list[int]:
        ids = AutoTokenizer.from_pretrained(folder)(
            self.text, add_special_tokens=False
        ).input_ids
        out = self.scratch / "tokens.bin"
        self.weft("data", "tokenize", self.file, "--tokenizer", folder, "--out", out)
        ours = np.fromfile(out, np.uint16, offset=1024).tolist()
        self.report("token ids", ours == ids, f"{len(ids)} tokens")
        return ids

    def loss(
        self, what: str, source: Path, expected: float, options: list[str]
    ) -> None:
        sizes = ["--set", f"context={CONTEXT}", "--batch", "2"]
        printed = self.weft(
            "eval", "--json", "--from", source, "--data", self.file, *sizes, *options
        )
        loss = json.loads(printed)["loss"]
        self.report(
            what, abs(loss - expected) < 1e-4, f"{loss:.6f} against {expected:.6f}"
        )

    def check(self, folder: Path, masked: bool) -> None:
        ids = self.token_ids(folder)
        loader: Any = AutoModelForMaskedLM if masked else AutoModelForCausalLM
        model = loader.from_pretrained(folder, dtype=torch.float32).eval()
        if masked:
            vocab = model.config.vocab_size
            lines = self.run(
                "tests/bin/print_masked", self.file, folder, vocab, CONTEXT
            )
            examples = torch.tensor([json.loads(line) for line in lines.splitlines()])
            inputs, labels, weights = examples.long().unbind(1)
            labels = labels.masked_fill(weights == 0, -100)
        else:
            windows = torch.tensor(ids[len(ids) * 9 // 10 :]).unfold(
                0, CONTEXT + 1, CONTEXT
            )
            inputs, labels = windows[:, :-1], windows[:, 1:]

        def loss_of(peer: Any) -> float:
            logits = peer(inputs).logits.double().flatten(0, 1)
            return torch.nn.functional.cross_entropy(logits, labels.flatten()).item()

        expected = loss_of(model)
        self.loss("loss on 1 rank", folder, expected, [])
        self.loss("loss on 4 ranks", folder, expected, SPLIT)
        if not masked:
            tokenizer = AutoTokenizer.from_pretrained(folder)
            prompt = tokenizer(PROMPT, return_tensors="pt")
            theirs = tokenizer.decode(model.generate(**prompt, max_new_tokens=24)[0])
            command = ["generate", "--from", folder, "--prompt", PROMPT, "--tokens", 24]
            for ranks, split in (("1 rank", []), ("4 ranks", SPLIT)):
                ours = self.weft(*command, *split)
                self.report(
                    f"greedy text on {ranks}", ours == theirs + "\n", repr(ours)
                )

        run, exported = self.scratch / "run", self.scratch / "exported"
        options = f"--set context={CONTEXT} --batch 4 --steps 2 --mesh all:4 --layout batch:all,embed:all"
        self.weft(
            "train",
            "--init",
            folder,
            "--data",
            self.file,
            "--out",
            run,
            *options.split(),
        )
        self.weft("export", "--from", run, "--to", exported)
        self.loss(
            "fine-tuned and exported",
            run,
            loss_of(loader.from_pretrained(exported).eval()),
            [],
        )
        summary = json.loads((run / "summary.json").read_text())
        share = (summary["parameter_bytes"] + summary["optimizer_bytes"]) / (
            12 * summary["parameters"]
        )
        detail = f"{share:.1%} of the state; peak memory {summary['peak_rss_bytes'] / 1e6:.0f} MB"
        self.report("a rank of 4 under FSDP", share <= 0.3, detail)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument(
        "--build", type=Path, default=Path(__file__).parents[2] / "build"
    )
    parser.add_argument("--models", type=Path, help="has gpt2/ and the others already")
    parser.add_argument("--only", default="", help="the models whose names have this")
    args = parser.parse_args()
    text = AWKWARD + args.text.read_text(encoding="utf-8")[:12_000] + AWKWARD
    torch.set_grad_enabled(False)
    failed = False
    for name in (name for name in MODELS if args.only in name):
        print(name, flush=True)
        if args.models:
            folder = args.models / name.split("/")[1]
        else:
            folder = Path(
                snapshot_download(name, allow_patterns=["*.json", "model.safetensors"])
            )
        with tempfile.TemporaryDirectory() as scratch:
            comparison = Comparison(args.build, Path(scratch), text)
            comparison.check(folder, masked="bert" in name)
            failed |= comparison.failed
    sys.exit(failed)


if __name__ == "__main__":
    main()
