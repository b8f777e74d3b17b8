"""Compares `weft data tokenize` with Hugging Face's tokenizers.

Usage: compare_tokenizers.py WEFT MODEL_FOLDER [TEXT...]
"""

import array
import random
import subprocess
import sys
import tempfile
import unicodedata
from pathlib import Path

from tokenizers import Tokenizer

WORDS = (
    "Hello 's 'S 'll naïve café É İ ß ΣΑΣ e\u0301 ﬁ ǅ 123 4.5 ² Ⅷ !? $ — ##ing "
    "中文 日本語かな 한국어 नमस्ते مرحبا 😀 👩\u200d👩\u200d👧 🇩🇪 ❤\ufe0f "
    "<|endoftext|> [MASK] [CLS] [mask] <s> <|im_end|> ▁ ſ"
)
PIECES = [
    *WORDS.split(),
    *" \n\t\u00a0\u3000\u200b\u0085\u180e\u2028\ufeff\ufffd",
    *[" world", "  ", "   ", "\n\n", "\r\n", "x" * 101],
]


def mixtures() -> str:
    rng = random.Random(1)
    return "\n".join(
        "".join(rng.choices(PIECES, k=rng.randint(1, 12))) for _ in range(50_000)
    )


def any_characters() -> str:
    """Of those that Unicode 3.2 had, which all the libraries know."""
    rng = random.Random(2)
    known = [
        character
        for character in map(chr, range(1, 0x3400))
        if unicodedata.ucd_3_2_0.category(character) != "Cn"
    ]
    return " ".join(
        "".join(rng.choices(known, k=rng.randint(1, 6))) for _ in range(50_000)
    )


def weft_ids(weft: str, model: str, text: str) -> list[int]:
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "in.txt"), Path(folder, "out.bin")
        source.write_bytes(text.encode())
        command = [
            weft,
            "data",
            "tokenize",
            str(source),
            "--tokenizer",
            model,
            "--out",
            str(out),
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        content = out.read_bytes()
        narrow = array.array("i", content[:8])[1] == 1  # The header's version.
        return array.array("H" if narrow else "I", content[1024:]).tolist()


def main(weft: str, model: str, *files: str) -> int:
    peer = Tokenizer.from_file(str(Path(model, "tokenizer.json")))
    texts = {"mixtures": mixtures(), "any characters": any_characters()} | {
        name: Path(name).read_bytes().decode() for name in files
    }
    status = 0
    for name, text in texts.items():
        expected = peer.encode(text, add_special_tokens=False).ids
        same = weft_ids(weft, model, text) == expected
        print(f"{name}: {len(expected)} ids, {'equal' if same else 'DIFFERENT'}")
        status |= not same
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
