"""Runs 64 clients for argv[1] seconds, among kills and a filling disk, and writes what they saw to /srv/soak.json."""

import itertools
import json
import os
import random
import signal
import sys
import threading
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

from .clients import Hook, Planner, Proxied, Reader, acknowledged, refused

SECONDS = int(sys.argv[1])
# In parts of the whole time. The second filling meets no kill, so that a leak in handling it would show.
KILLS_UNTIL = 0.3
FILLINGS = [(0.1, 0.2), (0.6, 0.7)]
EARLY, LATE = (0.4, 0.5), (0.9, 1.0)
HOG = Path("/srv/disk/hog")
UNITS = Path("/sys/fs/cgroup/system.slice")

chance, start, kills = random.Random(1), time.monotonic(), Counter()
kinds = [Reader] * 20 + [Planner] * 8 + [Hook] * 20 + [Proxied] * 16
# Half of them are never killed, and live for the whole run.
clients = [kind(("alice", "carol")[n % 2], n % 4 < 2) for n, kind in enumerate(kinds)]
samples, calm = [], threading.Event()


def progress():
    return (time.monotonic() - start) / SECONDS


def work(number, client):
    for count in itertools.count():
        # After the last kill each client comes at once, so that all are connected again before the first sample.
        (time.sleep if calm.is_set() else calm.wait)(chance.uniform(0, 2 * client.pause))
        if progress() >= 1:
            return
        client.operate(f"op{number}x{count}")


def in_units(pattern):
    for processes in UNITS.glob(f"{pattern}.service/cgroup.procs"):
        with suppress(OSError):
            for pid in processes.read_text().split():
                # A child looks like its parent until it has started its own program.
                is_main = "\nPPid:\t1\n" in Path(f"/proc/{pid}/status").read_text()
                if is_main and os.readlink(f"/proc/{pid}/exe").endswith("/sysknifed"):
                    yield int(pid)


def running(kind, victims_only=False):
    chosen = [it.process for it in clients if type(it) is kind and (it.is_victim or not victims_only)]
    return [it.pid for it in chosen if it and it.returncode is None]


def kill():
    targets = {
        "daemon": lambda: list(in_units("sysknifed")),
        "worker": lambda: list(in_units("sysknife-worker-*")),
        "hook": lambda: running(Hook, True),
        "proxy": lambda: running(Proxied, True),
        "mcp": lambda: running(Reader, True) + running(Planner, True),
    }
    for name, find in itertools.cycle(targets.items()):
        time.sleep(chance.uniform(0, 1.5))
        if progress() >= KILLS_UNTIL:
            calm.set()
            return
        # A worker or a hook is there only for a moment.
        for _ in range(100):
            if pids := find():
                with suppress(ProcessLookupError):
                    os.kill(chance.choice(pids), signal.SIGKILL)
                    kills[name] += 1
                break
            time.sleep(0.01)


def fill():
    """The disk is full after a third of each filling, and whatever is freed then is taken again."""
    for begin, end in FILLINGS:
        time.sleep(max(0, begin - progress()) * SECONDS)
        with HOG.open("wb", buffering=0) as hog:
            while (now := progress()) < end:
                disk, seconds_left = os.statvfs(HOG), (begin + (end - begin) / 3 - now) * SECONDS
                with suppress(OSError):
                    hog.write(bytes(int(disk.f_bavail * disk.f_frsize / max(1, seconds_left * 10))))
                time.sleep(0.1)
        HOG.unlink()


def measure():
    while (now := progress()) < 1:
        if window := next((name for name, (a, b) in {"early": EARLY, "late": LATE}.items() if a <= now < b), None):
            programs = {"daemon": in_units("sysknifed"), "proxy": running(Proxied)}
            for program, pids in (programs | {"mcp": running(Reader) + running(Planner)}).items():
                for pid in pids:
                    # Pages of the program's file come and go with the machine's load.
                    kib = int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])
                    sample = {"window": window, "program": program, "pid": pid, "kib": kib}
                    samples.append(sample | {"descriptors": len(os.listdir(f"/proc/{pid}/fd"))})
        time.sleep(1)


def give_up(failure):
    traceback.print_exception(failure.exc_value)
    os._exit(1)


threading.excepthook = give_up
threads = [threading.Thread(target=work, args=it, daemon=True) for it in enumerate(clients)]
threads += [threading.Thread(target=it, daemon=True) for it in (kill, fill, measure)]
for thread in threads:
    thread.start()
for tick in itertools.count(1):
    if tick > SECONDS // 5 and not any(it.is_alive() for it in threads):
        break
    if time.monotonic() - start > SECONDS + 120:
        sys.exit("a client is still waiting for an answer, two minutes after the end")
    time.sleep(max(0, start + 5 * tick - time.monotonic()))
    print(f"{progress():.0%}: {len(acknowledged)} acknowledged, {len(refused)} turned away", flush=True)
report = {"acknowledged": acknowledged, "refused": Counter(refused), "kills": kills, "samples": samples}
Path("/srv/soak.json").write_text(json.dumps(report))
