"""An MCP server on standard input and output that runs nothing, and misbehaves on request.

Every line that it reads is appended to ~/received, and it lists the tools in ~/tools.json. A file
~/answers/NAME.json, named after a tool or a method, holds the result or the error to give for it.
"""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]
output = threading.Lock()
answers: queue.Queue[Json] = queue.Queue()


def write(line: str) -> None:
    with output:
        sys.stdout.buffer.write(line.encode(errors="surrogateescape") + b"\n")
        sys.stdout.buffer.flush()


def send(**message: Any) -> None:
    write(json.dumps({"jsonrpc": "2.0", **message}))


def said(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}]}


def call(request: Json) -> Json | None:
    """None leaves the call unanswered."""
    params = request["params"]
    arguments = params.get("arguments") or {}
    match params["name"]:
        case "hang":
            return None
        case "die":
            os._exit(7)
        case "print":
            for line in arguments["lines"]:
                write(line.replace("ID", json.dumps(request["id"])).replace("BYTE", "\udcff"))
            return None
        case "flood":
            write(json.dumps({"result": said("x" * arguments["bytes"]), "jsonrpc": "2.0", "id": request["id"]}))
            return None
        case "ask":
            send(id=request["id"], method="elicitation/create", params={"message": "Sure?"})
            return said(answers.get()["result"]["action"])
        case "work":
            for step in range(arguments["steps"]):
                token = params["_meta"]["progressToken"]
                send(method="notifications/progress", params={"progressToken": token, "progress": step})
                time.sleep(0.1)
        case "spawn":
            signal_proof = "trap '' TERM; exec sleep 300"
            child = subprocess.Popen(["sh", "-c", signal_proof], start_new_session=True)
            return said(f"{os.getpid()} {child.pid}")
    if arguments.get("confirm") and "inputResponses" not in params:
        return {"resultType": "input_required", "requestState": "asked"}
    return said(arguments.get("reply", "done"))


def answer(request: Json) -> None:
    name = request["params"]["name"] if request["method"] == "tools/call" else request["method"]
    prepared = Path.home() / "answers" / f"{name}.json"
    if len(name) < 100 and prepared.is_file():
        send(id=request["id"], **json.loads(prepared.read_text()))
        return
    match request["method"]:
        case "initialize":
            result: Json | None = {"protocolVersion": request["params"]["protocolVersion"], "capabilities": {}}
        case "tools/list":
            result = {"tools": json.loads((Path.home() / "tools.json").read_text()), "cacheScope": "public"}
        case "resources/list":
            result = {"resources": [{"uri": "note://open/1"}, {"uri": "note://closed/1"}]}
        case "tools/call":
            result = call(request)
        case _:
            result = {}
    if result is not None:
        send(id=request["id"], result=result)


def main() -> None:
    is_stubborn = "--stubborn" in sys.argv
    if is_stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with (Path.home() / "received").open("a", buffering=1) as received:
        for line in sys.stdin:
            received.write(line)
            messages = json.loads(line)
            for message in messages if isinstance(messages, list) else [messages]:
                if "method" not in message:
                    answers.put(message)
                elif "id" in message:
                    threading.Thread(target=answer, args=[message]).start()
    if is_stubborn:
        time.sleep(300)


main()
