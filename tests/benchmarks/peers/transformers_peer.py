"""Times greedy generation in transformers and in weft, in turns on the same cores.

    python tests/benchmarks/peers/transformers_peer.py [--model NAME] [--threads N]

A time runs from when the weights are in memory to the last token, so it includes the prompt.
"""

import argparse
import os
import subprocess
import time
from pathlib import Path
from typing import Any

import common

common.restart_with_fast_malloc()

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPT = (
    "The weaver sat at her loom and began to tell a long story about how cloth is made:"
)


def time_weft(args: argparse.Namespace) -> tuple[float, str]:
    options = f"--device cpu --threads {args.threads} --tokens {args.tokens} --precision {args.precision}"
    command = [
        args.weft,
        "generate",
        "--from",
        args.model,
        "--prompt",
        PROMPT,
        *options.split(),
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout is not None
        # weft prints the prompt once it has loaded the weights, and ends with a line end.
        text = os.read(process.stdout.fileno(), 1 << 16)
        start = end = time.perf_counter()
        while piece := os.read(process.stdout.fileno(), 1 << 16):
            text, end = text + piece, time.perf_counter()
    if process.returncode != 0:
        raise SystemExit(f"This failed: {command}")
    return end - start, text.decode().removesuffix("\n")


def time_peer(model: Any, tokenizer: Any, tokens: int) -> tuple[float, str]:
    prompt = tokenizer(PROMPT, return_tensors="pt")
    start = time.perf_counter()
    with torch.inference_mode():
        ids = model.generate(**prompt, max_new_tokens=tokens, do_sample=False)[0]
    seconds = time.perf_counter() - start
    if len(ids) != prompt.input_ids.shape[1] + tokens:
        raise SystemExit("The text ends early. Ask for fewer --tokens.")
    return seconds, tokenizer.decode(ids)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", default=Path(__file__).parents[3] / "build/bin/weft")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--precision", choices=("fp32", "bf16"), default="fp32")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=4)
    args = parser.parse_args()

    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    torch.set_num_threads(args.threads)
    dtype = torch.bfloat16 if args.precision == "bf16" else torch.float32
    model = AutoModelForCausalLM.from_pretrained(args.model, dtype=dtype)
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    rounds = [
        (time_weft(args), time_peer(model, tokenizer, args.tokens))
        for _ in range(args.rounds)
    ]
    (ours, our_text), (theirs, their_text) = (min(runs) for runs in zip(*rounds))
    print(
        f"weft {args.tokens / ours:.1f} tokens/s, transformers {args.tokens / theirs:.1f}, "
        f"ratio {theirs / ours:.2f}; the texts {'agree' if our_text == their_text else 'differ'}"
    )


if __name__ == "__main__":
    main()
