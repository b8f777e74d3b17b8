"""Times PyTorch's whole training step, on one pinned core or one GPU per rank.

Prints one JSON line. Ranks meet through a temporary file and talk over loopback only.
"""

# The process is set up before PyTorch is imported, so that its threads inherit that.

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable

import common

common.restart_with_fast_malloc()
ARGS = common.parse_options(__doc__, can_compile=True)
CORES = sorted(os.sched_getaffinity(0))
os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
if ARGS.device == "cpu":
    os.environ.update(
        OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", TORCHINDUCTOR_COMPILE_THREADS="1"
    )
    os.sched_setaffinity(0, CORES[:1])

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn


class LeNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 20, 5), nn.Conv2d(20, 50, 5)
        self.up, self.down = nn.Linear(800, 500), nn.Linear(500, 10)
        self.to(memory_format=torch.channels_last)  # type: ignore

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(self.conv2(F.max_pool2d(self.conv1(x), 2)), 2)
        return self.down(F.relu(self.up(x.permute(0, 2, 3, 1).flatten(1))))


class Mlp(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(784, 2048), nn.Linear(2048, 2048)
        self.head = nn.Linear(2048, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(F.relu(self.down(F.relu(self.up(x)))))


def normed(layer: common.Convolution) -> nn.Module:
    sizes = layer.channels, layer.filters, layer.window, layer.stride
    convolution = nn.Conv2d(*sizes, padding=layer.window // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(layer.filters))


class Residual(nn.Module):
    def __init__(
        self, layers: list[common.Convolution], shortcut: common.Convolution | None
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(map(normed, layers))
        self.shortcut = normed(shortcut) if shortcut else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for i, layer in enumerate(self.layers):
            y = layer(y.relu_() if i > 0 else y)
        return y.add_(self.shortcut(x)).relu_()


def resnet(model: str) -> nn.Module:
    blocks = common.residual_blocks(model)
    net = nn.Sequential(
        normed(common.STEM),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        *(Residual(*block) for block in blocks),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(blocks[-1][0][-1].filters, 1000),
    )
    return net.to(memory_format=torch.channels_last)  # type: ignore


class Block(nn.Module):
    def __init__(self, sizes: common.GptSizes) -> None:
        super().__init__()
        width, self.depth = sizes.width, sizes.width // sizes.heads
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, sizes.ff), nn.Linear(sizes.ff, width)

    def forward(self, x: Tensor) -> Tensor:
        # Columns are ordered (head, qkv, depth) so that a column split is a split of heads.
        qkv = self.qkv(self.norm1(x)).unflatten(-1, (-1, 3, self.depth))
        q, k, v = (t.transpose(1, 2) for t in qkv.unbind(3))
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.proj(mixed.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))


class Gpt(nn.Module):
    def __init__(self, sizes: common.GptSizes) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(sizes.vocab, sizes.width))
        self.positions = nn.Parameter(0.02 * torch.randn(sizes.context, sizes.width))
        self.blocks = nn.Sequential(*(Block(sizes) for _ in range(sizes.layers)))
        self.norm = nn.LayerNorm(sizes.width)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.blocks(F.embedding(ids, self.tokens) + self.positions)
        return F.linear(self.norm(x), self.tokens).flatten(0, 1)


class LlamaBlock(nn.Module):
    def __init__(self, sizes: common.GptSizes) -> None:
        super().__init__()
        width, self.depth = sizes.width, sizes.width // sizes.heads
        self.group = sizes.heads // sizes.kv_heads
        self.norm1, self.norm2 = nn.RMSNorm(width, 1e-6), nn.RMSNorm(width, 1e-6)
        self.qkv = nn.Linear(width, width + 2 * sizes.kv_heads * self.depth, bias=False)
        self.proj = nn.Linear(width, width, bias=False)
        self.up = nn.Linear(width, 2 * sizes.ff, bias=False)
        self.down = nn.Linear(sizes.ff, width, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        def rotate(heads: Tensor) -> Tensor:
            a, b = heads.chunk(2, -1)
            return torch.cat((a * cos - b * sin, b * cos + a * sin), -1).to(heads.dtype)

        # Each key head follows its queries, so that a column split is a split of heads.
        qkv = self.qkv(self.norm1(x)).unflatten(-1, (-1, self.group + 2, self.depth))
        q, k, v = (
            t.flatten(2, 3).transpose(1, 2) for t in qkv.split((self.group, 1, 1), 3)
        )
        mixed = F.scaled_dot_product_attention(
            rotate(q), rotate(k), v, is_causal=True, enable_gqa=True
        )
        x = x + self.proj(mixed.transpose(1, 2).flatten(2))
        gate, up = self.up(self.norm2(x)).chunk(2, -1)
        return x + self.down(F.silu(gate) * up)


class Llama(nn.Module):
    def __init__(self, sizes: common.GptSizes) -> None:
        super().__init__()
        self.tokens = nn.Parameter(0.02 * torch.randn(sizes.vocab, sizes.width))
        self.head = (
            self.tokens
            if sizes.tied
            else nn.Parameter(0.02 * torch.randn_like(self.tokens))
        )
        self.blocks = nn.ModuleList(LlamaBlock(sizes) for _ in range(sizes.layers))
        self.norm = nn.RMSNorm(sizes.width, 1e-6)
        angles = torch.tensor(common.rotary_angles(sizes))
        self.cos, self.sin = nn.Buffer(angles.cos()), nn.Buffer(angles.sin())

    def forward(self, ids: Tensor) -> Tensor:
        x = F.embedding(ids, self.tokens)
        for block in self.blocks:
            x = block(x, self.cos, self.sin)
        return F.linear(self.norm(x), self.head).flatten(0, 1)


def make_net(model: str) -> nn.Module:
    if sizes := common.GPTS.get(model):
        return Llama(sizes) if sizes.kv_heads else Gpt(sizes)
    if model in common.RESNETS:
        return resnet(model)
    return LeNet() if model == "lenet" else Mlp()


def make_batch(model: str, size: int) -> tuple[Tensor, Tensor]:
    if gpt := common.GPTS.get(model):
        x, y = torch.randint(gpt.vocab, (2, size, gpt.context))
        return x, y
    if model in common.RESNETS:
        images = torch.rand(size, 224, 224, 3).permute(0, 3, 1, 2)
        return images, torch.randint(1000, (size,))
    shape = (size, 1, 28, 28) if model == "lenet" else (size, 784)
    return torch.rand(shape), torch.randint(10, (size,))


def split_model(net: nn.Module, ranks: int) -> None:
    """Megatron split: qkv and up by column, proj and down by row, the rest replicated."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.tensor import parallel as tp

    styles: dict[str, Callable[[], tp.ParallelStyle]] = {
        "qkv": tp.ColwiseParallel,
        "up": tp.ColwiseParallel,
        "proj": tp.RowwiseParallel,
        "down": tp.RowwiseParallel,
    }
    plan = {
        name: styles[leaf]()
        for name, _ in net.named_modules()
        if (leaf := name.rpartition(".")[2]) in styles
    }
    tp.parallelize_module(net, init_device_mesh(ARGS.device, (ranks,)), plan)


def local(tensor: Tensor) -> Tensor:
    """This rank's shard of a DTensor, or the plain tensor, sharing its memory."""
    tensor = tensor.detach()
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


def make_update(model: str, net: nn.Module) -> Callable[[], None]:
    # Fused SGD rejects DTensors, so the optimizer is given each rank's plain shards.
    params = list(net.parameters())
    shards = [local(p) for p in params]
    optimizer = (
        torch.optim.AdamW(shards, lr=3e-4, weight_decay=0.01, fused=True)
        if model in common.GPTS
        else torch.optim.SGD(shards, lr=0.01, momentum=0.9, fused=True)
    )

    def update() -> None:
        for shard, p in zip(shards, params):
            assert p.grad is not None
            shard.grad, p.grad = local(p.grad), None
        optimizer.step()
        optimizer.zero_grad()

    return update


def claim_device(rank: int) -> torch.device:
    if ARGS.device == "cuda":
        if torch.cuda.device_count() < ARGS.ranks:
            raise SystemExit(
                f"PyTorch sees {torch.cuda.device_count()} GPUs, and needs {ARGS.ranks}."
            )
        torch.cuda.set_device(rank)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False  # weft's fp32 is true fp32.
        return torch.device("cuda", rank)
    os.sched_setaffinity(0, [CORES[rank]])
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # As weft and XLA do.
    return torch.device("cpu")


def list_kernels(step: Callable[[int], float]) -> None:
    """Prints where one step's time goes, to stderr, since stdout is for the JSON line."""
    sys.stdout.flush()
    with torch.profiler.profile() as profile:
        step(0)
    column = "self_cpu_time_total" if ARGS.device == "cpu" else "self_device_time_total"
    print(profile.key_averages().table(sort_by=column, row_limit=30), file=sys.stderr)


def run_rank(rank: int, store: str) -> None:
    device = claim_device(rank)
    torch.manual_seed(0)
    net = make_net(ARGS.model).to(device)
    parameters = sum(p.numel() for p in net.parameters())
    batches = [
        make_batch(ARGS.model, ARGS.batch) for _ in range(common.PRELOADED_BATCHES)
    ]
    batches = [(x.to(device), y.to(device)) for x, y in batches]
    if ARGS.ranks > 1:
        stdout = os.dup(1)
        os.dup2(2, 1)  # Gloo greets on stdout, which is reserved for the JSON line.
        backend = "nccl" if ARGS.device == "cuda" else "gloo"
        dist.init_process_group(
            backend, f"file://{store}", rank=rank, world_size=ARGS.ranks
        )
        os.dup2(stdout, 1)
        if ARGS.split == "model":
            split_model(net, ARGS.ranks)
        else:
            net = nn.parallel.DistributedDataParallel(
                net, gradient_as_bucket_view=True, broadcast_buffers=False
            )
            batches = [
                (x.chunk(ARGS.ranks)[rank], y.chunk(ARGS.ranks)[rank])
                for x, y in batches
            ]
    update = make_update(ARGS.model, net)

    def loss_of(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(
            ARGS.device, torch.bfloat16, enabled=ARGS.precision == "bf16"
        ):
            return F.cross_entropy(net(x), y.flatten())

    forward = torch.compile(loss_of) if ARGS.compile else loss_of

    def step(batch: int) -> float:
        loss = forward(*batches[batch])
        loss.backward()
        update()
        return loss.item()  # On a GPU this waits for the update too.

    figures = common.measure(step, ARGS.steps)
    if ARGS.ranks > 1:
        memory = torch.tensor(figures["peak_rss_mb"], device=device)
        dist.all_reduce(memory)
        figures["peak_rss_mb"] = memory.item()
        dist.destroy_process_group()
    if rank == 0:
        common.report(ARGS, f"PyTorch {torch.__version__}", parameters, figures)
    if ARGS.profile and ARGS.ranks == 1:
        list_kernels(step)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        store = f"{folder}/store"
        fork = multiprocessing.get_context("fork")  # Pays for `import torch` only once.
        others = [
            fork.Process(target=run_rank, args=(rank, store), daemon=True)
            for rank in range(1, ARGS.ranks)
        ]
        for process in others:
            process.start()
        run_rank(0, store)
        for process in others:
            process.join()


if __name__ == "__main__":
    main()
