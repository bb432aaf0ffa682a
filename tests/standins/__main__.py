import argparse
import threading

from tests.standins import Answer, StandIn

parser = argparse.ArgumentParser(description="Serve stand-in model APIs on loopback.")
parser.add_argument("--port", type=int, default=0)
parser.add_argument("--delay", type=float, default=0, help="seconds that each call takes")
arguments = parser.parse_args()

with StandIn(port=arguments.port, record=False) as server:
    server.respond = lambda call: Answer(delay=arguments.delay)
    print(server.url, flush=True)
    threading.Event().wait()
