"""Writes the cases for optimizers, losses and .npy files. They start from make.py's tiny GPT.

python tests/reference/make_training.py
"""

from collections.abc import Callable
from unittest import mock

import numpy as np
import torch
import transformers
from make import HERE, Examples, follow, write_case
from torch import nn

CONTEXT, BATCH, STEPS = 16, 6, 10
COMMON = f"--model gpt2 --batch {BATCH} --steps {STEPS} --no-shuffle --warmup 0 --weight-decay 0.1"
FILES = {"data": "./../gpt/text.txt", "init": "../gpt/init"}


def load_gpt() -> nn.Module:
    model: nn.Module = transformers.GPT2LMHeadModel.from_pretrained(HERE / "gpt/init")
    return model.double()


def load_text() -> tuple[Examples, Examples]:
    tokens = torch.tensor(list((HERE / "gpt/text.txt").read_bytes()))
    split = len(tokens) * 9 // 10
    train = tokens[:split].unfold(0, CONTEXT + 1, CONTEXT)[: BATCH * STEPS]
    test = tokens[split:].unfold(0, CONTEXT + 1, CONTEXT)
    return (train[:, :-1], train[:, 1:].clone()), (test[:, :-1], test[:, 1:].clone())


def groups_of(parameters: list[nn.Parameter]) -> list[dict[str, object]]:
    return [
        {"params": [p for p in parameters if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in parameters if p.dim() == 1], "weight_decay": 0},
    ]


def train_case(
    name: str,
    model: nn.Module,
    optimizers: list[torch.optim.Optimizer],
    factor: Callable[[int], float],
    fields: dict[str, str],
    data: tuple[Examples, Examples],
    smoothing: float = 0,
) -> None:
    """`factor` is on the learning rate, by the number of steps taken."""
    schedules = [torch.optim.lr_scheduler.LambdaLR(o, factor) for o in optimizers]

    def update() -> None:
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        for optimizer, schedule in zip(optimizers, schedules, strict=True):
            optimizer.step()
            schedule.step()
        model.zero_grad()

    (inputs, targets), test = data
    batches = list(zip(inputs.split(BATCH), targets.split(BATCH), strict=True))
    results = follow(lambda x: model(x).logits, update, batches, test, smoothing)
    (HERE / name).mkdir(exist_ok=True)
    write_case(HERE / name, fields | results)


def make_muon() -> None:
    model = load_gpt()
    matrices = {
        n: p for n, p in model.named_parameters() if ".h." in n and p.dim() == 2
    }
    others = [p for n, p in model.named_parameters() if n not in matrices]
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.Muon(list(matrices.values()), lr=0.01, weight_decay=0.1),
        torch.optim.AdamW(groups_of(others), lr=0.01),
    ]
    arguments = f"{COMMON} --optimizer muon --lr 0.01 --schedule linear --min-lr 0.002"
    # PyTorch orthogonalizes in bf16 whatever the weights' type. Here that stays in float64.
    with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
        train_case(
            "gpt-muon",
            model,
            optimizers,
            lambda step: 1 - 0.8 * step / STEPS,
            FILES | {"arguments": arguments},
            load_text(),
        )


def make_frozen() -> None:
    model = load_gpt()
    for scope in ("transformer.wpe", "transformer.h.0"):
        model.get_submodule(scope).requires_grad_(False)
    fast = list(model.get_submodule("transformer.h.1.mlp").parameters())
    rest = [
        p
        for p in model.parameters()
        if p.requires_grad and all(p is not q for q in fast)
    ]
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW(groups_of(some), lr=rate, betas=(0.8, 0.95), eps=1e-4)
        for some, rate in ((fast, 0.009), (rest, 0.003))
    ]
    arguments = (
        f"{COMMON} --lr 0.003 --min-lr 0.0003 --beta1 0.8 --beta2 0.95 --epsilon 0.0001 "
        "--label-smoothing 0.2 --freeze transformer.wpe --freeze transformer/h/0 "
        "--lr-scale transformer/h/1/mlp=3"
    )
    train_case(
        "gpt-frozen",
        model,
        optimizers,
        lambda step: 0.1 + 0.9 * (1 + float(np.cos(np.pi * step / STEPS))) / 2,
        FILES | {"arguments": arguments},
        load_text(),
        smoothing=0.2,
    )


def make_completions() -> None:
    """Each row has its own number of labels to ignore."""
    data = load_text()
    folder = HERE / "gpt-completions"
    folder.mkdir(exist_ok=True)
    for split, (tokens, labels) in zip(("train", "test"), data, strict=True):
        for row in range(len(labels)):
            labels[row, : row * 5 % (CONTEXT + 1)] = -100
        np.save(folder / f"tokens_{split}.npy", tokens.numpy().astype(np.uint8))
        np.save(folder / f"labels_{split}.npy", labels.numpy().astype(np.int16))
    model = load_gpt()
    optimizer = torch.optim.AdamW(groups_of(list(model.parameters())), lr=0.003)
    arguments = (
        f"{COMMON} --task complete --lr 0.003 --schedule constant --label-smoothing 0.1"
    )
    train_case(
        folder.name,
        model,
        [optimizer],
        lambda _: 1,
        {"arguments": arguments},
        data,
        0.1,
    )


def make_npy() -> None:
    folder = HERE / "npy"
    folder.mkdir(exist_ok=True)
    counts = np.arange(12).reshape(2, 3, 2)
    np.save(folder / "bool.npy", counts % 2 == 1)
    for name in ("uint8", "uint64"):
        np.save(folder / f"{name}.npy", (200 + counts).astype(name))
    for name in ("int8", "int64", "float16", "float32", "float64"):
        np.save(folder / f"{name}.npy", (-counts).astype(name))
    np.save(folder / "big-int16.npy", (-counts).astype(">i2"))
    np.save(folder / "big-float32.npy", (-counts).astype(">f4"))
    np.save(folder / "fortran.npy", np.asfortranarray(-counts, dtype=np.float32))
    with (folder / "version2.npy").open("wb") as file:
        np.lib.format.write_array(file, (-counts).astype(np.int32), version=(2, 0))


if __name__ == "__main__":
    make_muon()
    make_frozen()
    make_completions()
    make_npy()
