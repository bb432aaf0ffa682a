"""What `[judges.NAME.options]` may hold for backend `hf`."""

from typing import Literal

from judgekit.config import Settings


class TransformersOptions(Settings):
    device: str | None = None
    """`cuda`, `cuda:1`, `mps` or `cpu`. By default, the fastest one present."""
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    revision: str | None = None
    tiles: bool = False
    """Let models that split an image into tiles do so: finer detail, many times the work."""
