"""Writes a one-layer GPT-2 with a tokenizer, and transformers' losses for its variants.

python tests/reference/make_folders.py

The tests make each variant from these files, in the forms in which people save models.
"""

import json
from pathlib import Path

import tokenizers
import torch
import transformers
from safetensors.torch import save_file

HERE = Path(__file__).parent
FOLDER = HERE / "folders"
CONTEXT = 32
MERGES = [("t", "h"), ("th", "e"), ("e", "r")]


def make_tokenizer(
    merges: list[tuple[str, str]], specials: list[str]
) -> tokenizers.Tokenizer:
    level = tokenizers.pre_tokenizers.ByteLevel
    tokens = sorted(level.alphabet()) + [a + b for a, b in merges] + specials
    ids = {token: i for i, token in enumerate(tokens)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ids, merges))
    tokenizer.pre_tokenizer = level(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(specials)
    return tokenizer


def loss_of(
    weights: dict[str, torch.Tensor], ids: list[int], **changes: object
) -> float:
    """On the last tenth of the tokens, as `weft eval` tests a text."""
    config = transformers.GPT2Config.from_pretrained(FOLDER, **changes)
    model = transformers.GPT2LMHeadModel(config).double().eval()
    model.load_state_dict(
        {"lm_head.weight": weights["transformer.wte.weight"], **weights}
    )
    rows = torch.tensor(ids[len(ids) * 9 // 10 :]).unfold(0, CONTEXT + 1, CONTEXT)
    logits = model(rows[:, :-1]).logits
    return round(torch.nn.functional.cross_entropy(logits.mT, rows[:, 1:]).item(), 6)


def main() -> None:
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        n_layer=1, n_embd=8, n_head=2, n_positions=CONTEXT, vocab_size=260
    )
    config.bos_token_id = config.eos_token_id = 259
    config.save_pretrained(FOLDER)
    shapes = transformers.GPT2LMHeadModel(config).state_dict()
    weights = {
        name: 0.5 * torch.randn_like(value)
        + ("ln_" in name and name.endswith("weight"))
        for name, value in shapes.items()
    }
    save_file(weights, FOLDER / "weights.safetensors")
    tied = {name: value for name, value in weights.items() if name != "lm_head.weight"}
    narrow = {**tied, "transformer.wte.weight": tied["transformer.wte.weight"][:256]}

    text = (HERE / "gpt/text.txt").read_text()
    tokenizer = make_tokenizer(MERGES, ["<|endoftext|>"])
    tokenizer.save(str(FOLDER / "tokenizer.json"), pretty=False)
    ids = tokenizer.encode(text).ids
    case = {
        "made_by": f"transformers {transformers.__version__}, in float64",
        "tokens": len(ids),
        "plain": loss_of(tied, ids),
        "untied": loss_of(weights, ids, tie_word_embeddings=False),
        "vocab256": loss_of(
            narrow, make_tokenizer([], []).encode(text).ids, vocab_size=256
        ),
        "activations": {
            name: loss_of(tied, ids, activation_function=name)
            for name in ("gelu_pytorch_tanh", "gelu_fast", "gelu", "relu", "swish")
        },
    }
    (FOLDER / "case.json").write_text(json.dumps(case, indent=1) + "\n")


if __name__ == "__main__":
    main()
