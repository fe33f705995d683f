"""One build that holds every mutant, since a build for each would take hours.

A function starts with a branch for each of its mutants, which is taken if the number in MARK is that mutant's. The number is
changed in the built programs, because no variable or file would reach a worker on a test host.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from listing import fail

MARK = "the mutant that is switched on: "
NONE = "0000"
# For the unit tests of a program or a library.
OPTIONS = {"sysknifed": ("--bin", "sysknifed"), "sysknife_supervisor": ("--lib",), "sysknife_catalogue": ("--lib",)}


class Programs:
    def __init__(self, mutants, targets):
        self.sources = {file: Path(file).read_text() for file in {it.check["file"] for it in mutants}}
        self.numbers = {mutant: f"{number:04}" for number, mutant in enumerate(mutants, 1)}
        while not self.compiles():
            pass
        built = {it["target"]["name"]: it["executable"] for it in cargo("build", "--bins") if it.get("executable")}
        tests = [word for option in {OPTIONS.get(it, ("--test", it)) for it in targets} for word in option]
        self.tests = {
            it["target"]["name"]: it["executable"]
            for it in cargo("test", "--no-run", *tests)
            if it.get("executable") and it["profile"]["test"]
        }
        mark = re.compile((MARK + r"(\d{4})").encode())
        paths = [*built.values(), *self.tests.values()]
        self.places = {path: [it.start(1) for it in mark.finditer(Path(path).read_bytes())] for path in paths}

    def compiles(self):
        """Otherwise it drops the mutants that the compiler has objected to."""
        branches = {file: self.write(file) for file in self.sources}
        messages = [it["message"] for it in cargo("build", "--bins", "--keep-going") if "message" in it]
        errors = [it for it in messages if it["level"] == "error" and it["spans"]]
        for error in errors:
            lines = [line for span in error["spans"] if span["is_primary"] for line in lines_of(span)]
            at_fault = [it for file, line in lines for it, span in branches.get(file, ()) if line in span]
            if not at_fault:
                fail(f"this is no mutant's fault:\n{error['rendered']}", "correct it, or take the function out of checks.toml")
            self.numbers.pop(at_fault[0], None)
        return not errors

    def write(self, file):
        """Returns each mutant with the lines of its branch."""
        source, text, copied, branches = self.sources[file], "", 0, []
        for mutant in sorted((it for it in self.numbers if it.check["file"] == file), key=lambda it: it.start):
            text, copied = text + source[copied : mutant.start], mutant.start
            first = text.count("\n") + 1
            text += f'if std::hint::black_box("{MARK}{NONE}").ends_with("{self.numbers[mutant]}") {{ return {{\n{mutant.body}}}; }}\n'
            branches.append((mutant, range(first, text.count("\n") + 1)))
        text += source[copied:]
        if Path(file).read_text() != text:
            Path(file).write_text(text)
        return branches

    def switch_to(self, mutant):
        for path, places in self.places.items():
            if places:
                with opened(path) as file:
                    for place in places:
                        os.pwrite(file.fileno(), self.numbers.get(mutant, NONE).encode(), place)

    def command(self, target):
        return ["sudo", "-n"] * (target == "host" and os.geteuid() != 0) + [self.tests[target]]


def opened(program):
    try:
        return open(program, "r+b")
    except OSError:
        # A test has left it running.
        os.replace(shutil.copy(program, f"{program}.copy"), program)
        return open(program, "r+b")


def cargo(*arguments):
    """With --workspace, the features are always the same."""
    command = ["cargo", *arguments, "--quiet", "--locked", "--workspace", "--message-format=json"]
    return [json.loads(it) for it in subprocess.run(command, capture_output=True, text=True).stdout.splitlines()]


def lines_of(span):
    yield span["file_name"], span["line_start"]
    if span["expansion"]:
        yield from lines_of(span["expansion"]["span"])
