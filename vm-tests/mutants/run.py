"""Breaks each check of checks.toml in turn, in place, and runs its tests until one fails. See scripts/mutants.

cargo-mutants says what to change. It has no mutant that takes out a statement, so `removals` adds those, and it cannot
build programs for black-box tests or choose tests by function, so they are run from here.
"""

import argparse
import functools
import json
import os
import re
import signal
import subprocess
import sys
import time
import tomllib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

CONFIG = tomllib.loads(Path(__file__).with_name("checks.toml").read_text())
OUT = Path(os.environ.get("CARGO_TARGET_DIR", "target")) / "mutants"
RESULTS = OUT / "results.json"
BLACK_BOX = ("local", "host")


@dataclass
class Mutant:
    check: dict
    line: int
    # It has no line number, so that it outlasts edits elsewhere.
    name: str
    source: str


def fail(error, hint):
    sys.exit(f"error: {error}\nhint: {hint}")


def offset(source, place):
    return sum(map(len, source.splitlines(keepends=True)[: place["line"] - 1])) + place["column"] - 1


def removals(source, start, end):
    """Each `if … { return Err(…) }`, and each statement that is there only to fail."""
    for found in re.compile(r"^ *if ([^{;]+?)\s+\{\n *return Err\(", re.M).finditer(source, start, end):
        never = f"{found[1]} && false" if found[1].startswith("let ") else "false"
        yield *found.span(1), never, "remove the refusal"
    statement = r"(?<=[;{}.]\n) *((?!let |return |[\w.]+ =)[\w(][^;{}=\n]*(?:[=!<>]=[^;{}=\n]*)*\?;)$"
    for found in re.compile(statement, re.M).finditer(source, start, end):
        yield *found.span(1), "", "remove the statement"


def change(listed, source):
    start, end = (offset(source, listed["span"][it]) for it in ("start", "end"))
    words = listed["name"].split(": ", 1)[1].removesuffix(f" in {listed['function']['function_name']}")
    return start, end, listed["replacement"], f"return {listed['replacement']}" if listed["genre"] == "FnValue" else words


def mutants(checks):
    files = [f"--file={it['file']}" for it in checks]
    listed = json.loads(subprocess.check_output(["cargo", "mutants", "--workspace", "--list", "--json", *files]))
    for check in checks:
        source = Path(check["file"]).read_text()
        for function in check["functions"]:
            own = [it for it in listed if it["file"] == check["file"] and it["function"]]
            own = [it for it in own if re.sub("<.*>", "", it["function"]["function_name"]) == function]
            if not own:
                fail(f"{check['file']} has no function {function}", "name its successor in checks.toml")
            span = (offset(source, own[0]["function"]["span"][it]) for it in ("start", "end"))
            seen = Counter()
            for start, end, text, words in [*(change(it, source) for it in own), *removals(source, *span)]:
                before, after = source[:start].rpartition("\n")[2], source[start:].partition("\n")[0]
                name = f"{function}: {words} at `{before.lstrip()}▸{after}`"
                seen[name] += 1
                name += f" ({seen[name]})" * (seen[name] > 1)
                if re.search(check.get("only", ""), name):
                    yield Mutant(check, source.count("\n", 0, start) + 1, name, source[:start] + text + source[end:])


def build(*arguments):
    """The test program, if one was asked for. With --workspace, features stay as they are and little is rebuilt."""
    command = ["cargo", *arguments, "--locked", "--workspace", "--message-format=json-render-diagnostics"]
    built = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return next((it["executable"] for it in map(json.loads, built) if it.get("profile", {}).get("test")), None)


@functools.cache
def black_box(target):
    return build("test", "--no-run", "--test", target)


@functools.cache
def prepared(target):
    """The command for a target's tests, built from the sources as they are now."""
    if target == "programs":
        return build("build", "--bins")
    if target in BLACK_BOX:
        prepared("programs")
        return ["sudo", "-n"] * (target == "host" and os.geteuid() != 0) + [black_box(target)]
    return [build("test", "--no-run", "--bin" if target == "sysknifed" else "--test", target)]


def run(test, patience):
    """Returns whether it passed, which is None if it hung, and its output."""
    target, *names = test.split()
    with (OUT / "test.log").open("w+") as log:
        command = [*prepared(target), "--test-threads=1", *names]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0)
        try:
            passed = process.wait(patience) == 0
        except subprocess.TimeoutExpired:
            passed = None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)
                process.wait()
        log.seek(0)
        return passed, log.read()


@functools.cache
def patience(test):
    """Also shows that it passes without a mutant."""
    prepared(test.split()[0])
    start = time.monotonic()
    passed, output = run(test, None)
    if not passed or "ok. 0 passed" in output:
        fail(f"without a mutant, `{test}` fails or names no test:\n{output}", "correct the test, or checks.toml")
    return 15 + 4 * (time.monotonic() - start)


def judge(mutant):
    tests, path = mutant.check["tests"], Path(mutant.check["file"])
    limits, original = {it: patience(it) for it in tests}, path.read_text()
    try:
        path.write_text(mutant.source)
        prepared.cache_clear()
        for test in tests:
            passed, output = run(test, limits[test])
            if not passed:
                # It is the likeliest to catch the next one too.
                tests.insert(0, tests.pop(tests.index(test)))
                failure = " ".join(output.partition("panicked at ")[2].splitlines()[:2])[:200]
                return "caught", f"{test}: {'it hung' if passed is None else failure}"
        return "survived", ""
    except subprocess.CalledProcessError as error:
        if "could not compile" not in error.stderr or "signal:" in error.stderr:
            raise
        return "unviable", ""
    finally:
        path.write_text(original)
        prepared.cache_clear()


def main():
    areas = list(dict.fromkeys(it["area"] for it in CONFIG["checks"]))
    parser = argparse.ArgumentParser(prog="scripts/mutants")
    parser.add_argument("areas", nargs="*", metavar="AREA", help=", ".join(areas))
    parser.add_argument("--again", action="store_true", help="only those that the last runs did not catch")
    parser.add_argument("--list", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.areas) - set(areas):
        fail(f"there is no area {unknown.pop()}", f"the areas are {', '.join(areas)}")
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit(1))
    OUT.mkdir(parents=True, exist_ok=True)
    results = json.loads(RESULTS.read_text()) if options.again and RESULTS.exists() else {}
    checks = [it for area in options.areas or areas for it in CONFIG["checks"] if it["area"] == area]
    counts = {it["area"]: Counter() for it in checks}
    for mutant in list(mutants(checks)):
        key = f"{mutant.check['file']} {mutant.name}"
        if any(re.search(pattern, mutant.name) for it in CONFIG["excluded"] for pattern in it["mutants"]):
            outcome = "excluded"
        elif options.list:
            print(key)
            outcome = "listed"
        elif (outcome := results.get(key, ["survived"])[0]) == "survived":
            outcome, by = results[key] = judge(mutant)
            RESULTS.write_text(json.dumps(results, indent=1))
            print(f"{outcome:8} {mutant.check['file']}:{mutant.line} {mutant.name} {by}", flush=True)
        counts[mutant.check["area"]][outcome] += 1
    for area, count in counts.items():
        print(f"{area}: {', '.join(f'{number} {outcome}' for outcome, number in sorted(count.items()))}")
    if any(it["survived"] for it in counts.values()):
        fail("a check can be broken and no test fails", "add a test, or exclude the mutant in checks.toml with the reason")


main()
