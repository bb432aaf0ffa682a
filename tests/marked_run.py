"""A run whose results have a known box and heat map, for the tests of what draws them."""

import json
from pathlib import Path

from PIL import Image

from tests.protocols.cases import one_item
from tests.standins import Answer, fill

BOX = (0.25, 0.5, 0.75, 0.9)
HEAT = {"rows": ["0099", "0099", "0000", "0000"], "meaning": "what neither input explains"}


def write_marked_run(score, server, prose="The hem is short."):
    """One white result of 200 by 400 pixels, with heat in its top right quarter."""

    def respond(call):
        reply = fill(call.schema) | {"critique": prose}
        reply["defects"][0] |= {"tag": "wrong_cut", "box": [round(1000 * side) for side in BOX]}
        return Answer(reply)

    server.respond, data = respond, one_item("vton_v2")
    Image.new("RGB", (200, 400), "white").save(f"{data}/result.png")
    score(rubric="vton_v2", data=data)
    records = Path("run/records.jsonl")
    records.write_text(json.dumps(json.loads(records.read_text()) | {"heat_map": HEAT}) + "\n")
    return "run"
