"""The least that a client can do: read three files, post them, parse the reply, keep nothing."""

import asyncio
import base64
import csv
import json
import sys
from pathlib import Path

import httpx2


async def main(folder: Path, url: str) -> None:
    asked = json.loads((folder / "request.json").read_text())
    rows = csv.DictReader((folder / "manifest.csv").read_text().splitlines())
    form = {"type": "json_schema", "json_schema": {"name": "grade", "schema": asked["schema"]}}

    def image(name: str) -> dict:
        encoded = base64.b64encode((folder / name).read_bytes()).decode()
        return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{encoded}"}}

    async def work() -> None:
        # A client each: one pool of 64 connections spends its time scanning them.
        async with httpx2.AsyncClient(trust_env=False, timeout=180, verify=False) as client:
            for row in rows:
                content = [{"type": "text", "text": asked["instructions"]}]
                content += [image(row[role]) for role in ("person", "garment", "result")]
                messages = [{"role": "user", "content": content}]
                body = {"model": "stand-in", "messages": messages, "response_format": form}
                reply = await client.post(f"{url}/v1/chat/completions", json=body)
                json.loads(reply.json()["choices"][0]["message"]["content"])

    await asyncio.gather(*(work() for _ in range(64)))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2]))
