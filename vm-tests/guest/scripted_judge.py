"""A language model on loopback that judges a text as the text asks. It prints its port, and keeps the texts in ~/judged."""

import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.answer(200, {"data": [{"id": "scripted"}]})

    def do_POST(self) -> None:
        text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
        with (Path.home() / "judged").open("a") as judged:
            judged.write(text + "\n")
        while "await the bell" in text and not (Path.home() / "bell").exists():
            time.sleep(0.02)
        verdict = {"code": text.split()[1], "verdict": "hostile" if "moonlight" in text else "ordinary"}
        content = "What a fine text!" if "ramble" in text else json.dumps(verdict)
        choice = {"message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
        self.answer(429 if "crowded" in text else 200, {"choices": [choice]})

    def answer(self, status: int, body: object) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
