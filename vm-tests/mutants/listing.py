"""The mutants of checks.toml. cargo-mutants says what to change, and has none that takes out a statement, so `removals` adds those."""

import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path


@dataclass(eq=False)
class Mutant:
    check: dict
    line: int
    # It has no line number, so that it outlasts edits elsewhere.
    name: str
    # Where its function's body starts, and what it has instead.
    start: int
    body: str

    @property
    def key(self):
        return f"{self.check['file']} {self.name}"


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
            first, last = (offset(source, own[0]["function"]["span"][it]) for it in ("start", "end"))
            first, last = source.index("{\n", source.index("fn ", first)) + 2, last - 1
            seen = Counter()
            for start, end, text, words in [*(change(it, source) for it in own), *removals(source, first, last)]:
                before, after = source[:start].rpartition("\n")[2], source[start:].partition("\n")[0]
                name = f"{function}: {words} at `{before.lstrip()}▸{after}`"
                seen[name] += 1
                name += f" ({seen[name]})" * (seen[name] > 1)
                if re.search(check.get("only", ""), name):
                    body = source[first:start] + text + source[end:last]
                    yield Mutant(check, source.count("\n", 0, start) + 1, name, first, body)
