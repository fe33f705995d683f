"""The daemon's wire protocol with none of the `sysknife` command's manners."""

import json
import os
import socket
import struct


def connect():
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(os.environ.get("SYSKNIFE_SOCKET", "/run/sysknife/daemon.sock"))
    return connection


def receive(connection):
    (length,) = struct.unpack(">I", connection.recv(4, socket.MSG_WAITALL))
    return json.loads(connection.recv(length, socket.MSG_WAITALL))


def call(connection, request):
    body = json.dumps(request).encode()
    connection.sendall(struct.pack(">I", len(body)) + body)
    return receive(connection)
