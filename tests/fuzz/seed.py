"""Starts each fuzz target's corpus from the recorded frames and the SQL of the tests."""

import hashlib
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

TESTS = Path(__file__).parents[1]


def sized(data: bytes) -> tuple[bytes, bytes]:
    """Splits off a varint and as many bytes as it says."""
    last = next(at for at, byte in enumerate(data) if byte < 0x80)
    end = last + 1 + sum((byte & 0x7F) << 7 * at for at, byte in enumerate(data[: last + 1]))
    return data[last + 1 : end], data[end:]


def seeds() -> Iterator[tuple[str, bytes]]:
    for capture in TESTS.glob("captures/*.jsonl"):
        for record in map(json.loads, capture.read_text(encoding="utf-8").splitlines()):
            frame = bytes.fromhex(record["hex"])
            yield "frames", frame
            _header, rest = sized(sized(frame)[0][1:])
            if record["from"] == "client":
                body, _raw = sized(rest[1:])
                yield "parameters" if "execute" in record["what"] else "handshake", body
    for file in TESTS.glob("slt/**/*.slt"):
        text = file.read_text(encoding="utf-8")
        for sql in re.findall(r"^(?:query|statement).*\n((?:(?!----).+\n)+)", text, re.M):
            yield "sql", sql.encode()
            if len(sql) < 40:
                handle = {"sql": sql, "schema": ["samples"], "quoting": "double_quote"}
                yield "handles", json.dumps(handle).encode()
            for value, form in re.findall(r"'([^']*)'(?:, | LIKE | SIMILAR TO )'([^']*)'", sql):
                yield "formats", f"{form}\n{value}".encode()


if __name__ == "__main__":
    for target, seed in seeds():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
