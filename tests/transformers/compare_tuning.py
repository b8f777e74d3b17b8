"""Fine-tunes the published SmolLM2 with LoRA, and has transformers and PEFT load the result.

    python tests/transformers/compare_tuning.py TEXT [--build FOLDER]

It needs torch, transformers and peft. The chats are made of the text's lines.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from compare import Comparison
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
Chat = list[dict[str, str]]


def chats_of(text: str, count: int) -> list[Chat]:
    lines = [line for line in text.splitlines() if len(line) > 20]
    roles = ["user", "assistant"] * 2
    return [
        [
            {"role": r, "content": c}
            for r, c in zip(roles[: 2 + i % 2 * 2], lines[4 * i :])
        ]
        for i in range(count)
    ]


def loss_of(model: Any, tokenizer: Any, chats: list[Chat]) -> float:
    """The mean over the assistant's tokens, the end of each of its turns included."""

    def ids_of(messages: Chat, opens: bool = False) -> list[int]:
        return tokenizer.apply_chat_template(messages, add_generation_prompt=opens)[
            "input_ids"
        ]

    losses = []
    for chat in chats:
        ids = torch.tensor(ids_of(chat))
        logits = model(ids[None]).logits[0].double()
        each = torch.nn.functional.cross_entropy(logits[:-1], ids[1:], reduction="none")
        for turn in range(1, len(chat), 2):
            # A line end follows the token that ends the turn.
            first, end = (
                len(ids_of(chat[:turn], True)),
                len(ids_of(chat[: turn + 1])) - 1,
            )
            losses.append(each[first - 1 : end - 1])
    return torch.cat(losses).mean().item()


def check(c: Comparison) -> None:
    chats = chats_of(c.text, 132)
    splits = {"train": chats[:120], "test": chats[120:]}
    (data := c.scratch / "chats").mkdir()
    for name, some in splits.items():
        lines = [json.dumps({"messages": chat}) + "\n" for chat in some]
        (data / f"{name}.jsonl").write_text("".join(lines))
    run, merged, adapter = (c.scratch / name for name in ("run", "merged", "adapter"))
    c.weft(
        "train", "--init", MODEL, "--data", data, "--lora", 16, "--pack", "--out", run
    )
    reply = c.weft(
        "generate", "--from", run, "--chat", "--prompt", "Hello", "--tokens", 24
    )
    c.weft("export", "--from", run, "--to", merged, "--shard-size", "200MB")
    c.weft("export", "--from", run, "--to", adapter, "--adapter")

    ours = json.loads((run / "summary.json").read_text())["test_loss"]
    tokenizer = AutoTokenizer.from_pretrained(merged)
    loaders: dict[str, tuple[Any, object]] = {
        "transformers on the merged export": (AutoModelForCausalLM, merged),
        "PEFT on the adapter": (AutoPeftModelForCausalLM, adapter),
    }
    for what, (loader, folder) in loaders.items():
        model = loader.from_pretrained(folder, dtype=torch.float32).eval()
        theirs = loss_of(model, tokenizer, splits["test"])
        c.report(what, abs(ours - theirs) < 1e-4, f"{ours:.6f} against {theirs:.6f}")

    hello = [{"role": "user", "content": "Hello"}]
    prompt = tokenizer.apply_chat_template(
        hello, add_generation_prompt=True, return_tensors="pt"
    )
    ids = model.generate(**prompt, max_new_tokens=24, do_sample=False)[
        0, prompt["input_ids"].shape[1] :
    ]
    expected = tokenizer.decode(ids, skip_special_tokens=True)
    c.report("the reply", reply == f"Hello\n{expected}\n", repr(reply))
    with model.disable_adapter():
        before = loss_of(model, tokenizer, splits["test"])
    c.report("it has learned", ours < before - 0.01, f"the loss was {before:.6f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument(
        "--build", type=Path, default=Path(__file__).parents[2] / "build"
    )
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as scratch:
        comparison = Comparison(
            args.build, Path(scratch), args.text.read_text(encoding="utf-8")
        )
        check(comparison)
    sys.exit(comparison.failed)


if __name__ == "__main__":
    main()
