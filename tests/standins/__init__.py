"""A loopback server that stands in for Chat Completions, OpenAI, Anthropic and Gemini.

By default it answers any JSON schema with a valid object, and any other request with "yes":

    with StandIn() as server:
        settings = JudgeSettings(base_url=server.url_for("openai"))   # or --base-url
        ...
        server.count        # model calls so far, batch rows included
        server.calls        # each as a `Call`: .format, .body, .headers, .schema, .images, .text
        server.peak         # the most calls that were in flight at once

Script it with a queue of outcomes for the next calls, or with a function for all the others:

    server.script(Fault(429, wait=0.1), Answer("not JSON"), Answer(stop="refused"), DROP, HTML)
    server.respond = lambda call: Answer(fill(call.schema, level=call.number % 5 + 1), delay=0.05)

The file and batch APIs answer each row in the same way. `server.hold_batches = True` keeps jobs
running, `server.jobs` and `server.files` are what is still stored, `server.submitted` counts the
jobs ever made, and `server.fail("POST /v1/batches", Fault(500))` fails one such request.
With `server.queue_rows` set, a job that would pass that many running rows is turned away.

The paths of Azure, Bedrock and Vertex AI are served too, and Chat Completions under any prefix.

For long runs use `StandIn(record=False)`, which keeps no calls, or a process of its own:
`python -m tests.standins [--delay SECONDS]` prints its address, and `GET /stats` gives the counts.
"""

from tests.standins.outcomes import DROP, HTML, Answer, Call, Endless, Fault, Raw, fill
from tests.standins.server import StandIn

__all__ = ["DROP", "HTML", "Answer", "Call", "Endless", "Fault", "Raw", "StandIn", "fill"]
