"""What the peers share: their options, the models' sizes, and how steps are timed and reported."""

import argparse
import json
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

WARMUP_STEPS, PRELOADED_BATCHES = 3, 8
DEFAULT_BATCH = {
    "lenet": 64,
    "mlp": 256,
    "gpt-mini": 16,
    "gpt2": 16,
    "llama-mini": 16,
    "llama3-1b": 2,
    "resnet18": 16,
    "resnet50": 128,
}


@dataclass(frozen=True)
class GptSizes:
    layers: int
    width: int
    heads: int
    ff: int
    context: int
    vocab: int
    # Only Llama has key heads. Its rotary scaling changes no time, and is left out.
    kv_heads: int = 0
    tied: bool = True


GPTS = {
    "gpt-mini": GptSizes(4, 256, 8, 1024, 128, 256),
    "gpt2": GptSizes(12, 768, 12, 3072, 1024, 50257),
    "llama-mini": GptSizes(4, 256, 8, 704, 128, 256, kv_heads=4, tied=False),
    "llama3-1b": GptSizes(16, 2048, 32, 8192, 8192, 128256, kv_heads=8),
}


@dataclass(frozen=True)
class Convolution:
    channels: int
    filters: int
    window: int
    stride: int


RESNETS = {"resnet18": (2, 2, 2, 2), "resnet50": (3, 4, 6, 3)}
STEM = Convolution(3, 64, 7, 2)


def residual_blocks(model: str) -> list[tuple[list[Convolution], Convolution | None]]:
    """Each block's convolutions, and that of its shortcut if it has one."""
    blocks = []
    channels = STEM.filters
    for stage, count in enumerate(RESNETS[model]):
        for block in range(count):
            inner, stride = 64 << stage, 2 if stage > 0 and block == 0 else 1
            if model == "resnet18":
                layers = [
                    Convolution(channels, inner, 3, stride),
                    Convolution(inner, inner, 3, 1),
                ]
            else:
                layers = [
                    Convolution(channels, inner, 1, 1),
                    Convolution(inner, inner, 3, stride),
                    Convolution(inner, 4 * inner, 1, 1),
                ]
            filters = layers[-1].filters
            shortcut = Convolution(channels, filters, 1, stride)
            blocks.append((layers, shortcut if channels != filters else None))
            channels = filters
    return blocks


def rotary_angles(sizes: GptSizes) -> list[list[float]]:
    """By position and by pair of a head's depth."""
    pairs = sizes.width // sizes.heads // 2
    return [
        [at * 1e4 ** (-i / pairs) for i in range(pairs)] for at in range(sizes.context)
    ]


def restart_with_fast_malloc() -> None:
    """Restarts with a malloc that keeps freed memory, in huge pages: no page faults per step."""
    if "GLIBC_TUNABLES" in os.environ:
        return
    os.environ["GLIBC_TUNABLES"] = (
        "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000:glibc.malloc.hugetlb=1"
    )
    # conda-forge's Inductor does not link its kernels to SLEEF, so its AVX2 probe fails to load
    # and it silently emits scalar code. With the library loaded, the probe passes.
    if os.path.exists(sleef := f"{sys.prefix}/lib/libsleef.so"):
        os.environ["LD_PRELOAD"] = f"{sleef} {os.environ.get('LD_PRELOAD', '')}"
    os.execv(sys.executable, sys.orig_argv)


def parse_options(description: str | None, can_compile: bool) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", choices=DEFAULT_BATCH, required=True)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--precision", choices=("fp32", "bf16"), default="fp32")
    parser.add_argument("--ranks", type=int, choices=(1, 2), default=1)
    parser.add_argument("--split", choices=("data", "model"), default="data")
    parser.add_argument(
        "--batch", type=int, help="global batch (default: the model's own)"
    )
    parser.add_argument("--steps", type=int, default=30)
    if can_compile:
        parser.add_argument("--compile", action="store_true")
        parser.add_argument(
            "--profile", action="store_true", help="then list one step's kernels"
        )
    args = parser.parse_args()
    args.batch = args.batch or DEFAULT_BATCH[args.model]
    if args.steps < 1 or args.batch < args.ranks:
        parser.error("there must be a step, and an example for each rank")
    if args.ranks > (cores := len(os.sched_getaffinity(0))):
        parser.error(f"{args.ranks} ranks need as many cores; only {cores} allowed")
    return args


def seconds_since_process_start() -> float:
    ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    return time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")


def measure(step: Callable[[int], float], steps: int) -> dict[str, float]:
    """Times step(number of a preloaded batch), which returns its loss once all its work is done."""
    first_loss = last_loss = step(0)
    startup = seconds_since_process_start()
    times = []
    for index in range(1, WARMUP_STEPS + steps):
        start = time.perf_counter()
        last_loss = step(index % PRELOADED_BATCHES)
        times.append(1e3 * (time.perf_counter() - start))
    return {
        "step_ms_median": statistics.median(times[-steps:]),
        "step_ms_min": min(times[-steps:]),
        "startup_s": startup,
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "first_loss": first_loss,
        "last_loss": last_loss,
    }


def report(
    args: argparse.Namespace, version: str, parameters: int, figures: dict[str, float]
) -> None:
    rounded = {name: round(value, 5) for name, value in figures.items()}
    print(
        json.dumps(
            {"version": version, **vars(args), "parameters": parameters, **rounded}
        )
    )
