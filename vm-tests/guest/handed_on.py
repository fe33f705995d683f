"""Connects, leaves the connection to a child in a session of its own, and ends. The child prints the daemon's status.

Run it as a shell's child, with standard output on a pipe. Once the child says `alone`, it waits for a line of input.
"""

import json
import os
import sys
import time

from raw_client import call, connect

connection = connect()
parent = os.getpid()
if os.fork():
    os._exit(0)
os.setsid()
while True:
    try:
        os.kill(parent, 0)
    except ProcessLookupError:
        break
    time.sleep(0.01)
print("alone", flush=True)
sys.stdin.readline()
print(json.dumps(call(connection, "status")["Ok"]), flush=True)
