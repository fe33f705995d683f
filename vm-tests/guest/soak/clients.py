"""The four kinds of client. Each operation has a name of its own, by which its row is found afterwards."""

import json
import struct
import subprocess
import time
from pathlib import Path

from raw_client import call, connect

WORK = Path("/srv/work")
# What was acknowledged, as [kind, name], and how often each kind was turned away.
acknowledged = []
refused = []


class Gone(Exception):
    """The program was killed."""


class Client:
    def __init__(self, user, is_victim):
        self.user, self.is_victim, self.process = user, is_victim, None

    def start(self, *arguments):
        environment = {
            "PATH": "/usr/local/bin:/usr/bin",
            "HOME": f"/home/{self.user}",
            "XDG_STATE_HOME": f"/srv/disk/{self.user}",
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        account = {"user": self.user, "group": self.user, "extra_groups": ["sysknife"]}
        self.process = subprocess.Popen(["sysknife", *arguments], cwd=WORK, env=environment, **pipes, **account)

    def note(self, kind, name, is_acknowledged):
        if is_acknowledged:
            acknowledged.append([kind, name])
        else:
            refused.append(kind)


class Hook(Client):
    pause = 5

    def operate(self, name):
        payload = {"hook_event_name": "PreToolUse", "permission_mode": "default", "cwd": str(WORK)}
        payload |= {"tool_name": "Bash", "tool_input": {"command": f"cat {name}"}}
        self.start("hook")
        objection, _ = self.process.communicate(json.dumps(payload).encode())
        self.note("hook", name, self.process.returncode == 0 and not objection)


class Mcp(Client):
    arguments = ("mcp",)

    def request(self, method, params):
        self.requests += 1
        try:
            message = {"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()
            while (answer := json.loads(self.process.stdout.readline())).get("id") != self.requests:
                pass
        except (OSError, ValueError):
            self.process.communicate()
            self.process = None
            raise Gone from None
        return answer.get("result", {"isError": True})

    def tool(self, name, **arguments):
        """None if the call was turned away."""
        try:
            if not self.process:
                self.start(*self.arguments)
                self.requests, client = 0, {"name": "soak", "version": "1"}
                self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
            result = self.request("tools/call", {"name": name, "arguments": arguments})
        except Gone:
            return None
        return None if result.get("isError") else result.get("structuredContent", result)


class Proxied(Mcp):
    pause = 0.8
    arguments = ("proxy", "--", "python3", "/opt/guest/toy_server.py")

    def operate(self, name):
        self.note("proxied", name, self.tool("read_file", path=str(WORK / name)))


class Reader(Mcp):
    pause = 0.8

    def operate(self, name):
        (WORK / name).write_text("text\n")
        self.note("read", name, self.tool("read", action="file.read", args={"path": str(WORK / name)}))
        (WORK / name).unlink()


class Planner(Mcp):
    pause = 10

    def operate(self, name):
        """Takes one plan to its end, retrying as an agent would."""
        steps = [
            {"action": "file.write", "args": {"path": f"/srv/written/{name}", "content": ""}},
            {"action": "service.restart", "args": {"unit": f"count@{name}"}},
        ]
        proposal = self.tool("plan", reason=name, steps=steps)
        txn, state = (proposal["txn"], proposal["state"]) if proposal else (None, None)
        self.note("proposed", txn, proposal)
        while state in ("proposed", "approved", "running"):
            if state == "proposed":
                self.note("approved", txn, approve(txn))
            answer = self.tool("execute", txn=txn, wait_seconds=0 if state == "proposed" else 5)
            if not answer or answer["state"] == "proposed":
                time.sleep(1)
            state = answer["state"] if answer else state
        if txn:
            self.note(state, txn, True)


def approve(txn):
    """As root, at this program's terminal."""
    try:
        with connect() as connection:
            review = call(connection, {"review": {"txn": txn}}).get("Ok")
            answer = review and {"txn": txn, "digest": review["digest"], "word": review["word"]}
            return answer and "Ok" in call(connection, {"approve": answer})
    except (OSError, ValueError, struct.error):
        return False
