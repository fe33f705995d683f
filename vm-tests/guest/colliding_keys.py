"""Prints, as a JSON list, two OpenPGP keys whose fingerprints end in the same eight digits. They can sign nothing."""

import base64
import hashlib
import itertools
import json


def packet(created: int) -> bytes:
    body = b"\x04" + created.to_bytes(4, "big") + b"\x01\x08\x00" + b"\xc3" * 256 + b"\x00\x11\x01\x00\x01"
    return b"\x99" + len(body).to_bytes(2, "big") + body


def armoured(key: bytes) -> str:
    data, checksum = key + b"\xb4\x06vendor", 0xB704CE
    for byte in data:
        checksum ^= byte << 16
        for _ in range(8):
            checksum = checksum << 1 ^ (0x1864CFB if checksum & 0x800000 else 0)
    lines = base64.encodebytes(data).decode() + "=" + base64.b64encode(checksum.to_bytes(3, "big")).decode()
    return f"-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n{lines}\n-----END PGP PUBLIC KEY BLOCK-----\n"


seen: dict[bytes, bytes] = {}
for key in map(packet, itertools.count(1_600_000_000)):
    earlier = seen.setdefault(hashlib.sha1(key).digest()[-4:], key)
    if earlier != key:
        print(json.dumps([armoured(earlier), armoured(key)]))
        break
