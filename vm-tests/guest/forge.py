"""A web server on loopback. It prints its port, and serves the folder that it is started in.

Paths under /git/ are git's repositories in that folder, and need the login ann:sesame. With a certificate and a key as
arguments, it speaks HTTPS. Each request is noted in the file `requests`.
"""

import base64
import http.server
import os
import ssl
import subprocess
import sys


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        with open("requests", "a") as notes:
            print(self.requestline, file=notes)

    def do_GET(self):
        if self.path.startswith("/git/"):
            self.do_POST()
        else:
            super().do_GET()

    def do_POST(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"ann:sesame").decode():
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
            self.end_headers()
            return
        path, _, query = self.path.removeprefix("/git").partition("?")
        variables = {
            "GIT_PROJECT_ROOT": os.getcwd(),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "ann",
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        answer = subprocess.check_output(["git", "http-backend"], input=self.body(), env=os.environ | variables)
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer.partition(b"\r\n\r\n")[2])))
        self.flush_headers()
        self.wfile.write(answer)

    def body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if len(sys.argv) > 1:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*sys.argv[1:])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
