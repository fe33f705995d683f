"""Runs plans as root, each time with the worker killed, or a system call failing, at another point.

    fault_at_each_point.py kill|fail SEED

A point is one of the worker's calls that change a file or start or await a program; strace injects the fault. The seed
deals the steps below into plans. Prints a line of JSON for each run: what sysknife claims, and what the host shows.
"""

import glob
import json
import os
import pwd
import random
import re
import subprocess
import sys
from collections import Counter

from raw_client import call, connect

CALLS = "fdatasync,fsync,syncfs,renameat,renameat2,unlinkat,mkdirat,fchown,clone,clone3,vfork,pidfd_open"
DAEMON = "/usr/local/bin/sysknifed"


def text(path):
    return open(path).read() if os.path.isfile(path) else None


def succeeds(*words):
    return subprocess.run(words, capture_output=True, check=False).returncode == 0


# Each step, and what the host shows of it.
STEPS = [
    ("file.write", {"path": "/srv/f/conf", "content": "new"}, lambda: text("/srv/f/conf")),
    ("file.delete", {"path": "/srv/f/gone"}, lambda: text("/srv/f/gone")),
    ("tree.delete", {"path": "/srv/f/tree"}, lambda: [text(f"/srv/f/tree/{name}") for name in "ab"]),
    ("file.discard", {"path": "/srv/f/log"}, lambda: text("/srv/f/log")),
    ("archive.extract", {"archive": "/srv/app.tar", "path": "/srv/f/app"}, lambda: glob.glob("/srv/f/app/*")),
    ("user.set_shell", {"name": "mallory", "shell": "/bin/bash"}, lambda: pwd.getpwnam("mallory").pw_shell),
    ("service.start", {"unit": "once"}, lambda: text("/srv/f/ran")),
    ("service.stop", {"unit": "steady"}, lambda: succeeds("systemctl", "is-active", "steady")),
]
PREPARE = f"""
printf '[Unit]\\nStartLimitIntervalSec=0\\n[Service]\\nType=oneshot\\n' | tee /etc/systemd/system/{{once,steady}}.service
echo 'ExecStart=touch /srv/f/ran' >>/etc/systemd/system/once.service
printf 'RemainAfterExit=yes\\nExecStart=true\\nExecStop=true\\n' >>/etc/systemd/system/steady.service
tar -cf /srv/app.tar -C /etc hosts hostname
mv {DAEMON} /opt/sysknifed
cat >{DAEMON} <<'END'
#!/bin/sh
[ "$1" = --worker ] || exec /opt/sysknifed "$@"
exec strace -o /run/trace -e trace={CALLS} $(cat /run/fault) /opt/sysknifed "$@"
END
chmod +x {DAEMON}
"""
RESET = """
systemctl stop once; systemctl start steady; usermod -s /bin/sh mallory
rm -rf /srv/f; mkdir -p /srv/f/tree; cd /srv/f; echo old | tee conf gone log tree/a tree/b
"""


def sh(script):
    subprocess.run(["bash", "-ec", script], check=True, capture_output=True)


def ask(request):
    return call(connect(), request)


def carry_out(proposal, fault):
    with open("/run/fault", "w") as file:
        file.write(fault)
    txn = proposal["txn"]
    answer = proposal
    if proposal["state"] == "proposed":
        connection = connect()
        review = call(connection, {"review": {"txn": txn}})["Ok"]
        answer = call(connection, {"approve": {"txn": txn, "digest": review["digest"], "word": review["word"]}})["Ok"]
    while answer["state"] in ("approved", "running"):
        answer = ask({"execute": {"txn": txn, "wait_seconds": 25}})["Ok"]
    return answer


def run(steps, fault):
    sh(RESET)
    before = [shown() for _, _, shown in steps]

    def seen(answer):
        changed = [action for (action, _, shown), old in zip(steps, before) if shown() != old]
        return {"answer": answer, "changed": changed, "scratch": glob.glob("/srv/f/.sysknife-*")}

    calls = [{"action": action, "args": args} for action, args, _ in steps]
    answer = carry_out(ask({"plan": {"reason": "", "steps": calls}})["Ok"], fault)
    report = {"fault": fault, "steps": [action for action, _, _ in steps], **seen(answer)}
    trace = text("/run/trace")
    if re.search(r"\bundo\b", answer.get("hint", "")):
        undo = ask({"undo": {"txn": answer["txn"]}})
        report["undo"] = seen(carry_out(undo["Ok"], "") if "Ok" in undo else undo["Err"])
    print(json.dumps(report), flush=True)
    return trace


def main(kind, seed):
    # Starts the daemon, which then finds the wrapper in its own place only as it starts a worker.
    ask("status")
    sh(PREPARE)
    steps = random.Random(seed).sample(STEPS, len(STEPS))
    effect = "signal=KILL" if kind == "kill" else "error=EIO"
    for plan in (steps[:3], steps[3:6], steps[6:]):
        counts = Counter(re.findall(r"^(\w+)\(", run(plan, ""), re.MULTILINE))
        for name, count in sorted(counts.items()):
            for number in range(1, count + 1):
                run(plan, f"-e inject={name}:{effect}:when={number}")


main(sys.argv[1], int(sys.argv[2]))
