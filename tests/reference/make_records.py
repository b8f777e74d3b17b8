"""Writes the two small Parquet files of records/ with pyarrow.

    python3 tests/reference/make_records.py
"""

import pathlib

import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = pathlib.Path(__file__).parent / "records"

# The completions are bytes that are not marked as text. The last two columns are not JSON's kind.
COMPLETIONS = {
    "prompt": ["Hi, you:", "two\nlines"],
    "completion": [' "so"; café'.encode(), b"x\ty"],
    "note": ["a", None],
    "score": [float("nan"), 1.0],
    "picture": [b"\xff\xd8", b""],
}
CHAT = [{"role": "user", "content": "Hi\n"}, {"role": "assistant", "content": "café"}]

FOLDER.mkdir(exist_ok=True)
pq.write_table(pa.table(COMPLETIONS), FOLDER / "completions.parquet", row_group_size=1)
pq.write_table(pa.table({"messages": [CHAT, CHAT]}), FOLDER / "chats.parquet", compression="zstd")
