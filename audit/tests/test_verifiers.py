"""Hold audit/verify.py and `sysknife audit verify` to each other, and to docs/audit-format.md.

Run as: SYSKNIFE=target/debug/sysknife python3 audit/tests/test_verifiers.py
"""

import contextlib
import copy
import io
import json
import os
import pty
import random
import re
import runpy
import select
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from base64 import b64encode
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

HERE = Path(__file__).resolve().parent
VERIFY = HERE.parent / "verify.py"
PLAIN, ROTATED = HERE / "logs/plain", HERE / "logs/rotated"
SYSKNIFE = Path(shutil.which(os.environ.get("SYSKNIFE", "")) or sys.exit("set SYSKNIFE to the program")).resolve()
EXIT = {"intact": 0, "broken": 1, "unverifiable": 2}
python_main = runpy.run_path(str(VERIFY))["main"]


def intact(rows):
    return {"status": "intact", "rows": rows}


def broken(seq, rows=None):
    return {"status": "broken", "rows": seq if rows is None else rows, "first_bad_seq": seq}


def lines_of(*folders):
    return [line for d in folders for f in sorted(d.glob("*.jsonl")) for line in f.read_bytes().splitlines()]


def joined(lines):
    return b"".join(line + b"\n" for line in lines)


def b64(raw):
    return b64encode(raw).decode()


def public(key):
    return key.public_key().public_bytes_raw()


def root(lines):
    """RFC 6962's own recursive definition, which shares nothing with the verifiers' right edge."""
    if len(lines) == 1:
        return sha256(b"\0" + lines[0]).digest()
    half = 1 << (len(lines) - 1).bit_length() - 1
    return sha256(b"\1" + root(lines[:half]) + root(lines[half:])).digest()


def edge(lines):
    if not lines:
        return []
    size = 1 << len(lines).bit_length() - 1
    return [root(lines[:size]).hex(), *edge(lines[size:])]


class Case(unittest.TestCase):
    def setUp(self):
        self.tmp = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def file(self, name, content):
        (self.tmp / name).write_bytes(content)
        return self.tmp / name

    def both(self, pubkey, log, *checkpoints):
        """The verdict on a path, bytes or lines, on which the two verifiers must agree."""
        if not isinstance(log, Path):
            log = self.file("log.jsonl", log if isinstance(log, bytes) else joined(log))
        args = ["--pubkey", str(pubkey), *(f"--checkpoint={c}" for c in checkpoints), str(log)]
        env = {"HOME": str(self.tmp), "SYSKNIFE_SOCKET": str(self.tmp / "none")}
        rust = subprocess.run([SYSKNIFE, "audit", "verify", "--json", *args], capture_output=True, env=env, check=False)
        with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
            code = python_main(args)
        ours, theirs = json.loads(out.getvalue()), json.loads(rust.stdout)
        why = f"verify.py: {err.getvalue().strip()}; sysknife: {theirs.get('cause')}"
        self.assertEqual(ours, {k: theirs[k] for k in ("status", "rows", "first_bad_seq") if k in theirs}, why)
        self.assertEqual((code, rust.returncode), (EXIT[ours["status"]],) * 2)
        return ours


class StoredLogs(Case):
    key, early, late = ROTATED / "audit.pub", ROTATED / "early.checkpoint", ROTATED / "late.checkpoint"
    whole = lines_of(ROTATED / "archive", ROTATED / "audit")

    def test_the_stored_logs_are_intact_and_satisfy_their_checkpoints(self):
        self.assertEqual(self.both(PLAIN / "audit.pub", PLAIN / "audit"), intact(10))
        self.assertEqual(self.both(self.key, self.whole, self.early, self.late), intact(21))
        self.assertEqual(self.both(self.key, ROTATED / "archive", self.early), intact(16))
        self.assertEqual(self.both(self.key, ROTATED / "audit", self.late), intact(5))

    def test_the_vectors_on_the_page_are_those_of_the_stored_logs(self):
        page = (HERE.parents[1] / "docs/audit-format.md").read_text("utf-8")
        prev = json.loads(self.whole[1])["row"]["prev"]
        self.assertIn(f"{self.key.read_text()}{self.whole[0].decode()}\n{prev}\n", page)
        self.assertEqual(prev, root(self.whole[:1]).hex())
        self.assertIn(f"first 10 rows is `{b64(root(self.whole[:10]))}`", page)
        self.assertEqual(self.early.read_text("utf-8").split("\n")[1:3], ["10", b64(root(self.whole[:10]))])

    def test_a_checkpoint_of_archived_rows_cannot_be_checked(self):
        self.assertEqual(self.both(self.key, ROTATED / "audit", self.early), {"status": "unverifiable", "rows": 5})

    def test_only_a_checkpoint_exposes_a_cut_end(self):
        self.assertEqual(self.both(self.key, self.whole[:15]), intact(15))
        self.assertEqual(self.both(self.key, self.whole[:15], self.late), broken(15))

    def test_segments_that_were_deleted_and_not_archived_break_the_log(self):
        self.assertEqual(self.both(self.key, self.whole[18:]), broken(16, rows=0))
        self.assertEqual(self.both(self.key, self.whole[16:18]), broken(0))

    def test_empty_lines_byte_order_marks_and_crlf_change_nothing(self):
        log = b"".join(b"\xef\xbb\xbf" + line + b"\r\n\r\n" for line in self.whole)
        checkpoint = self.file("crlf", b"\xef\xbb\xbf" + self.late.read_bytes().replace(b"\n", b"\r\n"))
        self.assertEqual(self.both(self.key, log, checkpoint), intact(21))

    def test_a_forwarded_checkpoint_is_read_too(self):
        wrapped = self.file("wrapped", json.dumps({"checkpoint": self.late.read_text("utf-8")}).encode())
        self.assertEqual(self.both(self.key, self.whole[:20], wrapped), broken(20))

    def test_another_key_breaks_the_log_at_row_0(self):
        self.assertEqual(self.both(self.key, PLAIN / "audit"), broken(0))

    def test_a_changed_checkpoint_is_not_believed(self):
        good = self.late.read_bytes()
        for at in range(0, len(good) - 1, 7):
            with self.subTest(at=at):
                changed = self.file("changed", good[:at] + bytes([good[at] ^ 1]) + good[at + 1:])
                self.assertEqual(self.both(self.key, self.whole, changed)["status"], "unverifiable")

    def test_bad_input_gives_one_line_of_explanation_and_exit_code_2(self):
        junk, absent, log = self.file("junk", b"\xff\0junk"), self.tmp / "absent", ROTATED / "audit"
        for args in ([junk, log], [absent, log], [self.key, absent], [self.key, self.tmp],
                     [self.key, "--checkpoint", junk, log], [self.key, "--checkpoint", self.key, log]):
            with self.subTest(args=args):
                done = subprocess.run([sys.executable, VERIFY, "--pubkey", *args], capture_output=True, check=False)
                self.assertEqual((done.returncode, json.loads(done.stdout)["status"]), (2, "unverifiable"))
                self.assertEqual(len(done.stderr.splitlines()), 1, done.stderr)


def damaged(rng, lines):
    """One random change to the bytes or to the rows."""
    by_row = rng.random() < 0.4
    items = list(lines) if by_row else [bytes([b]) for b in joined(lines)]
    at, other = rng.randrange(len(items)), rng.randrange(len(items))
    if not by_row and rng.random() < 0.3:  # the ends of a line are not signed, so they get more than their share
        at = (len(joined(lines[:rng.randrange(len(lines))])) + rng.choice([-2, -1, 0, 7, 93, 94, 95, 103])) % len(items)
    how = rng.choice(["flip", "drop", "insert", "duplicate", "reorder", "cut"])
    if how == "flip":
        item = bytearray(items[at])
        item[rng.randrange(len(item))] ^= 1 << rng.randrange(8)
        items[at] = bytes(item)
    elif how == "drop":
        del items[at:at + rng.choice([1, 1, 3])]
    elif how == "insert":
        foreign = [b"", b"{}", *lines_of(PLAIN / "audit")] if by_row else [b"\n", b"\r", b" ", rng.randbytes(1)]
        items.insert(at, rng.choice(foreign))
    elif how == "duplicate":
        items.insert(rng.choice([at, other]), items[at])
    elif how == "reorder":
        items[at], items[other] = items[other], items[at]
    else:
        del items[at:]
    return f"{how} {'row' if by_row else 'byte'} {at}", joined(items) if by_row else b"".join(items)


class DamagedLogs(Case):
    def check(self, lines, checkpoint):
        for seed in range(200):
            how, log = damaged(random.Random(seed), lines)
            rows = [row for line in log.split(b"\n") if (row := line.removesuffix(b"\r"))]
            with self.subTest(seed=seed, how=how):
                alone = self.both(ROTATED / "audit.pub", log)
                if rows != lines[:len(rows)]:
                    self.assertNotEqual(alone["status"], "intact")
                covered = self.both(ROTATED / "audit.pub", log, ROTATED / checkpoint)
                self.assertEqual(covered["status"], "intact" if rows == lines else "broken")

    def test_both_find_the_same_damage_in_a_log_under_one_key(self):
        self.check(StoredLogs.whole[:10], "early.checkpoint")

    def test_both_find_the_same_damage_in_a_rotated_log(self):
        self.check(StoredLogs.whole, "late.checkpoint")

    def test_both_find_the_same_damage_in_an_archived_log(self):
        self.check(StoredLogs.whole[16:], "late.checkpoint")


class Daemon:
    """A sysknifed of our own, which has served a read, a refusal, an approved plan and a denied one."""

    def __init__(self, stack):
        self.home = home = Path(stack(tempfile.TemporaryDirectory()))
        self.log, self.pubkey, socket = home / "state/audit", home / "first.pub", home / "socket"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "SYSKNIFE_SOCKET": str(socket),
                    "DBUS_SESSION_BUS_ADDRESS": "disabled:", "NO_COLOR": "1"}
        (home / "daemon.toml").write_text(f'socket = "{socket}"\nstate_dir = "{home}/state"\n')
        stack(self.running())
        deadline = time.monotonic() + 10
        while not self.run("audit", "pubkey", check=False):
            assert time.monotonic() < deadline, (home / "stderr").read_text()
            time.sleep(0.02)
        self.pubkey.write_bytes(self.run("audit", "pubkey"))
        self.run("read", "system.info")
        self.run("read", "no.such", check=False)
        self.run("execute", self.approve(self.plan("motd")))
        self.run("deny", self.plan("notes"), "--reason", "Not née\u2028ded")

    @contextlib.contextmanager
    def running(self):
        command = [SYSKNIFE.with_name("sysknifed"), "--config", self.home / "daemon.toml"]
        with open(self.home / "stderr", "wb") as err, subprocess.Popen(command, env=self.env, stderr=err) as daemon:
            try:
                yield
            finally:
                daemon.kill()

    def run(self, *args, check=True):
        done = subprocess.run([SYSKNIFE, *args], env=self.env, capture_output=True, timeout=20, check=False)
        assert not (check and done.returncode), (args, done.stdout, done.stderr)
        return done.stdout

    def plan(self, name):
        return json.loads(self.run("--json", "plan", "file.write", f"path={self.home / name}", "content=open"))["txn"]

    def approve(self, txn):
        pid, terminal = pty.fork()
        if not pid:
            try:
                os.execve(SYSKNIFE, [SYSKNIFE, "approve", txn], self.env)
            finally:
                os._exit(127)
        with open(terminal, "r+b", buffering=0) as screen:
            shown = b""
            while not (word := re.search(rb"Type (\w+) to approve: ", shown)):
                assert select.select([screen], [], [], 10)[0], shown
                shown += screen.read(4096)
            screen.write(word[1] + b"\n")
            assert os.waitpid(pid, 0)[1] == 0, shown
        return txn

    def checkpoint(self, name):
        (self.home / name).write_bytes(self.run("audit", "checkpoint"))
        return self.home / name


class LiveWriter(Case):
    def test_both_accept_what_the_daemon_writes_and_exports(self):
        d = Daemon(self.enterContext)
        checkpoint, rows = d.checkpoint("early"), lines_of(d.log)
        self.assertLessEqual({"read", "refused", "started", "denied"},
                             {json.loads(row)["row"]["event"]["type"] for row in rows})
        self.assertEqual(self.both(d.pubkey, d.log, checkpoint), intact(len(rows)))
        self.assertEqual(self.both(d.pubkey, d.run("audit", "export"), checkpoint), intact(len(rows)))

    @unittest.skipIf(os.geteuid(), "rotate-key and archive need root")
    def test_both_accept_a_log_that_is_rotated_and_archived_while_plans_wait(self):
        d = Daemon(self.enterContext)
        early, approved, _ = d.checkpoint("early"), d.approve(d.plan("hours")), d.plan("waiting")
        boundary = d.checkpoint("boundary")
        d.run("audit", "rotate-key")
        d.run("execute", approved)
        middle = d.checkpoint("middle")
        self.assertEqual(self.both(d.pubkey, d.log, early, middle), intact(len(lines_of(d.log))))
        d.run("audit", "archive", "--before", (datetime.now(UTC) + timedelta(days=1)).isoformat(), d.home / "old")
        d.run("audit", "rotate-key")
        late, rest, old = d.checkpoint("late"), lines_of(d.log), lines_of(d.home / "old")
        self.assertTrue(old)
        self.assertEqual(self.both(d.pubkey, d.log, boundary, middle, late), intact(len(rest)))
        self.assertEqual(self.both(d.pubkey, d.run("audit", "export"), late), intact(len(rest)))
        self.assertEqual(self.both(d.pubkey, d.log, early)["status"], "unverifiable")
        self.assertEqual(self.both(d.pubkey, old + rest, early, middle, late), intact(len(old + rest)))


def later(stamp, seconds):
    return (datetime.fromisoformat(stamp[:19]) + timedelta(seconds=seconds)).isoformat() + stamp[19:]


def user(uid):
    return {"uid": uid, "name": f"user{uid}"}


class RewrittenLogs(Case):
    """Every row here has a good signature and a good chain, so only the other checks can object."""

    @classmethod
    def setUpClass(cls):
        cls.daemon = d = Daemon(cls.enterClassContext)
        cls.checkpoint, cls.lines = d.checkpoint("checkpoint"), lines_of(d.log)
        cls.key = load_pem_private_key((d.home / "state/audit.key").read_bytes(), None)
        cls.rows = [json.loads(line)["row"] for line in cls.lines]

    def event(self, kind, **changes):
        """The daemon's first event of that kind."""
        return copy.deepcopy(next(r["event"] for r in self.rows if r["event"]["type"] == kind)) | changes

    def extend(self, lines, events, key=None, **fields):
        lines = list(lines)
        for event in events:
            prev = root(lines[-1:]).hex() if lines else "0" * 64
            row = json.dumps(self.rows[0] | {"seq": len(lines), "prev": prev, "event": event} | fields).encode()
            sig = b64encode((key or self.key).sign(b"sysknife-row-v1\n" + row))
            lines.append(b'{"sig":"%s","row":%s}' % (sig, row))
        return lines

    def accepts(self, *events):
        """Whether the last event may follow the others."""
        verdict = self.both(self.daemon.pubkey, self.extend(self.lines[:1], events))
        self.assertIn(verdict, (intact(len(events) + 1), broken(len(events))))
        return verdict["status"] == "intact"

    def approval(self):
        return self.event("proposed"), self.event("approved")

    def test_nothing_starts_without_an_approval(self):
        self.assertTrue(self.accepts(*self.approval(), self.event("started")))
        self.assertFalse(self.accepts(self.event("proposed"), self.event("started")))
        self.assertFalse(self.accepts(self.event("started")))

    def test_a_receipt_is_spent_once(self):
        run = [*self.approval(), self.event("started")]
        self.assertFalse(self.accepts(*run, self.event("started")))
        self.assertFalse(self.accepts(*run, self.event("ended"), self.event("started")))

    def test_a_receipt_is_spent_in_time_by_both_clocks_and_before_a_reboot(self):
        issued = self.event("approved")["receipt"]["issued"]
        ms, wall = issued["boot_ms"], issued["wall"]
        for at, good in [({"boot_ms": ms + 899_999}, True), ({"boot_ms": ms + 900_000}, False),
                         ({"boot_ms": ms - 1}, False), ({"wall": later(wall, 899)}, True),
                         ({"wall": later(wall, 900)}, False), ({"wall": later(wall, -60)}, True),
                         ({"boot_id": "another"}, False)]:
            with self.subTest(at=at):
                self.assertEqual(self.accepts(*self.approval(), self.event("started", at=issued | at)), good)

    def test_a_receipt_is_for_one_plan_and_one_requester(self):
        for change in ({"receipt": "another"}, {"digest": "0" * 64}, {"by": user(4001)}):
            self.assertFalse(self.accepts(*self.approval(), self.event("started", **change)), change)
        for change in ({"seconds": 901}, {"digest": "0" * 64}, {"requester": 4001}):
            receipt = self.event("approved")["receipt"] | change
            self.assertFalse(self.accepts(self.event("proposed"), self.event("approved", receipt=receipt)), change)

    def test_the_method_must_fit_the_approver(self):
        proposed = self.event("proposed")
        for method, fits in {"terminal": [True, False], "polkit": [True, False], "sudo": [False, True],
                             "other-user": [False, True], "ssh-key": [False, False], "new": [False, False]}.items():
            approvals = [self.event("approved", method=method, by=by) for by in (proposed["by"], user(4001))]
            self.assertEqual([self.accepts(proposed, a) for a in approvals], fits, method)
        for seconds in (0, -1):
            signed = {"expires": later(self.rows[0]["time"][:19] + "Z", seconds), "shown": "0" * 64, "signature": ""}
            approved = self.event("approved", method="ssh-key", signed=signed)
            self.assertEqual(self.accepts(proposed, approved), seconds == 0)

    def test_two_approvers_are_two_people(self):
        proposed = self.event("proposed", two_approvers=True)
        self.assertFalse(self.accepts(proposed, self.event("approved")))
        for login, uid, method, good in [(4001, 4002, "other-user", True), (4001, 4002, "sudo", True),
                                         (4003, 4001, "other-user", False), (4002, 4002, "other-user", False),
                                         (proposed["by"]["uid"], 4002, "sudo", False)]:
            endorsed = {"type": "endorsed", "txn": proposed["txn"], "by": user(4001), "method": "other-user",
                        "digest": proposed["digest"], "login_uid": login}
            with self.subTest(login=login, uid=uid, method=method):
                approved = self.event("approved", by=user(uid), method=method)
                self.assertEqual(self.accepts(proposed, endorsed, approved), good)
                self.assertFalse(self.accepts(proposed, endorsed, endorsed))
                self.assertFalse(self.accepts(self.event("proposed"), endorsed))

    def test_both_allow_the_same_events_in_every_phase(self):
        txn, by = self.event("proposed")["txn"], self.event("proposed")["by"]
        run = [*self.approval(), self.event("started"), {"type": "applied", "txn": txn, "until": self.rows[0]["time"]}]
        answers = [{"type": "confirmed", "txn": txn, "by": by, "method": "terminal"},
                   {"type": "rejected", "txn": txn, "by": by, "reason": ""}]
        states = ["cancelled", "expired", "unchanged", "stale", "succeeded", "failed", "rolled_back", "unknown", "new"]
        events = [*run, *answers, self.event("denied", txn=txn), *(self.event("ended", state=s) for s in states)]
        for before in [run[:n] for n in range(5)] + [[*run, answer] for answer in answers]:
            for event in events:
                with self.subTest(before=[e["type"] for e in before], event=event["type"], state=event.get("state")):
                    self.accepts(*before, event)

    def test_an_event_of_an_unknown_type_is_passed_over(self):
        self.assertTrue(self.accepts({"type": "from_a_later_release"}))

    def test_a_later_segment_cannot_invent_or_lose_a_transaction(self):
        proposed, approved = self.approval()
        live = {"txn": proposed["txn"], "requester": proposed["by"], "digest": proposed["digest"],
                "proposed_at": self.rows[0]["time"], "phase": "proposed", "two_approvers": False, "endorsement": None}
        self.assertTrue(self.accepts(proposed, self.event("opened", live=[live])))
        phase = {"approved": {k: approved[k] for k in ("by", "method", "receipt")}}
        self.assertTrue(self.accepts(proposed, approved, self.event("opened", live=[live | {"phase": phase}])))
        for listed in ([], [live | {"phase": phase}], [live | {"digest": "0" * 64}], [live, live | {"txn": "aaaaaa"}],
                       [live | {"two_approvers": True}], [live | {"requester": user(4001)}]):
            with self.subTest(listed=listed):
                self.assertFalse(self.accepts(proposed, self.event("opened", live=listed)))

    def test_row_0_cannot_bring_an_approval_with_it(self):
        proposed, approved = self.approval()
        live = {"txn": proposed["txn"], "requester": proposed["by"], "digest": proposed["digest"],
                "proposed_at": self.rows[0]["time"], "two_approvers": False, "endorsement": None,
                "phase": {"approved": {k: approved[k] for k in ("by", "method", "receipt")}}}
        lines = self.extend([], [self.event("opened", live=[live]), self.event("started")])
        self.assertEqual(self.both(self.daemon.pubkey, lines), broken(0))

    def test_a_time_may_have_an_offset(self):
        lines = self.extend(self.lines[:1], [self.event("read")], time="2026-01-01T00:00:00+01:00")
        self.assertEqual(self.both(self.daemon.pubkey, lines), intact(2))

    def test_a_tree_must_be_that_of_the_rows_before_it(self):
        n = len(self.lines)
        for rows, verdict in ((self.lines, intact(n + 1)), (self.lines[::-1], broken(n))):
            lines = self.extend(self.lines, [self.event("opened")], tree=edge(rows))
            self.assertEqual(self.both(self.daemon.pubkey, lines), verdict)

    def test_only_the_current_key_hands_over_and_only_at_its_own_row(self):
        new, n = Ed25519PrivateKey.from_private_bytes(bytes(range(32))), len(self.lines)

        def handed_over(by=self.key, signer=self.key, row_key=new, seq=n, prev=None):
            prev = prev or root(self.lines[-1:]).hex()
            text = f"sysknife-key-v1\n{self.rows[0]['log']}\n{seq}\n{prev}\n{b64(public(new))}\n"
            handover = {"seq": seq, "prev": prev, "by": b64(public(by)), "key": b64(public(new)),
                        "sig": b64(signer.sign(text.encode()))}
            return self.extend(self.lines, [self.event("opened")], row_key, keys=[handover], tree=edge(self.lines))

        self.assertEqual(self.both(self.daemon.pubkey, handed_over()), intact(n + 1))
        self.assertEqual(self.both(self.daemon.pubkey, self.extend(handed_over(), [self.event("read")])), broken(n + 1))
        for forgery in ({"signer": new}, {"by": new, "signer": new}, {"row_key": self.key}, {"seq": n - 1},
                        {"prev": "0" * 64}):
            with self.subTest(forgery=list(forgery)):
                self.assertEqual(self.both(self.daemon.pubkey, handed_over(**forgery)), broken(n))

    def test_only_a_checkpoint_exposes_a_rewrite_that_keeps_the_rules(self):
        lines = self.extend(self.lines[:-1], [self.event("denied", reason="Another reason")])
        self.assertEqual(self.both(self.daemon.pubkey, lines), intact(len(self.lines)))
        self.assertEqual(self.both(self.daemon.pubkey, lines, self.checkpoint),
                         {"status": "broken", "rows": len(self.lines)})


if __name__ == "__main__":
    unittest.main()
