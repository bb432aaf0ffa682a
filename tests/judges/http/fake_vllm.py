"""Plays `vllm serve`: notes how it was started, starts a worker, and serves the stand-in."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

arguments = sys.argv[1:]
flags = dict(itertools.pairwise(arguments))
if flags["--max-model-len"] != "auto" and (words := os.environ.get("FAKE_VLLM_ERROR")):
    sys.exit(f"(APIServer pid=1) {words}\nRuntimeError: Engine core initialization failed.")

# As stubborn as a worker that is stuck in a GPU call.
worker = subprocess.Popen(
    ["sleep", "300"], preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN)
)
seen = {"arguments": arguments, "environment": dict(os.environ), "pids": [os.getpid(), worker.pid]}
Path("started.json").write_text(json.dumps(seen))
print("INFO Starting to load model", flush=True)
if not os.environ.get("FAKE_VLLM_HANG"):
    from tests.standins import StandIn

    StandIn(port=int(flags["--port"])).__enter__()
threading.Event().wait()
