#!/usr/bin/env python3
"""Verify a sysknife audit log by docs/audit-format.md. Exits 0 if intact, 1 if broken, 2 if it could not verify.
Left out: parts (--partial), the SSH signatures of approvals, and the fields of an event that no rule of a
transaction uses, which may be absent, of another type or, in a later `opened`, different."""
import argparse
import json
import re
import sys
from base64 import b64decode, b64encode
from datetime import datetime
from functools import reduce
from hashlib import sha256
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

Json = dict[str, Any]
BOM = b"\xef\xbb\xbf"
WAITING, RAN = ["proposed", "approved"], ["running", "confirmed", "rejected"]
STEPS = {"endorsed": ["proposed"], "approved": ["proposed"], "started": ["approved"], "applied": ["running"],
         "confirmed": ["applied"], "rejected": ["applied"], "denied": WAITING}  # the phases that each may follow
ENDS = {"cancelled": WAITING, "expired": WAITING, "unchanged": ["proposed", *RAN], "stale": ["approved", *RAN],
        "succeeded": ["running", "confirmed"], **{s: ["applied", *RAN] for s in ("failed", "rolled_back", "unknown")}}

def need(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)

def unbase64(text: str) -> bytes:
    need(b64encode(raw := b64decode(text)).decode() == text, "the base64 is not canonical")
    return raw

def nanos(time: str) -> int:
    [(decimals, zone)] = re.findall(r"^.{19}\.?(\d{0,9})(Z|[+-]\d\d:\d\d)$", time)
    return int(datetime.fromisoformat(time[:19] + zone).timestamp()) * 10**9 + int(decimals.ljust(9, "0"))

def join(right: bytes, left: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()

def last_key(key: bytes, log: str, handovers: list[Json]) -> bytes:
    for h in handovers:
        need(unbase64(h["by"]) == key, "a handover is not by the key before it")
        text, key = f"sysknife-key-v1\n{log}\n{h['seq']}\n{h['prev']}\n{h['key']}\n", unbase64(h["key"])
        Ed25519PublicKey.from_public_bytes(unbase64(h["by"])).verify(unbase64(h["sig"]), text.encode())
    return key

def read_checkpoint(text: str, first_key: bytes, log: str) -> tuple[int, bytes]:
    body, _, last = (json.loads(text)["checkpoint"] if text[:1] == "{" else text).partition("\n\n")
    need(body.startswith(f"sysknife/{log}\n") and last.startswith(f"— sysknife/{log} "), "not a checkpoint of this log")
    origin, size, root, *lines = body.split("\n")
    handovers = [dict(zip(("seq", "prev", "by", "key", "sig"), line.split(" ")[1:], strict=True)) for line in lines]
    key, sig = last_key(first_key, log, handovers), unbase64(last.split(" ", 2)[2].removesuffix("\n"))
    need(sig[:4] == sha256(origin.encode() + b"\n\1" + key).digest()[:4], "it names another key")
    Ed25519PublicKey.from_public_bytes(key).verify(sig[4:], body.encode() + b"\n")
    return int(size), unbase64(root)

def transaction(t: Json, requester: Json) -> Json:  # what the rules need of a proposal, or of an entry of `live`
    [(phase, held)] = [("proposed", {})] if t.get("phase", "proposed") == "proposed" else t["phase"].items()
    return {"uid": requester["uid"], "digest": t["digest"], "two": t.get("two_approvers", False), "phase": phase,
            "endorsers": (n := t.get("endorsement")) and {n["by"]["uid"], n["login_uid"]},
            "receipt": held["receipt"] if phase == "approved" else None}

def replay(live: dict[str, Json], e: Json, time: int, first: bool) -> None:
    if (kind := e["type"]) == "opened":
        listed = {t["txn"]: transaction(t, t["requester"]) for t in e["live"]}
        need(first or listed == live, "its transactions are not those under way")
        live.update(listed)
    elif kind == "proposed":
        need(e["txn"] not in live, "the transaction is under way already")
        live[e["txn"]] = transaction(e | {"phase": "proposed", "endorsement": None}, e["by"])
    elif kind in STEPS or kind == "ended":
        t = live.pop(e["txn"], {})
        need(t.get("phase") in (STEPS.get(kind) or ENDS[e["state"]]), f"{kind} may not follow {t.get('phase')}")
        if kind in ("endorsed", "approved", "confirmed"):
            own, fresh = e["by"]["uid"] == t["uid"], e.get("signed") and nanos(e["signed"]["expires"]) // 10**9 >= time
            fits = {"other-user": not own, "sudo": not own, "polkit": own, "terminal": own, "ssh-key": fresh}
            need(fits[e["method"]] and not e["by"].get("confined"), "the method does not fit")
        if kind == "endorsed":
            need(t["two"] and not t["endorsers"] and e["digest"] == t["digest"], "the endorsement does not fit")
            live[e["txn"]] = t | {"endorsers": {e["by"]["uid"], int(e["login_uid"])}}
        elif kind == "approved":
            r, people = e["receipt"], {e["by"]["uid"], t["uid"] if e["method"] == "sudo" else e["by"]["uid"]}
            need((r["digest"], r["requester"]) == (t["digest"], t["uid"]) and 0 <= r["seconds"] <= 900, "bad receipt")
            need(not t["two"] or (t["endorsers"] and people.isdisjoint(t["endorsers"])), "it needs two people")
            live[e["txn"]] = t | {"phase": "approved", "receipt": r}
        elif kind == "started":
            r, at, issued = t["receipt"], e["at"], t["receipt"]["issued"]
            need((e["receipt"], e["digest"], e["by"]["uid"]) == (r["id"], r["digest"], r["requester"]), "bad receipt")
            need(at["boot_id"] == issued["boot_id"] and 0 <= at["boot_ms"] - issued["boot_ms"] < r["seconds"] * 1000
                 and nanos(at["wall"]) < nanos(issued["wall"]) + r["seconds"] * 10**9, "the receipt had expired")
            live[e["txn"]] = t | {"phase": "running", "receipt": None}
        elif kind not in ("denied", "ended"):
            live[e["txn"]] = t | {"phase": kind}

def verify(lines: list[bytes], first_key: bytes, log: str, checkpoints: list[tuple[int, bytes]]) -> tuple[Json, str]:
    start, seq, archived, prev, key, known = 0, 0, 0, "0" * 64, first_key, list[Json]()
    live, edge, edges, sizes = dict[str, Json](), list[bytes](), dict[int, list[bytes]](), {n for n, _ in checkpoints}
    for rows, line in enumerate(lines):
        try:
            need(line[:8] + line[96:104] + line[-1:] == b'{"sig":"","row":}', "it is not a signed line")
            row, sig = json.loads(line[104:-1].decode()), unbase64(line[8:96].decode())
            if not rows and row["seq"] > 0 and len(row.get("tree") or []) == row["seq"].bit_count():
                start, seq, prev, edge = row["seq"], row["seq"], row["prev"], [bytes.fromhex(h) for h in row["tree"]]
                edges[seq] = edge.copy()
            need((row["v"], row["log"], row["seq"], row["prev"]) == (1, log, seq, prev), "it does not belong here")
            need(row.get("tree") in (None, [h.hex() for h in edge]), "its tree is not that of the rows before it")
            if (keys := row.get("keys")) and keys != known:
                need(not rows or (keys[:-1], keys[-1]["seq"], keys[-1]["prev"]) == (known, seq, prev), "bad handover")
                key, known = last_key(first_key, log, keys), keys
            Ed25519PublicKey.from_public_bytes(key).verify(sig, b"sysknife-row-v1\n" + line[104:-1])
            replay(live, row["event"], nanos(row["time"]) // 10**9, not rows and seq > 0)
            archived = max(archived, row.get("archived") or 0)
        except Exception as error:  # noqa: BLE001 - whatever cannot be read is a bad row
            return {"status": "broken", "rows": rows, "first_bad_seq": seq if rows else 0}, explain(error)
        edge.append(sha256(b"\0" + line).digest())
        prev, seq = edge[-1].hex(), seq + 1
        while len(edge) > seq.bit_count():
            edge.append(join(edge.pop(), edge.pop()))
        if seq in sizes:
            edges[seq] = edge.copy()
    if archived < start:
        return {"status": "broken", "rows": 0, "first_bad_seq": archived}, f"rows before {start} are missing"
    if any(size in edges and reduce(join, reversed(edges[size])) != root for size, root in checkpoints):
        return {"status": "broken", "rows": len(lines)}, "the log was rewritten since a checkpoint"
    if any(size > seq for size in sizes):
        return {"status": "broken", "rows": len(lines), "first_bad_seq": seq}, "the log ends before a checkpoint does"
    if not lines or any(size < start for size in sizes):
        return {"status": "unverifiable", "rows": len(lines)}, "the log is empty, or starts after a checkpoint ends"
    return {"status": "intact", "rows": len(lines)}, ""

def explain(error: Exception) -> str:  # only a bad signature comes without a message
    return f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error) or "a signature is wrong"

def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pubkey", type=Path, required=True, metavar="FILE", help="the log's first public key")
    parser.add_argument("--checkpoint", type=Path, action="append", default=[], metavar="FILE", help="may be repeated")
    parser.add_argument("log", type=Path, metavar="LOG", help="a folder of segments, or one file")
    args, checkpoints = parser.parse_args(argv), []
    try:
        pem = (path := args.pubkey).read_bytes().partition(b"-----BEGIN PUBLIC KEY-----")[2].split(b"-")[0].strip()
        need(pem.startswith(b"MCowBQYDK2VwAyEA") and len(pem) == 60, "not an Ed25519 public key")  # its DER header
        log = sha256(key := b64decode(pem)[12:]).hexdigest()[:32]
        for path in args.checkpoint:
            checkpoints.append(read_checkpoint(path.read_text("utf-8-sig"), key, log))
        files = sorted(path.glob("*.jsonl")) if (path := args.log).is_dir() else [path]
        lines = [x.removeprefix(BOM).removesuffix(b"\r") for f in files for x in f.read_bytes().split(b"\n")]
        verdict, cause = verify([line for line in lines if line], key, log, checkpoints)
    except Exception as error:  # noqa: BLE001 - a traceback would exit with 1, which means broken
        verdict, cause = {"status": "unverifiable", "rows": 0}, f"cannot use {path}: {explain(error)}"
    print(json.dumps(verdict))
    sys.stderr.write(cause and f"{verdict['status']}: {cause}\n")
    return ["intact", "broken", "unverifiable"].index(verdict["status"])

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
