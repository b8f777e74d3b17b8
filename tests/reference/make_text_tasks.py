"""Writes tiny cases for a gated T5, for BERT on pairs of texts, and for Mixtral.

python tests/reference/make_text_tasks.py

It needs sentencepiece and protobuf too.
"""

import csv
import io
import json
import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import sentencepiece
import tokenizers
import torch
import transformers
from make import HERE, write_case
from make_llama import ARGUMENTS, NEW_TOKENS, PROMPT, SIZES
from make_tokenizers import TEXTS, record_texts
from make_training import BATCH, STEPS, groups_of, load_text
from sentencepiece import sentencepiece_model_pb2
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors
from torch import Tensor
from torch.nn.functional import cross_entropy

WORDS = ["loom", "weft", "twill", "reed", "heddle", "yarn", "warp", "shuttle", "café"]
COMMON = f"--batch {BATCH} --steps {STEPS} --no-shuffle --lr 0.003 --schedule constant --weight-decay 0.1"
# Code points, and what they become: a ligature, an accent, a space and a sign that is dropped.
RULES = "FB01\t66 69\n65 301\tE9\nA0\t20\n3000\t20\n9\t20\nA\t20\n212B\t41\n180E\t\n"
Inputs = dict[str, Tensor]


def sentence(rng: random.Random, most: int) -> str:
    return " ".join(rng.choices(WORDS, k=rng.randint(0, most)))


def make_init(folder: Path, model: Any, noise: float) -> Any:
    """The noise is large enough for every part to matter."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += noise * torch.randn_like(parameter)
    model.bfloat16().save_pretrained(folder / "init")
    return type(model).from_pretrained(folder / "init", dtype=torch.float64)


def follow(
    model: Any,
    batches: list[Inputs],
    test: Inputs,
    penalty: Callable[[Inputs], Tensor] | None = None,
) -> dict[str, object]:
    def loss_of(batch: Inputs) -> Tensor:
        inputs = {key: value for key, value in batch.items() if key != "labels"}
        logits = model(**inputs).logits
        return cross_entropy(logits.flatten(0, -2), batch["labels"].flatten())

    optimizer = torch.optim.AdamW(groups_of(list(model.parameters())), lr=0.003)
    losses = []
    for batch in batches:
        loss = loss_of(batch)
        (loss + (penalty(batch) if penalty else 0)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return {
        "init": "init",
        "losses": losses,
        "test_examples": len(test["labels"]),
        "test_loss": loss_of(test).item(),
    }


def in_batches(records: list[Any], encode: Callable[[Any], Inputs]) -> list[Inputs]:
    return [encode(records[i : i + BATCH]) for i in range(0, BATCH * STEPS, BATCH)]


def unigram_tokenizer(rng: random.Random) -> tokenizers.Tokenizer:
    written = io.BytesIO()
    with tempfile.NamedTemporaryFile("w", suffix=".tsv") as rules:
        rules.write(RULES)
        rules.flush()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([sentence(rng, 9) for _ in range(200)] + TEXTS[2:4]),
            model_writer=written,
            vocab_size=56,
            hard_vocab_limit=False,
            normalization_rule_tsv=rules.name,
            pad_id=0,
            eos_id=1,
            unk_id=2,
            bos_id=-1,
            minloglevel=2,
        )
    trained = sentencepiece_model_pb2.ModelProto.FromString(written.getvalue())
    pieces = [(piece.piece, piece.score) for piece in trained.pieces]
    tokenizer = tokenizers.Tokenizer(models.Unigram(pieces, unk_id=2))
    tokenizer.normalizer = normalizers.Sequence(
        [
            normalizers.Precompiled(trained.normalizer_spec.precompiled_charsmap),
            normalizers.Strip(left=False, right=True),
            normalizers.Replace(tokenizers.Regex(" {2,}"), " "),
        ]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    tokenizer.decoder = decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing(
        "$A </s>", "$A </s> $B </s>", special_tokens=[("</s>", 1)]
    )
    sentinels = [f"<extra_id_{i}>" for i in reversed(range(4))]
    tokenizer.add_special_tokens(["<pad>", "</s>", "<unk>", *sentinels])
    return tokenizer


def make_t5(folder: Path) -> None:
    rng = random.Random(1)
    core = unigram_tokenizer(rng)
    config = transformers.T5Config(
        vocab_size=core.get_vocab_size() + 3,
        d_model=16,
        d_kv=6,
        d_ff=24,
        num_layers=2,
        num_decoder_layers=3,
        num_heads=3,
        relative_attention_num_buckets=8,
        relative_attention_max_distance=12,
        dropout_rate=0.0,
        feed_forward_proj="gated-gelu",
        tie_word_embeddings=False,
        decoder_start_token_id=0,
        use_cache=False,
    )
    model = transformers.T5ForConditionalGeneration(config)
    model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.shared.weight) / 4)
    model = make_init(folder, model, 0.1)
    core.save(str(folder / "init/tokenizer.json"), pretty=False)
    recorded = record_texts(core)
    text = "ﬁne cafe\u0301 e\u0301\u0301\u0301 <extra_id_0>loom  "
    recorded["encoded"].append((text, core.encode(text).ids))
    (folder / "tokens.json").write_text(json.dumps(recorded) + "\n")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>"
    )

    generated = []
    for prompt in [sentence(rng, 6) for _ in range(4)]:
        for beams in (1, 5):
            source = tokenizer(prompt, return_tensors="pt").input_ids
            ids = model.generate(source, num_beams=beams, max_new_tokens=NEW_TOKENS)[0]
            text = tokenizer.decode(ids, skip_special_tokens=True)
            generated.append({"prompt": prompt, "beams": beams, "text": text})

    def encode(records: list[dict[str, str]]) -> Inputs:
        def padded(field: str, limit: int) -> Any:
            texts = [record[field] for record in records]
            options = {"padding": True, "truncation": True, "return_tensors": "pt"}
            return tokenizer(texts, max_length=limit, **options)

        source, target = padded("source", 11), padded("target", 7)
        return {
            "input_ids": source.input_ids,
            "attention_mask": source.attention_mask,
            "decoder_input_ids": torch.nn.functional.pad(target.input_ids, (1, -1)),
            "labels": target.input_ids.masked_fill(target.attention_mask == 0, -100),
        }

    (folder / "data").mkdir(exist_ok=True)
    splits = {}
    for split, count in (("train", BATCH * STEPS), ("test", 7)):
        splits[split] = [
            {"source": sentence(rng, 12), "target": sentence(rng, 9)}
            for _ in range(count)
        ]
        lines = [json.dumps(record) + "\n" for record in splits[split]]
        (folder / f"data/{split}.jsonl").write_text("".join(lines))
    results = follow(model, in_batches(splits["train"], encode), encode(splits["test"]))
    arguments = f"{COMMON} --set context=11 --set target_context=7"
    fields = {"data": "./data", "arguments": arguments, "generated": generated}
    write_case(folder, fields | results)


def make_bert(folder: Path) -> None:
    rng = random.Random(2)
    classes = ["warm", "cool, dry", "plain"]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=12,
        intermediate_size=20,
        num_hidden_layers=2,
        num_attention_heads=3,
        max_position_embeddings=12,
        hidden_dropout_prob=0.0,
        attention_probs_dropout_prob=0.0,
        id2label=dict(enumerate(classes)),
    )
    model = make_init(folder, transformers.BertForSequenceClassification(config), 0.25)
    (folder / "init/vocab.txt").write_text("\n".join(tokens) + "\n")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "init")

    def encode(rows: list[list[str]]) -> Inputs:
        firsts, seconds, labels = (list(column) for column in zip(*rows, strict=True))
        options = {"padding": True, "truncation": True, "return_tensors": "pt"}
        inputs = dict(tokenizer(firsts, seconds, max_length=12, **options))
        return inputs | {"labels": torch.tensor([classes.index(x) for x in labels])}

    (folder / "data").mkdir(exist_ok=True)
    splits = {}
    for split, count in (("train", BATCH * STEPS), ("test", 7)):
        splits[split] = [
            [sentence(rng, 10), sentence(rng, 10), rng.choice(classes)]
            for _ in range(count)
        ]
        with (folder / f"data/{split}.csv").open("w") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerows([["text", "text_pair", "label"], *splits[split]])
    test = encode(splits["test"])
    best = model(**test).logits.softmax(-1).max(-1)
    predicted = [
        {"text": row[0], "text_pair": row[1], "class": classes[i], "probability": p}
        for row, i, p in zip(splits["test"], best.indices, best.values.tolist())
    ]
    results = follow(model, in_batches(splits["train"], encode), test)
    fields = {"data": "./data", "arguments": COMMON, "predicted": predicted}
    write_case(folder, fields | results)


def make_mixtral(folder: Path) -> None:
    config = transformers.MixtralConfig(
        **SIZES, num_local_experts=4, router_aux_loss_coef=0.5
    )
    model = make_init(folder, transformers.MixtralForCausalLM(config), 0.25)
    model.set_experts_implementation("eager")  # The others have no float64.
    prompt = torch.tensor([list(PROMPT.encode())])
    texts = {
        name: model.generate(prompt, max_new_tokens=NEW_TOKENS, num_beams=beams)[0]
        for name, beams in (("greedy", 1), ("of_four_beams", 4))
    }

    def balancing_loss(batch: Inputs) -> Tensor:
        """weft balances each example by itself."""
        each = [
            model(row[None], output_router_logits=True).aux_loss
            for row in batch["input_ids"]
        ]
        return config.router_aux_loss_coef * torch.stack(each).mean()

    train, test = ({"input_ids": x, "labels": y} for x, y in load_text())
    batches = [
        {key: value[i : i + BATCH] for key, value in train.items()}
        for i in range(0, BATCH * STEPS, BATCH)
    ]
    fields = {"data": "./../gpt/text.txt", "arguments": ARGUMENTS, "prompt": PROMPT}
    listed = {name: ids.tolist() for name, ids in texts.items()}
    write_case(folder, fields | listed | follow(model, batches, test, balancing_loss))


if __name__ == "__main__":
    for name, make in (
        ("t5-gated", make_t5),
        ("bert-pairs", make_bert),
        ("family-mixtral", make_mixtral),
    ):
        torch.manual_seed(1)
        make(HERE / name)
