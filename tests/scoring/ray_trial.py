"""Run inside an empty network namespace: score on Ray, kill workers, then score in one process."""

import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.standins import StandIn
from tests.tryon import COMMAND, by_result

SET_INTERFACE_FLAGS, UP_AND_RUNNING = 0x8914, 0x41


def callers(port):
    """The other processes with a connection to this port. In this namespace, all are ours."""
    rows = [line.split() for line in Path("/proc/self/net/tcp").read_text().splitlines()[1:]]
    sockets = {f"socket:[{row[9]}]" for row in rows if int(row[2].split(":")[1], 16) == port}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if any(str(link.readlink()) in sockets for link in (process / "fd").iterdir()):
                yield int(process.name)


def main(folder, data):
    with socket.socket() as control:
        fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP_AND_RUNNING))
    killed = []
    with StandIn() as server:

        def respond(call):
            if call.number == 13:
                # Every connected worker, so that the one waiting for this reply is among them.
                killed.extend(callers(int(server.url.rpartition(":")[2])))
                for worker in killed:
                    os.kill(worker, signal.SIGKILL)
            return by_result(call)

        def score(out, *flags):
            judge = ["--judge", "compatible:m", "--base-url", server.url, "--rubric", "vton_v1"]
            environment = os.environ | {"JUDGEKIT_CACHE": f"{folder}/cache-{out}"}
            command = [*COMMAND, "score", data, *judge, "--concurrency", "2", "--out", out, *flags]
            subprocess.run(command, cwd=folder, env=environment, stdout=sys.stderr, check=True)

        server.respond = respond
        score("ray", "--ray")
        print(json.dumps({"killed": len(killed), "calls": server.count}))
        score("single")


if __name__ == "__main__":
    main(*sys.argv[1:])
