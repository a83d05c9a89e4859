"""Converts a gzipped tiktoken file to the form in src/runtime/tokens/vocabularies.

Usage: vocabulary.py NAME.tiktoken.gz NAME.bin
"""

import base64
import gzip
import sys
from pathlib import Path

source, target = map(Path, sys.argv[1:])
packed = bytearray()
for expected, line in enumerate(gzip.decompress(source.read_bytes()).splitlines()):
    encoded, rank = line.split()
    if int(rank) != expected:
        sys.exit(f"{source}: rank {expected} is missing")
    token = base64.b64decode(encoded)
    packed += bytes([len(token)]) + token
target.write_bytes(packed)
