"""Switches on each mutant in turn, and runs its tests until one fails. See scripts/mutants.

cargo-mutants itself cannot build the programs for black-box tests, or choose tests by function.
"""

import argparse
import json
import os
import re
import signal
import subprocess
import time
import tomllib
from collections import Counter
from pathlib import Path

from listing import fail, mutants
from programs import Programs

CONFIG = tomllib.loads(Path(__file__).with_name("checks.toml").read_text())
OUT = Path(os.environ["CARGO_TARGET_DIR"])
RESULTS = OUT / "results.json"


def failure(programs, test, patience):
    """The first sign that it fails, or None if it passes."""
    (target, *names), log, start = test.split(), OUT / "test.log", time.monotonic()
    with log.open("w") as output:
        command = [*programs.command(target), "--test-threads=1", *names]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=0)
    try:
        while True:
            code, text = process.poll(), log.read_text(errors="replace")
            if failed := re.search(r"^test (\S+) .*FAILED", text, re.M):
                return failed[1]
            if code is not None:
                return "it passes no test" if code or "ok. 0 passed" in text else None
            if time.monotonic() - start > patience:
                return "it hung"
            time.sleep(0.02)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
            process.wait()


def patience(programs, test):
    """Also shows that it passes without a mutant."""
    start = time.monotonic()
    if cause := failure(programs, test, 600):
        fail(f"without a mutant, `{test}` fails: {cause}", f"see {OUT}/test.log, and correct the test or checks.toml")
    return 10 + 4 * (time.monotonic() - start)


def judge(chosen):
    """Yields each mutant, its outcome, and what caught it."""
    tests = {test for it in chosen for test in it.check["tests"]}
    # The copies have their old times, so cargo would keep an earlier run's mutants.
    for check in CONFIG["checks"]:
        Path(check["file"]).touch()
    programs = Programs(chosen, {it.split()[0] for it in tests})
    programs.switch_to(None)
    limits = {it: patience(programs, it) for it in sorted(tests)}
    for mutant in chosen:
        if mutant not in programs.numbers:
            yield mutant, "unviable", ""
            continue
        programs.switch_to(mutant)
        cause = next(filter(None, (failure(programs, it, limits[it]) for it in mutant.check["tests"])), "")
        yield mutant, "caught" if cause else "survived", cause


def is_excluded(mutant):
    return any(re.search(pattern, mutant.name) for it in CONFIG["excluded"] for pattern in it["mutants"])


def main():
    areas = list(dict.fromkeys(it["area"] for it in CONFIG["checks"]))
    parser = argparse.ArgumentParser(prog="scripts/mutants")
    parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(areas))
    parser.add_argument("--again", action="store_true", help="only those that the last runs did not catch")
    parser.add_argument("--list", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.areas) - set(areas):
        fail(f"there is no area {unknown.pop()}", f"the areas are {', '.join(areas)}")
    results = json.loads(RESULTS.read_text()) if options.again and RESULTS.exists() else {}
    listed = list(mutants([it for area in options.areas or areas for it in CONFIG["checks"] if it["area"] == area]))
    chosen = [it for it in listed if not is_excluded(it) and results.get(it.key, ["survived"])[0] == "survived"]
    if options.list:
        print(*(it.key for it in chosen), sep="\n")
        return
    for mutant, outcome, cause in judge(chosen) if chosen else ():
        results[mutant.key] = outcome, cause
        RESULTS.write_text(json.dumps(results, indent=1))
        print(f"{outcome:8} {mutant.check['file']}:{mutant.line} {mutant.name} {cause}", flush=True)
    counts = Counter((it.check["area"], "excluded" if is_excluded(it) else results[it.key][0]) for it in listed)
    for (area, outcome), count in sorted(counts.items()):
        print(f"{area}: {count} {outcome}")
    if any(outcome == "survived" for _, outcome in counts):
        fail("a check can be broken and no test fails", "add a test, or exclude the mutant in checks.toml with the reason")


main()
