"""Compares weft with transformers on the published ResNet-50 and ViT-B/16.

    python tests/transformers/compare_pictures.py PICTURE... [--build FOLDER]

It needs torch, transformers and pillow, downloads the models, and tries each photo at several sizes.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import torch
from compare import Comparison
from PIL import Image
from transformers import (
    AutoModelForImageClassification,
    ConvNextImageProcessorPil,
    ViTImageProcessorPil,
)

MODELS = {
    "microsoft/resnet-50": ConvNextImageProcessorPil,
    "google/vit-base-patch16-224": ViTImageProcessorPil,
}
SIZES = [(640, 480), (333, 500), (224, 224), (97, 61), (2000, 1500)]


class Pictures(Comparison):
    def write_pictures(self, photos: list[Path]) -> list[Path]:
        """In the folders of two classes, as a test split."""
        files = []
        for number, photo in enumerate(photos):
            for i, size in enumerate(SIZES):
                label, ending = ("even", "jpg") if i % 2 == 0 else ("odd", "png")
                files.append(self.scratch / f"data/test/{label}/{number}-{i}.{ending}")
                files[-1].parent.mkdir(parents=True, exist_ok=True)
                Image.open(photo).convert("RGB").resize(size).save(files[-1])
        (self.scratch / "data/train").symlink_to("test")
        return files

    def check_pictures(self, name: str, files: list[Path]) -> None:
        def logits_of(source: str) -> torch.Tensor:
            processor = MODELS[name].from_pretrained(source)
            inputs = processor([Image.open(f) for f in files], return_tensors="pt")
            model, loading = AutoModelForImageClassification.from_pretrained(
                source, output_loading_info=True
            )
            self.report("loads whole", not any(loading.values()), source)
            return model(**inputs).logits

        best = logits_of(name).softmax(-1).max(-1)
        printed = self.weft("predict", "--json", "--from", name, *files)
        ours = [json.loads(line) for line in printed.splitlines()]
        same = [line["label"] for line in ours] == best.indices.tolist()
        gap = (
            (torch.tensor([line["probability"] for line in ours]) - best.values)
            .abs()
            .max()
        )
        self.report(
            "top classes",
            same and bool(gap < 0.01),
            f"{len(files)} pictures, probabilities within {gap:.5f}",
        )

        run, exported = self.scratch / "run", self.scratch / "exported"
        options = [
            "--data",
            self.scratch / "data",
            "--batch",
            4,
            "--steps",
            2,
            "--mesh",
            "all:2",
        ]
        self.weft("train", "--init", name, "--out", run, *options)
        self.weft("export", "--from", run, "--to", exported)
        labels = torch.tensor([int(file.parent.name == "odd") for file in files])
        theirs = torch.nn.functional.cross_entropy(logits_of(str(exported)), labels)
        loss = json.loads((run / "summary.json").read_text())["test_loss"]
        self.report(
            "tuned and exported",
            bool(abs(loss - theirs) < 1e-3),
            f"{loss:.6f} against {theirs:.6f}",
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, nargs="+")
    parser.add_argument(
        "--build", type=Path, default=Path(__file__).parents[2] / "build"
    )
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    failed = False
    for name in MODELS:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            comparison = Pictures(args.build, Path(scratch), "")
            comparison.check_pictures(name, comparison.write_pictures(args.pictures))
            failed |= comparison.failed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
