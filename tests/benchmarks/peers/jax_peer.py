"""Times JAX's whole training step, on one core or one GPU per rank.

Prints one JSON line. A rank is one XLA device. All live in this process, which on the CPU is
confined to as many cores as there are ranks. No socket is opened.
"""

# The process is set up before JAX is imported, which reads its flags only then.

import os

import common

common.restart_with_fast_malloc()
ARGS = common.parse_options(__doc__, can_compile=False)
os.environ["JAX_PLATFORMS"] = ARGS.device
if ARGS.device == "cpu":
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: ARGS.ranks])
    flags = [f"--xla_force_host_platform_device_count={ARGS.ranks}"]
    if ARGS.model == "lenet":  # Measured faster without the YNNPACK fusions.
        flags.append("--xla_cpu_experimental_ynn_fusion_type=")
    os.environ["XLA_FLAGS"] = " ".join([*flags, os.environ.get("XLA_FLAGS", "")])
elif ARGS.precision == "fp32":
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"  # weft's fp32 is true fp32.

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

Params = dict[str, Array]
State = tuple[Params, Params, Params, Array]  # Weights, two moments, step count.
GPT = common.GPTS.get(ARGS.model, common.GPTS["gpt-mini"])
DEPTH = GPT.width // GPT.heads
COMPUTE = jnp.bfloat16 if ARGS.precision == "bf16" else jnp.float32
RNG = np.random.default_rng(0)
MODEL_SPLIT = {
    "qkv.w": P(None, "x"),
    "qkv.b": P("x"),
    "proj.w": P("x", None),
    "up.w": P(None, "x"),
    "up.b": P("x"),
    "down.w": P("x", None),
}


def initial_weights(model: str) -> dict[str, np.ndarray]:
    weights: dict[str, np.ndarray] = {}

    def add(name: str, *shape: int) -> None:
        bound = np.prod(shape[:-1]) ** -0.5
        weights[f"{name}.w"] = RNG.uniform(-bound, bound, shape)
        weights[f"{name}.b"] = np.zeros(shape[-1])

    def add_norm(name: str) -> None:
        weights[f"{name}.w"], weights[f"{name}.b"] = (
            np.ones(GPT.width),
            np.zeros(GPT.width),
        )

    def add_normed(name: str, layer: common.Convolution) -> None:
        add(name, layer.window, layer.window, layer.channels, layer.filters)
        weights[f"{name}.gain"] = np.ones(layer.filters)

    if model in common.RESNETS:
        add_normed("stem", common.STEM)
        for i, (layers, shortcut) in enumerate(common.residual_blocks(model)):
            for j, layer in enumerate(layers):
                add_normed(f"{i}/{j}", layer)
            if shortcut:
                add_normed(f"{i}/shortcut", shortcut)
        add("head", layers[-1].filters, 1000)
    elif model == "lenet":
        add("conv1", 5, 5, 1, 20)
        add("conv2", 5, 5, 20, 50)
        add("up", 800, 500)
        add("down", 500, 10)
    elif model == "mlp":
        add("up", 784, 2048)
        add("down", 2048, 2048)
        add("head", 2048, 10)
    elif GPT.kv_heads:
        for name in ("tokens",) if GPT.tied else ("tokens", "head"):
            weights[name] = RNG.normal(0, 0.02, (GPT.vocab, GPT.width))
        add_norm("norm")
        for i in range(GPT.layers):
            add_norm(f"{i}/norm1")
            add_norm(f"{i}/norm2")
            add(f"{i}/qkv", GPT.width, GPT.width + 2 * GPT.kv_heads * DEPTH)
            add(f"{i}/proj", GPT.width, GPT.width)
            add(f"{i}/up", GPT.width, 2 * GPT.ff)
            add(f"{i}/down", GPT.ff, GPT.width)
        weights = {name: w for name, w in weights.items() if not name.endswith(".b")}
    else:
        weights["tokens"] = RNG.normal(0, 0.02, (GPT.vocab, GPT.width))
        weights["positions"] = RNG.normal(0, 0.02, (GPT.context, GPT.width))
        add_norm("norm")
        for i in range(GPT.layers):
            add_norm(f"{i}/norm1")
            add_norm(f"{i}/norm2")
            add(f"{i}/qkv", GPT.width, 3 * GPT.width)
            add(f"{i}/proj", GPT.width, GPT.width)
            add(f"{i}/up", GPT.width, GPT.ff)
            add(f"{i}/down", GPT.ff, GPT.width)
    return {name: w.astype(np.float32) for name, w in weights.items()}


def dense(p: Params, name: str, x: Array) -> Array:
    return x @ p[f"{name}.w"] + p[f"{name}.b"]


def norm(p: Params, name: str, x: Array) -> Array:
    unit = jax.nn.standardize(x.astype(jnp.float32), epsilon=1e-5).astype(x.dtype)
    return unit * p[f"{name}.w"] + p[f"{name}.b"]


def lenet(p: Params, x: Array) -> Array:
    for name in ("conv1", "conv2"):
        x = jax.lax.conv_general_dilated(
            x,
            p[f"{name}.w"],
            (1, 1),
            "VALID",
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        n, h, w, c = x.shape
        x = x.reshape(n, h // 2, 2, w // 2, 2, c).max((2, 4)) + p[f"{name}.b"]
    return dense(p, "down", jax.nn.relu(dense(p, "up", x.reshape(len(x), -1))))


def resnet(p: Params, x: Array) -> Array:
    """It keeps no running statistics, which would only add to its time."""

    def normed(name: str, layer: common.Convolution, x: Array) -> Array:
        y = jax.lax.conv_general_dilated(
            x,
            p[f"{name}.w"],
            (layer.stride, layer.stride),
            2 * [(layer.window // 2, layer.window // 2)],
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
        )
        unit = jax.nn.standardize(y.astype(jnp.float32), (0, 1, 2), epsilon=1e-5)
        return unit.astype(y.dtype) * p[f"{name}.gain"] + p[f"{name}.b"]

    x = jax.nn.relu(normed("stem", common.STEM, x))
    padding = ((0, 0), (1, 1), (1, 1), (0, 0))
    x = jax.lax.reduce_window(
        x, -np.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), padding
    )
    for i, (layers, shortcut) in enumerate(common.residual_blocks(ARGS.model)):
        y = x
        for j, layer in enumerate(layers):
            y = normed(f"{i}/{j}", layer, jax.nn.relu(y) if j > 0 else y)
        x = jax.nn.relu(y + (normed(f"{i}/shortcut", shortcut, x) if shortcut else x))
    return dense(p, "head", x.mean((1, 2)))


def mlp(p: Params, x: Array) -> Array:
    return dense(
        p, "head", jax.nn.relu(dense(p, "down", jax.nn.relu(dense(p, "up", x))))
    )


def attention(qkv: Array) -> Array:
    # Columns are ordered (head, qkv, depth) so that a column split is a split of heads.
    if ARGS.device == "cuda" and ARGS.precision == "bf16":
        q, k, v = jnp.unstack(qkv.reshape(-1, GPT.context, GPT.heads, 3, DEPTH), axis=3)
        mixed = jax.nn.dot_product_attention(
            q, k, v, is_causal=True, implementation="cudnn"
        )
        return mixed.reshape(-1, GPT.width)
    q, k, v = qkv.reshape(-1, GPT.context, GPT.heads, 3, DEPTH).transpose(3, 0, 2, 1, 4)
    scores = jnp.einsum("bhqd,bhkd->bhqk", q * DEPTH**-0.5, k)
    weights = jax.nn.softmax(jnp.where(np.tri(GPT.context, dtype=bool), scores, -1e30))
    return (weights @ v).transpose(0, 2, 1, 3).reshape(-1, GPT.width)


def gpt(p: Params, ids: Array) -> Array:
    x = (p["tokens"][ids] + p["positions"]).reshape(-1, GPT.width)
    for i in range(GPT.layers):
        x += dense(
            p, f"{i}/proj", attention(dense(p, f"{i}/qkv", norm(p, f"{i}/norm1", x)))
        )
        x += dense(
            p, f"{i}/down", jax.nn.gelu(dense(p, f"{i}/up", norm(p, f"{i}/norm2", x)))
        )
    return norm(p, "norm", x) @ p["tokens"].T


def rms_norm(p: Params, name: str, x: Array) -> Array:
    wide = x.astype(jnp.float32)
    unit = wide * jax.lax.rsqrt((wide * wide).mean(-1, keepdims=True) + 1e-6)
    return unit.astype(x.dtype) * p[f"{name}.w"]


def grouped_attention(qkv: Array) -> Array:
    angles = np.array(common.rotary_angles(GPT), np.float32)[:, None, None]
    cos, sin = np.cos(angles), np.sin(angles)
    group = GPT.heads // GPT.kv_heads
    qkv = qkv.reshape(-1, GPT.context, GPT.kv_heads, group + 2, DEPTH)
    a, b = jnp.split(qkv[:, :, :, :-1], 2, -1)
    turned = jnp.concatenate((a * cos - b * sin, b * cos + a * sin), -1).astype(COMPUTE)
    q, k, v = turned[:, :, :, :-1], turned[:, :, :, -1], qkv[:, :, :, -1]
    if ARGS.device == "cuda" and ARGS.precision == "bf16":
        q = q.reshape(-1, GPT.context, GPT.heads, DEPTH)
        mixed = jax.nn.dot_product_attention(
            q, k, v, is_causal=True, implementation="cudnn"
        )
        return mixed.reshape(-1, GPT.width)
    q = q.transpose(0, 2, 3, 1, 4).reshape(len(q), GPT.kv_heads, -1, DEPTH)
    k, v = k.transpose(0, 2, 1, 3), v.transpose(0, 2, 1, 3)
    scores = jnp.einsum("bhqd,bhkd->bhqk", q * DEPTH**-0.5, k)
    visible = np.tile(np.tri(GPT.context, dtype=bool), (group, 1))
    mixed = jax.nn.softmax(jnp.where(visible, scores, -1e30)) @ v
    mixed = mixed.reshape(-1, GPT.heads, GPT.context, DEPTH)
    return mixed.transpose(0, 2, 1, 3).reshape(-1, GPT.width)


def llama(p: Params, ids: Array) -> Array:
    x = p["tokens"][ids].reshape(-1, GPT.width)
    for i in range(GPT.layers):
        qkv = rms_norm(p, f"{i}/norm1", x) @ p[f"{i}/qkv.w"]
        x += grouped_attention(qkv) @ p[f"{i}/proj.w"]
        gate, up = jnp.split(rms_norm(p, f"{i}/norm2", x) @ p[f"{i}/up.w"], 2, -1)
        x += (jax.nn.silu(gate) * up) @ p[f"{i}/down.w"]
    return rms_norm(p, "norm", x) @ p["tokens" if GPT.tied else "head"].T


def loss_of(p: Params, x: Array, y: Array) -> Array:
    p = {name: w.astype(COMPUTE) for name, w in p.items()}
    if ARGS.model in common.GPTS:
        logits = (llama if GPT.kv_heads else gpt)(p, x)
    else:
        logits = {"lenet": lenet, "mlp": mlp}.get(ARGS.model, resnet)(
            p, x.astype(COMPUTE)
        )
    logits = logits.astype(jnp.float32)
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), y.reshape(-1, 1), 1).mean()


def train_step(state: State, x: Array, y: Array) -> tuple[State, Array]:
    p, m, v, t = state
    loss, g = jax.value_and_grad(loss_of)(p, x, y)
    t += 1
    if ARGS.model in common.GPTS:  # AdamW.
        m = {k: 0.9 * m[k] + 0.1 * g[k] for k in p}
        v = {k: 0.999 * v[k] + 0.001 * g[k] ** 2 for k in p}
        c1, c2 = 1 / (1 - 0.9**t), 1 / (1 - 0.999**t)
        p = {
            k: p[k] - 3e-4 * (c1 * m[k] / (jnp.sqrt(c2 * v[k]) + 1e-8) + 0.01 * p[k])
            for k in p
        }
    else:  # SGD with momentum.
        m = {k: 0.9 * m[k] + g[k] for k in p}
        p = {k: p[k] - 0.01 * m[k] for k in p}
    return (p, m, v, t), loss


def make_batch(model: str, size: int) -> tuple[np.ndarray, np.ndarray]:
    if model in common.GPTS:
        x, y = RNG.integers(GPT.vocab, size=(2, size, GPT.context), dtype=np.int32)
        return x, y
    if model in common.RESNETS:
        images = RNG.random((size, 224, 224, 3), np.float32)
        return images, RNG.integers(1000, size=size, dtype=np.int32)
    shape = (size, 28, 28, 1) if model == "lenet" else (size, 784)
    return RNG.random(shape, np.float32), RNG.integers(10, size=size, dtype=np.int32)


def main() -> None:
    mesh = Mesh(np.array(jax.devices()[: ARGS.ranks]), ("x",))
    replicated = NamedSharding(mesh, P())
    specs, batch_spec = (MODEL_SPLIT, P()) if ARGS.split == "model" else ({}, P("x"))
    weights = initial_weights(ARGS.model)
    layout = {
        k: NamedSharding(mesh, specs.get(k.rpartition("/")[2], P())) for k in weights
    }
    parameters = sum(w.size for w in weights.values())

    def zeros() -> Params:
        return jax.device_put({k: np.zeros_like(w) for k, w in weights.items()}, layout)

    state: State = (
        jax.device_put(weights, layout),
        zeros(),
        zeros() if ARGS.model in common.GPTS else {},
        jax.device_put(np.float32(0), replicated),
    )
    weights.clear()
    batches = [
        jax.device_put(
            make_batch(ARGS.model, ARGS.batch), NamedSharding(mesh, batch_spec)
        )
        for _ in range(common.PRELOADED_BATCHES)
    ]
    compiled = jax.jit(
        train_step,
        donate_argnums=0,
        out_shardings=(jax.tree.map(lambda a: a.sharding, state), replicated),
    )

    def step(batch: int) -> float:
        nonlocal state
        state, loss = jax.block_until_ready(compiled(state, *batches[batch]))
        return float(loss)

    common.report(
        ARGS, f"JAX {jax.__version__}", parameters, common.measure(step, ARGS.steps)
    )


if __name__ == "__main__":
    main()
