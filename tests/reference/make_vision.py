"""Writes tiny cases for ViT, a basic ResNet, image processors, and the ops on volumes.

python tests/reference/make_vision.py

It needs pillow too.
"""

import json
from pathlib import Path
from typing import Any

import torch
import transformers
from make import HERE, Examples, follow, write_case
from make_text_tasks import make_init
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

ARGUMENTS = (
    "--batch 16 --steps 6 --optimizer sgd --lr 0.02 --momentum 0.9 --weight-decay 0 "
    "--clip-norm 0 --schedule constant --no-shuffle"
)


def read_images(stem: str) -> Examples:
    """Those of the LeNet case, as [examples, 1, 20, 20] from 0 to 255."""
    folder = HERE / "lenet/images"
    pixels = (folder / f"{stem}-images-idx3-ubyte").read_bytes()[16:]
    labels = (folder / f"{stem}-labels-idx1-ubyte").read_bytes()[8:]
    images = torch.tensor(list(pixels), dtype=torch.float64).view(-1, 1, 20, 20)
    return images, torch.tensor(list(labels))


def three_epochs() -> list[Examples]:
    images, labels = read_images("train")
    return 3 * list(zip(images.split(16), labels.split(16), strict=True))


def make_classifier(
    folder: Path, model: Any, mean: float, deviation: float, frozen: str = ""
) -> None:
    model = make_init(folder, model, 0.1)
    test = read_images("t10k")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)

    def logits_of(images: Tensor) -> Tensor:
        model.train(images is not test[0])
        if frozen:
            model.get_submodule(frozen).eval().requires_grad_(False)
        return model((images / 255 - mean) / deviation).logits

    def update() -> None:
        optimizer.step()
        optimizer.zero_grad()

    arguments = f"{ARGUMENTS} --freeze {frozen}" if frozen else ARGUMENTS
    files = {"data": "./../lenet/images", "init": "init", "arguments": arguments}
    write_case(folder, files | follow(logits_of, update, three_epochs(), test))


def make_vit(folder: Path) -> None:
    config = transformers.ViTConfig(
        hidden_size=12,
        intermediate_size=20,
        num_hidden_layers=2,
        num_attention_heads=3,
        image_size=20,
        patch_size=6,
        num_channels=1,
        num_labels=10,
    )
    make_classifier(folder, transformers.ViTForImageClassification(config), 0.25, 0.5)
    processor = transformers.ViTImageProcessorPil(
        size={"height": 20, "width": 20}, image_mean=[0.25], image_std=[0.5]
    )
    processor.save_pretrained(folder / "init")


def make_resnet(folder: Path) -> None:
    config = transformers.ResNetConfig(
        num_channels=1,
        embedding_size=6,
        hidden_sizes=[6, 9],
        depths=[2, 1],
        layer_type="basic",
        num_labels=10,
    )
    model = transformers.ResNetForImageClassification(config)
    make_classifier(folder, model, 0, 1, frozen="resnet.embedder")
    predicted = []
    model = type(model).from_pretrained(folder / "init", dtype=torch.float64)
    for name in ("wide", "tall"):
        picture = Image.open(HERE / f"processors/{name}.png").convert("F")
        pixels = torch.frombuffer(bytearray(picture.tobytes()), dtype=torch.float32)
        image = pixels.double().view(1, 1, picture.height, picture.width) / 255
        best = model(image).logits.softmax(-1).max(-1)
        predicted.append([name, best.indices.item(), best.values.item()])
    (folder / "predicted.json").write_text(json.dumps(predicted) + "\n")


def make_processors(folder: Path) -> None:
    """What each makes of three pictures, before it divides by 255."""
    folder.mkdir(exist_ok=True)
    plain = {"do_rescale": False, "do_normalize": False}
    processors = {
        "stretched": transformers.ViTImageProcessorPil(size=10, **plain),
        "cropped": transformers.ConvNextImageProcessorPil(
            size=10, crop_pct=0.7, **plain
        ),
    }
    results: dict[str, dict[str, list[int]]] = {kind: {} for kind in processors}
    for name, (rows, cols) in {
        "wide": (23, 41),
        "tall": (37, 18),
        "tiny": (7, 9),
    }.items():
        pixels = torch.randint(256, (rows * cols * 3,))
        picture = Image.frombytes("RGB", (cols, rows), bytes(pixels.tolist()))
        picture.save(folder / f"{name}.png")
        for kind, processor in processors.items():
            fitted = processor(picture, return_tensors="pt").pixel_values[0]
            results[kind][name] = fitted.permute(1, 2, 0).flatten().int().tolist()
    (folder / "fitted.json").write_text(json.dumps(results) + "\n")


def make_spatial(folder: Path) -> None:
    """tests/runtime/ops/spatial_test.cpp has the same layers."""
    folder.mkdir(exist_ok=True)
    volume = torch.randn(1, 4, 3, 5, 4)
    image, signal = volume[:, :, 0], volume[:, :, 0, 0]
    layers = nn.ModuleDict(
        {
            "signal": nn.Conv1d(4, 3, 2, stride=2, padding=3),
            "dilated": nn.Conv2d(4, 2, (2, 3), padding=(1, 2), dilation=(3, 2)),
            "depthwise": nn.Conv2d(4, 4, 3, stride=2, padding=1, groups=4),
            "volume": nn.Conv3d(4, 2, 3, stride=(2, 1, 2), padding=1),
            "grouped": nn.Conv3d(4, 6, (2, 3, 1), dilation=(1, 2, 1), groups=2),
            "enlarged": nn.ConvTranspose3d(4, 1, 2, stride=2, padding=1),
            "spread": nn.ConvTranspose2d(4, 6, 2, (3, 1), 1, (2, 0), 2, dilation=2),
        }
    )
    weights = layers.state_dict() | {"x": volume.permute(0, 2, 3, 4, 1).contiguous()}
    save_file(weights, folder / "weights.safetensors")
    volume, image, signal = volume.double(), image.double(), signal.double()
    results = {
        name: layer([signal, image, volume][len(layer.kernel_size) - 1])
        for name, layer in layers.double().items()
    }
    results |= {
        "max": functional.max_pool3d(volume, 2, ceil_mode=True),
        "mean": functional.avg_pool3d(volume, 3, 2, (0, 1, 1), ceil_mode=True),
        "nearest": functional.interpolate(signal, scale_factor=3),
        "linear": functional.interpolate(image, scale_factor=2, mode="bilinear"),
        "flipped": image.flip(2, 3),
    }
    listed = {
        name: [round(value, 6) for value in y.movedim(1, -1).flatten().tolist()]
        for name, y in results.items()
    }
    (folder / "results.json").write_text(json.dumps(listed) + "\n")


if __name__ == "__main__":
    for case, make in (
        ("processors", make_processors),
        ("vit", make_vit),
        ("resnet-basic", make_resnet),
        ("spatial", make_spatial),
    ):
        torch.manual_seed(1)
        make(HERE / case)
