"""One random order of inputs, so that a plan, a sample and a stopped run all pick the same ones."""

import hashlib


def lot(seed: int, name: str) -> bytes:
    """A name's place in a random order that depends on no other name, and on no library."""
    return hashlib.sha256(f"{seed} {name}".encode()).digest()
