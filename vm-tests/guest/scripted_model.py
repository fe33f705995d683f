"""A model on loopback that makes the tool calls it is given, for a real coding client.

    scripted_model.py COMMAND...

COMMAND starts the client, and finds the model's address in $MODEL_URL. Each line of standard input is one call,
{"server", "tool", "arguments"}, {"own", "arguments"} or {"shell"}, and is answered by a line {"result"} with what the
client sent back. At the end of the input the model ends its turn. The last line is {"exit", "output"}, the client's own.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Protocol

Json = dict[str, Any]
CLIENT_SECONDS = 300
LAST_WORDS = "The script has ended."


def text_of(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(part.get("text", "") for part in content)
    return content if isinstance(content, str) else json.dumps(content)


class Api(Protocol):
    def results(self, request: Json) -> list[str]:
        """Every tool result in the conversation so far."""

    def events(self, call: Json | None, call_id: str) -> Iterator[Json]:
        """The stream that makes `call`, or that ends the turn."""


class Anthropic:
    def results(self, request: Json) -> list[str]:
        contents = [message["content"] for message in request["messages"] if isinstance(message["content"], list)]
        return [text_of(part["content"]) for parts in contents for part in parts if part["type"] == "tool_result"]

    def events(self, call: Json | None, call_id: str) -> Iterator[Json]:
        if call is None:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}
        else:
            name = "Bash" if "shell" in call else call.get("own") or f"mcp__{call['server']}__{call['tool']}"
            arguments = {"command": call["shell"]} if "shell" in call else call["arguments"]
            block = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
        yield {"type": "message_start", "message": {**message, "usage": usage}}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage}
        yield {"type": "message_stop"}


class OpenAi:
    def results(self, request: Json) -> list[str]:
        return [text_of(item["output"]) for item in request["input"] if item.get("type") == "function_call_output"]

    def events(self, call: Json | None, call_id: str) -> Iterator[Json]:
        item: Json = {"type": "function_call", "call_id": call_id}
        if call is None:
            item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": LAST_WORDS}]}
        elif "shell" in call:
            item |= {"name": "exec_command", "arguments": json.dumps({"cmd": call["shell"]})}
        elif "own" in call:
            item |= {"name": call["own"], "arguments": json.dumps(call["arguments"])}
        else:
            item |= {"namespace": f"mcp__{call['server']}", "name": call["tool"]}
            item["arguments"] = json.dumps(call["arguments"])
        yield {"type": "response.created", "response": {"id": f"resp_{call_id}"}}
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": {"id": f"resp_{call_id}"}}


class Google:
    def results(self, request: Json) -> list[str]:
        parts = [part for content in request["contents"] for part in content["parts"]]
        responses = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
        return [text_of(response.get("output", response.get("error", response))) for response in responses]

    def events(self, call: Json | None, call_id: str) -> Iterator[Json]:
        part: Json = {"text": LAST_WORDS}
        if call is not None:
            name = "run_shell_command" if "shell" in call else call.get("own") or f"mcp_{call['server']}_{call['tool']}"
            arguments = {"command": call["shell"]} if "shell" in call else call["arguments"]
            part = {"functionCall": {"id": call_id, "name": name, "args": arguments}}
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


class ChatCompletions:
    def __init__(self, separator: str) -> None:
        """`separator` is what the client puts between a server's name and a tool's."""
        self.separator = separator

    def results(self, request: Json) -> list[str]:
        return [text_of(message["content"]) for message in request["messages"] if message["role"] == "tool"]

    def events(self, call: Json | None, call_id: str) -> Iterator[Json]:
        delta: Json = {"content": LAST_WORDS}
        if call is not None:
            name = "bash" if "shell" in call else call.get("own") or f"{call['server']}{self.separator}{call['tool']}"
            arguments = {"command": call["shell"], "description": "Run"} if "shell" in call else call["arguments"]
            function = {"name": name, "arguments": json.dumps(arguments)}
            delta = {"tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}]}
        chunk = {"id": f"chat_{call_id}", "object": "chat.completion.chunk", "model": "scripted"}
        yield {**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
        yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}]}


class Cline(ChatCompletions):
    def events(self, call: Json | None, call_id: str) -> Iterator[Json]:
        if call is None:
            # Without a terminal, Cline keeps asking until the model calls this.
            call = {"own": "submit_and_exit", "arguments": {"summary": LAST_WORDS, "verified": True}}
        elif "shell" in call:
            call = {"own": "run_commands", "arguments": {"commands": [call["shell"]]}}
        return super().events(call, call_id)


APIS: dict[str, Api] = {
    "/v1/messages": Anthropic(),
    "/v1/responses": OpenAi(),
    ":streamGenerateContent": Google(),
    "/copilot/chat/completions": ChatCompletions("-"),
    "/cline/chat/completions": Cline("__"),
    "/opencode/chat/completions": ChatCompletions("_"),
}


class Script:
    def __init__(self) -> None:
        self.calls: list[Json | None] = []
        self.lock = threading.Lock()

    def call_after(self, results: list[str]) -> Json | None:
        """A request that the client repeats gets the same call again."""
        with self.lock:
            if len(results) == len(self.calls):
                if results:
                    print(json.dumps({"result": results[-1]}), flush=True)
                self.calls.append(json.loads(sys.stdin.readline() or "null"))
            return self.calls[len(results)]


class Handler(BaseHTTPRequestHandler):
    script = Script()

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api = next((api for end, api in APIS.items() if self.path.partition("?")[0].endswith(end)), None)
        if api is None:
            self.send_error(404)
            return
        results = api.results(request)
        # A request without tools is the client's own, such as for a title.
        call = self.script.call_after(results) if request.get("tools") else None
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in api.events(call, f"call_{len(results)}"):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    # Not a pipe, which a process that the client leaves behind would hold open.
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        client = subprocess.run(
            ["timeout", "--kill-after=5", str(CLIENT_SECONDS), *sys.argv[1:]],
            env={**os.environ, "MODEL_URL": f"http://127.0.0.1:{server.server_port}"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            check=False,
        )
        output.seek(0)
        print(json.dumps({"exit": client.returncode, "output": output.read()}), flush=True)


main()
