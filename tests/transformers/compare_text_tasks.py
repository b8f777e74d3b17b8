"""Compares weft with transformers on the published T5s, on BERT as a classifier, and on a tiny Mixtral.

    python tests/transformers/compare_text_tasks.py TEXT [--build FOLDER]

It needs torch and transformers, downloads the models, and takes a text of several paragraphs.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from compare import AWKWARD, SPLIT, Comparison
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

PROMPTS = [
    "translate English to German: The weaver sat at her loom and sang an old song.",
    "translate English to French: How many threads are there in a yard of fine linen?\n",
    (
        "summarize: A loom holds the warp under tension, so that the weft can be passed "
        "through it. The first looms were worked by hand. Power looms came in 1785, and "
        "changed the trade within two generations."
    ),
    "Answer the question. What colour is the sky on a clear day, and why?",
]
NEW_TOKENS = 40
PADDED = {"padding": True, "truncation": True, "max_length": 48, "return_tensors": "pt"}


class TextTasks(Comparison):
    def write_records(self, records: list[dict[str, str]]) -> Path:
        """Both splits have the same records."""
        folder = self.scratch / "data"
        folder.mkdir()
        for split in ("train", "test"):
            lines = [json.dumps(record) + "\n" for record in records]
            (folder / f"{split}.jsonl").write_text("".join(lines))
        return folder

    def expect_loss(self, what: str, source: Path, data: Path, theirs: float) -> None:
        options = ["--from", source, "--data", data, "--set", "context=48"]
        ours = json.loads(self.weft("eval", "--json", *options))["loss"]
        self.report(what, abs(ours - theirs) < 1e-4, f"{ours:.6f} against {theirs:.6f}")

    def tune_and_export(self, folder: Path, data: Path, *more: str) -> Path:
        run, exported = self.scratch / "run", self.scratch / "exported"
        options = ["--set", "context=48", "--batch", "4", "--steps", "2", *more]
        self.weft("train", "--init", folder, "--data", data, "--out", run, *options)
        self.weft("export", "--from", run, "--to", exported)
        return exported

    def check_t5(self, folder: Path, paragraphs: list[str]) -> None:
        self.token_ids(folder)
        tokenizer = AutoTokenizer.from_pretrained(folder)
        loader: Any = transformers.T5ForConditionalGeneration
        model = loader.from_pretrained(folder)
        for prompt in PROMPTS:
            for beams, split in ((1, []), (4, []), (4, SPLIT)):
                inputs = tokenizer(prompt, return_tensors="pt")
                ids = model.generate(
                    **inputs, num_beams=beams, max_new_tokens=NEW_TOKENS
                )
                theirs = tokenizer.decode(ids[0], skip_special_tokens=True)
                options = ["--beams", beams, "--tokens", NEW_TOKENS, *split]
                ours = self.weft(
                    "generate", "--from", folder, "--prompt", prompt, *options
                )
                what = f"{beams} beams on {4 if split else 1} ranks"
                self.report(what, ours == f"{theirs}\n", repr(ours))

        sources, targets = paragraphs[:-1], paragraphs[1:]
        data = self.write_records(
            [{"source": s, "target": t} for s, t in zip(sources, targets, strict=True)]
        )
        wanted = tokenizer(targets, **PADDED)
        labels = wanted.input_ids.masked_fill(wanted.attention_mask == 0, -100)
        inputs = tokenizer(sources, **PADDED)
        self.expect_loss("loss", folder, data, model(**inputs, labels=labels).loss)
        exported = self.tune_and_export(folder, data, *SPLIT)
        theirs = loader.from_pretrained(exported)(**inputs, labels=labels).loss
        self.expect_loss("tuned and exported", self.scratch / "run", data, theirs)

    def check_bert(self, folder: Path, paragraphs: list[str]) -> None:
        names = ["asks" if "?" in text else "says" for text in paragraphs]
        data = self.write_records(
            [{"text": t, "label": n} for t, n in zip(paragraphs, names, strict=True)]
        )
        exported = self.tune_and_export(folder, data, "--task", "classify")
        classify: Any = transformers.pipeline("text-classification", str(exported))
        labels = torch.tensor([classify.model.config.label2id[n] for n in names])
        inputs = classify.tokenizer(paragraphs, **PADDED)
        theirs = classify.model(**inputs, labels=labels).loss
        self.expect_loss("tuned and exported", self.scratch / "run", data, theirs)
        top = classify(PROMPTS[0])[0]
        ours = json.loads(
            self.weft("predict", "--json", "--from", exported, "--text", PROMPTS[0])
        )
        same = ours["class"] == top["label"]
        close = abs(ours["probability"] - top["score"]) < 1e-4
        self.report("predict --text", same and close, f"{ours} against {top}")

    def check_mixtral(self, folder: Path, _: list[str]) -> None:
        exported = self.tune_and_export(folder, self.file)
        model = transformers.MixtralForCausalLM.from_pretrained(exported)
        ids = torch.tensor(list(self.text.encode()))
        rows = ids[len(ids) * 9 // 10 :].unfold(0, 49, 48)
        theirs = model(rows, labels=rows).loss
        self.expect_loss("tuned and exported", self.scratch / "run", self.file, theirs)


def main() -> int:
    root = Path(__file__).parents[2]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--build", type=Path, default=root / "build")
    args = parser.parse_args()
    text = AWKWARD + args.text.read_text(encoding="utf-8")[:12_000] + AWKWARD
    torch.set_grad_enabled(False)
    failed = False
    for name, check in (
        ("google-t5/t5-small", TextTasks.check_t5),
        ("google/flan-t5-small", TextTasks.check_t5),
        ("google-bert/bert-base-uncased", TextTasks.check_bert),
        ("tests/reference/family-mixtral/init", TextTasks.check_mixtral),
    ):
        print(name, flush=True)
        folder = root / name
        if not folder.exists():
            files = ["*.json", "model.safetensors"]
            folder = Path(snapshot_download(name, allow_patterns=files))
        with tempfile.TemporaryDirectory() as scratch:
            comparison = TextTasks(args.build, Path(scratch), text)
            check(comparison, folder, text.split("\n\n")[:13])
            failed |= comparison.failed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
