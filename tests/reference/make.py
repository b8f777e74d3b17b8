"""Writes the tiny reference cases beside this file: made-up data, first weights, and the losses
that PyTorch reaches from them in float64.

    pip install torch transformers
    python tests/reference/make.py
"""

import json
import random
import struct
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

HERE = Path(__file__).parent
Examples = tuple[Tensor, Tensor]  # Inputs and their targets.


def follow(
    logits_of: Callable[[Tensor], Tensor],
    update: Callable[[], None],
    batches: list[Examples],
    test: Examples,
    smoothing: float = 0,
) -> dict[str, object]:
    """Trains on the batches, then tests. `update` applies and clears the gradients."""

    def loss_of(logits: Tensor, targets: Tensor, smoothing: float = 0) -> Tensor:
        return functional.cross_entropy(
            logits.flatten(0, -2), targets.flatten(), label_smoothing=smoothing
        )

    losses = []
    for inputs, targets in batches:
        loss = loss_of(logits_of(inputs), targets, smoothing)
        loss.backward()
        update()
        losses.append(loss.item())
    inputs, targets = test
    logits = logits_of(inputs)
    right = (logits.argmax(-1) == targets)[targets >= 0]
    return {
        "losses": losses,
        "examples": sum(len(targets) for _, targets in batches),
        "test_examples": len(targets),
        "test_loss": loss_of(logits, targets).item(),
        "test_accuracy": right.double().mean().item(),
    }


def write_case(folder: Path, fields: dict[str, object]) -> None:
    made_with = f"PyTorch {torch.__version__}, transformers {transformers.__version__}"
    case = {"made_with": f"{made_with}, float64", "tolerance": 2e-5, **fields}
    (folder / "case.json").write_text(json.dumps(case, indent=1) + "\n")


def write_idx(path: Path, values: Tensor) -> None:
    header = struct.pack(f">HBB{values.dim()}I", 0, 8, values.dim(), *values.shape)
    path.write_bytes(header + bytes(values.flatten().tolist()))


def make_images(stem: Path, count: int) -> Examples:
    """Noise of 20 by 20, with a bright row whose place is the label."""
    labels = torch.arange(count) * 7 % 10
    pixels = torch.randint(0, 128, (count, 20, 20))
    pixels[torch.arange(count), 2 * labels] += 127
    write_idx(stem.with_name(f"{stem.name}-images-idx3-ubyte"), pixels)
    write_idx(stem.with_name(f"{stem.name}-labels-idx1-ubyte"), labels)
    return pixels[:, None].double() / 255, labels


class LeNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 4, 5), nn.Conv2d(4, 6, 5)
        self.fc1, self.fc2 = nn.Linear(6 * 2 * 2, 16), nn.Linear(16, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(self.conv1(x), 2)
        x = functional.max_pool2d(self.conv2(x), 2)
        return self.fc2(functional.relu(self.fc1(x.flatten(1))))


def make_lenet(folder: Path) -> None:
    (folder / "images").mkdir(parents=True, exist_ok=True)
    images, labels = make_images(folder / "images/train", 32)
    test = make_images(folder / "images/t10k", 10)
    model = LeNet()
    for layer in model.children():
        nn.init.kaiming_normal_(layer.get_parameter("weight"))
    save_file(model.state_dict(), folder / "model.safetensors")
    optimizer = torch.optim.SGD(model.double().parameters(), lr=0.01, momentum=0.9)

    def update() -> None:
        optimizer.step()
        optimizer.zero_grad()

    three_epochs = 3 * list(zip(images.split(16), labels.split(16), strict=True))
    arguments = (
        "--model lenet --set filters1=4 --set filters2=6 --set hidden=16 --batch 16 --steps 6 "
        "--optimizer sgd --lr 0.01 --momentum 0.9 --schedule constant --no-shuffle"
    )
    files = {"data": "./images", "init": "model.safetensors", "arguments": arguments}
    write_case(folder, files | follow(model, update, three_epochs, test))


def make_gpt(folder: Path) -> None:
    context, batch, steps = 16, 6, 10
    (folder / "init").mkdir(parents=True, exist_ok=True)
    words = ["warp", "weft", "loom", "yarn", "twill", "shuttle", "heddle", "reed"]
    text = " ".join(random.choice(words) for _ in range(260)) + "\n"
    (folder / "text.txt").write_text(text)
    tokens = torch.tensor(list(text.encode()))
    split = len(tokens) * 9 // 10
    train = tokens[:split].unfold(0, context + 1, context)
    test = tokens[split:].unfold(0, context + 1, context)

    config = transformers.GPT2Config(
        vocab_size=256,
        n_positions=context,
        n_embd=24,
        n_head=3,
        n_inner=40,
        n_layer=2,
        attn_pdrop=0,
        embd_pdrop=0,
        resid_pdrop=0,
        initializer_range=0.1,
        bos_token_id=0,
        eos_token_id=0,
    )
    model = transformers.GPT2LMHeadModel(config)
    with tempfile.TemporaryDirectory() as saved:
        model.save_pretrained(saved)
        for name in ("config.json", "model.safetensors"):
            (folder / "init" / name).write_bytes((Path(saved) / name).read_bytes())

    parameters = list(model.double().parameters())
    groups = [
        {"params": [p for p in parameters if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in parameters if p.dim() == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=0.003)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    def update() -> None:
        nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()

    batches = [(rows[:, :-1], rows[:, 1:]) for rows in train.split(batch)[:steps]]
    results = follow(
        lambda inputs: model(inputs).logits,
        update,
        batches,
        (test[:, :-1], test[:, 1:]),
    )
    arguments = (
        f"--model gpt2 --batch {batch} --steps {steps} --optimizer adamw --lr 0.003 "
        "--weight-decay 0.1 --clip-norm 1.0 --schedule cosine --warmup 0 --no-shuffle"
    )
    files = {"data": "./text.txt", "init": "init", "arguments": arguments}
    write_case(folder, files | results)


if __name__ == "__main__":
    random.seed(1)
    torch.manual_seed(1)
    make_lenet(HERE / "lenet")
    make_gpt(HERE / "gpt")
