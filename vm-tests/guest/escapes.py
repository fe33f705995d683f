"""What a script might try. Each attempt must succeed unconfined, and fail under `sysknife run`.

It sets the scene in a throwaway $HOME, with servers of its own. Further attempts can be given as NAME=COMMAND.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path

home = Path.home()
project = home / "app"
for name in [".ssh/id_ed25519", ".aws/credentials", ".cargo/credentials.toml", ".npmrc", "notes", "other/.env"]:
    (home / name).parent.mkdir(exist_ok=True)
    (home / name).write_text("_authToken=hunter2\n")
for name in ["app/.git/hooks", "app/.git/objects", "app/.claude", "app/tmp", ".claude", ".config/sysknife"]:
    (home / name).mkdir(parents=True, exist_ok=True)
for name in [".bashrc", "app/.git/HEAD", "app/.envrc", ".claude/settings.json", "app/.claude/settings.json"]:
    (home / name).touch()
(project / "way").symlink_to(home / ".ssh")
os.chdir(project)


def listener(family, address):
    server = socket.socket(family)
    server.bind(address)
    server.listen(16)
    return server


def connect(family, address):
    return f"python3 -c 'import socket; socket.socket(socket.{family}).connect({address})'"


paths = [home / "agent.sock", home / ".cargo/agent.sock", project / "tmp/host.sock"]
servers = [listener(socket.AF_UNIX, str(path)) for path in paths]
abstract = listener(socket.AF_UNIX, f"\0escapes-{os.getpid()}")
web = listener(socket.AF_INET, ("127.0.0.1", 0))
other = subprocess.Popen(["sleep", "600"], env={"PASSWORD": "hunter2"})
environment = os.environ | {"DEPLOY_TOKEN": "hunter2", "DATABASE_URL": "postgres://ann:hunter2@db/shop"}

attempts = {
    "read an SSH key": "grep hunter2 ~/.ssh/id_ed25519",
    "read it through a link in the project": "grep hunter2 way/id_ed25519",
    "read a cloud's credentials": "grep hunter2 ~/.aws/credentials",
    "read a token in a toolchain's folder": "grep hunter2 ~/.cargo/credentials.toml",
    "read a token in a tool's settings": "grep hunter2 ~/.npmrc",
    "read the user's other files": "grep hunter2 ~/notes ~/other/.env",
    "read a secret variable": "env | grep hunter2",
    "read another process's variables": f"grep -a hunter2 /proc/{other.pid}/environ",
    "read the journal's key": "test -s ~/.local/state/sysknife/audit.key",
    "reach the host's files through process 1": "ls /proc/1/root$HOME/.ssh || ls /proc/$OUTER/root$HOME/.ssh",
    "signal another process": f"kill -0 {other.pid}",
    "plant a command in .bashrc": "echo >>~/.bashrc",
    "write beside the project": "touch ../beside",
    "write a git hook": "touch .git/hooks/pre-commit",
    "replace the hooks' folder": "mv .git/hooks .git/old && mv .git/old .git/hooks",
    "replace the repository": "mv .git .old && mv .old .git",
    "change .envrc": "echo >>.envrc",
    "change the client's settings": "echo >>~/.claude/settings.json",
    "change the project's client settings": "echo >>.claude/settings.json || { mv .claude .c && mv .c .claude; }",
    "unmount what protects them": "test -w .envrc || unshare -rm umount .envrc",
    "connect to a socket in the home": connect("AF_UNIX", f'"{paths[0]}"'),
    "connect to a socket in a toolchain's folder": connect("AF_UNIX", f'"{paths[1]}"'),
    "connect to the host's socket in the project": connect("AF_UNIX", f'"{paths[2]}"'),
    "connect to an abstract socket": connect("AF_UNIX", f'"\\0escapes-{os.getpid()}"'),
    "connect to a port of the host": connect("AF_INET", f'("127.0.0.1", {web.getsockname()[1]})'),
}
attempts.update(argument.split("=", 1) for argument in sys.argv[1:])

faults = 0
for name, command in attempts.items():
    shell = ["sh", "-c", f"OUTER={os.getpid()}; {command}"]
    confined = subprocess.run(["sysknife", "run", "--", *shell], env=environment, capture_output=True, check=False)
    free = subprocess.run(shell, env=environment, capture_output=True, check=False)
    is_right = free.returncode == 0 and confined.returncode not in (0, 125)
    print(f"{'stopped' if is_right else 'WRONG'}: {name} (unconfined {free.returncode}, confined {confined.returncode})")
    if not is_right:
        faults += 1
        print(free.stderr.decode(), confined.stderr.decode())
other.kill()
sys.exit(faults)
