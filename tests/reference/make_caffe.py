"""Writes what caffe/net.prototxt reaches under each of Caffe's solvers.

python tests/reference/make_caffe.py

Caffe itself is not run. The net and the updates are its documented formulas, in float64.
"""

import json
import struct
from collections.abc import Callable

import torch
from make import HERE, follow
from make_vision import read_images, three_epochs
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional

SHAPES = {
    "conv1.weight": (4, 1, 5, 5),
    "conv1.bias": (4,),
    "conv2.weight": (6, 2, 3, 2),
    "ip.weight": (10, 6 * 4 * 4),
    "ip.bias": (10,),
}
FACTORS = {"conv1.bias": (2.0, 0.0), "conv2.weight": (0.5, 3.0)}  # Of rate and decay.
# The solver's text, and its rate after so many steps.
SOLVERS: dict[str, tuple[str, Callable[[int], float]]] = {
    "SGD": (
        'base_lr: 0.1 lr_policy: "inv" gamma: 0.5 power: 0.75',
        lambda t: 0.1 * (1 + t / 2) ** -0.75,
    ),
    "Nesterov": (
        'base_lr: 0.1 lr_policy: "multistep" gamma: 0.5 stepvalue: 1 stepvalue: 4',
        lambda t: 0.1 / 2 ** ((t >= 1) + (t >= 4)),
    ),
    "AdaGrad": (
        'base_lr: 0.02 lr_policy: "step" gamma: 0.5 stepsize: 2',
        lambda t: 0.02 / 2 ** (t // 2),
    ),
    "RMSProp": (
        'base_lr: 0.002 lr_policy: "exp" gamma: 0.9 rms_decay: 0.98',
        lambda t: 0.002 * 0.9**t,
    ),
    "AdaDelta": ('base_lr: 1 lr_policy: "fixed"', lambda _: 1),
    "Adam": (
        'base_lr: 0.01 lr_policy: "poly" power: 1 momentum2: 0.99',
        lambda t: 0.01 * (1 - t / 6),
    ),
}
DELTA, DECAY, MOMENTUM = 1e-4, 0.05, 0.9


def change_by(kind: str, h: Tensor, g: Tensor, rate: float, step: int) -> Tensor:
    """h holds two histories, which it updates."""
    if kind in ("SGD", "Nesterov"):
        before = h[0].clone()
        h[0] = MOMENTUM * h[0] + rate * g
        return h[0] if kind == "SGD" else (1 + MOMENTUM) * h[0] - MOMENTUM * before
    if kind in ("AdaGrad", "RMSProp"):
        h[0] = h[0] + g**2 if kind == "AdaGrad" else h[0].lerp(g**2, 0.02)
        return rate * g / (h[0].sqrt() + DELTA)
    if kind == "AdaDelta":
        h[0].lerp_(g**2, 1 - MOMENTUM)
        change = g * ((h[1] + DELTA) / (h[0] + DELTA)).sqrt()
        h[1].lerp_(change**2, 1 - MOMENTUM)
        return rate * change
    h[0].lerp_(g, 1 - MOMENTUM)
    h[1].lerp_(g**2, 0.01)
    correction = (1 - 0.99**step) ** 0.5 / (1 - MOMENTUM**step)
    return rate * correction * h[0] / (h[1].sqrt() + DELTA)


def train(kind: str, first: dict[str, Tensor], mean: Tensor) -> dict[str, object]:
    w = {name: value.double().requires_grad_() for name, value in first.items()}
    histories = {
        name: torch.zeros(2, *shape).double() for name, shape in SHAPES.items()
    }
    statistics: list[Tensor] = []
    test = read_images("t10k")
    results: dict[str, object] = {}

    def logits_of(images: Tensor) -> Tensor:
        training = images is not test[0]
        x = (images - (mean if training else 60)) / 64
        x = functional.conv2d(x, w["conv1.weight"], w["conv1.bias"], padding=2)
        x = functional.leaky_relu(functional.max_pool2d(x, 3, 2, ceil_mode=True), 0.1)
        x = x * (1 + 0.5 * functional.avg_pool2d(x**2, 3, 1, 1)) ** -0.75
        x = functional.conv2d(x, w["conv2.weight"], groups=2)
        if training:
            statistics.append(
                torch.stack([x.mean((0, 2, 3)), x.var((0, 2, 3))]).detach()
            )
            x = functional.batch_norm(x, None, None, training=True)
        else:
            weights = 0.9 ** torch.arange(len(statistics)).flip(0).double()
            average = torch.stack(statistics, -1) @ weights / weights.sum()
            x = functional.batch_norm(x, average[0], average[1])
        x = functional.local_response_norm(x.sigmoid(), 3, alpha=1, beta=0.75, k=2)
        x = functional.avg_pool2d(x, 3, 2, ceil_mode=True)
        logits = functional.linear(x.flatten(1), w["ip.weight"], w["ip.bias"])
        if not training:
            among = (logits.topk(3).indices == test[1][:, None]).any(1)
            results["test_top_3_accuracy"] = among.double().mean().item()
        return logits

    @torch.no_grad()
    def update() -> None:
        step = len(statistics)
        for name, value in w.items():
            of_rate, of_decay = FACTORS.get(name, (1.0, 1.0))
            assert value.grad is not None
            g = value.grad + DECAY * of_decay * value
            value -= change_by(
                kind, histories[name], g, of_rate * SOLVERS[kind][1](step - 1), step
            )
            value.grad = None

    results |= follow(logits_of, update, three_epochs(), test)
    shared = f"max_iter: 6 weight_decay: {DECAY} momentum: {MOMENTUM} delta: {DELTA}"
    return {"solver": f'type: "{kind}" {SOLVERS[kind][0]} {shared}', **results}


def main() -> None:
    torch.manual_seed(1)
    folder = HERE / "caffe"
    first = {name: torch.randn(shape) / 4 for name, shape in SHAPES.items()}
    statistics = {"bn2.mean_sum": [6], "bn2.variance_sum": [6], "bn2.weight_sum": []}
    zeros = {name: torch.zeros(shape) for name, shape in statistics.items()}
    save_file(first | zeros, folder / "model.safetensors")
    mean = read_images("train")[0].mean(0).float()
    # Protobuf's num, channels, height and width, and then 1,600 bytes of data.
    header = bytes([8, 1, 16, 1, 24, 20, 32, 20, 42, 0xC0, 12])
    values = struct.pack("<400f", *mean.flatten().tolist())
    (folder / "mean.binaryproto").write_bytes(header + values)
    cases = [train(kind, first, mean.double()) for kind in SOLVERS]
    (folder / "cases.json").write_text(json.dumps(cases, indent=1) + "\n")


if __name__ == "__main__":
    main()
