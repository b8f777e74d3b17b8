"""Writes a tiny case for each relative of Llama, and one for LoRA.

python tests/reference/make_llama.py WEFT

It needs peft, and the weft command for the adapters' first values.
"""

import subprocess
import sys
import tempfile
from typing import Any

import peft
import torch
import transformers
from make import HERE
from make_training import BATCH, CONTEXT, STEPS, groups_of, load_text, train_case

PROMPT, NEW_TOKENS = "The warp and", 20
SIZES = {
    "vocab_size": 256,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "bos_token_id": None,
    "eos_token_id": None,
}
# With these, one pair of the four is left alone, one blended and two slowed.
SCALED = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 4.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
VARIANTS: dict[str, dict[str, Any]] = {
    "llama": {
        "head_dim": 8,
        "rope_parameters": SCALED,
        "attention_bias": True,
        "mlp_bias": True,
    },
    "mistral": {"sliding_window": 5, "num_key_value_heads": 1},
    "qwen2": {
        "use_sliding_window": True,
        "sliding_window": 7,
        "max_window_layers": 1,
        "tie_word_embeddings": True,
    },
    "qwen3": {"head_dim": 6, "num_attention_heads": 6, "tie_word_embeddings": True},
}
ARGUMENTS = (
    f"--batch {BATCH} --steps {STEPS} --no-shuffle --lr 0.003 --schedule constant "
    f"--set context={CONTEXT}"
)


def load(family: str) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(
        HERE / f"family-{family}/init", dtype=torch.float64
    )


def train(name: str, model: Any, fields: dict[str, Any]) -> None:
    trained = [p for p in model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(groups_of(trained), lr=0.003)
    fields = {"data": "./../gpt/text.txt", "arguments": ARGUMENTS} | fields
    train_case(name, model, [optimizer], lambda _: 1, fields, load_text())


def make_family(family: str) -> None:
    torch.manual_seed(1)
    config = transformers.AutoConfig.for_model(family, **SIZES | VARIANTS[family])
    model = transformers.AutoModelForCausalLM.from_config(config)
    with (
        torch.no_grad()
    ):  # Large enough for every part to matter, biases and gains too.
        for parameter in model.parameters():
            parameter += 0.25 * torch.randn_like(parameter)
    model.bfloat16().save_pretrained(HERE / f"family-{family}/init")

    model = load(family)
    prompt = torch.tensor([list(PROMPT.encode())])
    text = model.generate(prompt, max_new_tokens=NEW_TOKENS, do_sample=False)[0]
    greedy = {"prompt": PROMPT, "greedy": text.tolist()}
    train(f"family-{family}", model, {"init": "init"} | greedy)


def make_lora(weft: str) -> None:
    arguments = f"{ARGUMENTS} --lora 3 --lora-alpha 12"
    with tempfile.TemporaryDirectory() as folder:
        start = [
            weft,
            "train",
            *arguments.split(),
            "--steps",
            "0",
            "--out",
            f"{folder}/run",
        ]
        files = [
            "--init",
            f"{HERE}/family-llama/init",
            "--data",
            f"{HERE}/gpt/text.txt",
        ]
        subprocess.run(start + files, check=True)
        export = [weft, "export", "--adapter", "--from", f"{folder}/run"]
        subprocess.run([*export, "--to", f"{folder}/adapter"], check=True)
        model = peft.PeftModel.from_pretrained(
            load("llama"), f"{folder}/adapter", is_trainable=True
        )
    fields = {"init": "../family-llama/init", "arguments": arguments}
    train("family-lora", model.double(), fields)


if __name__ == "__main__":
    for name in VARIANTS:
        make_family(name)
    make_lora(sys.argv[1])
