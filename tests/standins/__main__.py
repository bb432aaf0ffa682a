import argparse
import threading
import zlib

from tests.standins import Answer, StandIn, fill

parser = argparse.ArgumentParser(description="Serve stand-in model APIs on loopback.")
parser.add_argument("--port", type=int, default=0)
parser.add_argument("--delay", type=float, default=0, help="seconds that each call takes")
parser.add_argument("--by-result", action="store_true", help="let the level depend on the result")
arguments = parser.parse_args()


def respond(call):
    if not arguments.by_result:
        return Answer(delay=arguments.delay)
    level = zlib.crc32(call.images[-1]) % 5 + 1
    return Answer(fill(call.schema, level), usage=(4000, 100), delay=arguments.delay)


with StandIn(port=arguments.port, record=False) as server:
    server.respond = respond
    print(server.url, flush=True)
    threading.Event().wait()
