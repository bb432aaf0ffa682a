"""The two frozen models. DINOv2 says which patches correspond, and SigLIP 2 what they show."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from judgekit.metrics import encoder
from judgekit.metrics.inspector.maps import Map, unit

SIGLIP = "google/siglip2-base-patch16-224"
_SIGLIP_SIDE, _SIGLIP_GRID = 224, 14
_PATCHES = 432
"""DINOv2 sees an image of any shape as about this many patches: 18 by 24 for a portrait."""


@dataclass(frozen=True)
class Embedding:
    whole: Map
    cells: Map
    """A map with one embedding for each patch."""


class Models:
    """Each loads when it is first needed. Every vector has length 1."""

    def __init__(self) -> None:
        self._dino = encoder.Encoder(encoder.DEFAULT_EXTRACTOR, None)
        self._siglip: Any = None

    def patches(self, image: Image.Image) -> Map:
        scale = np.sqrt(_PATCHES / (image.width * image.height))
        across, down = (int(np.clip(round(side * scale), 4, 64)) for side in image.size)
        sized = image.resize((across * encoder.PATCH, down * encoder.PATCH))
        return unit(self._dino.tokens(sized)[1:]).reshape(down, across, -1)

    def embedding(self, image: Image.Image) -> Embedding:
        self._siglip = model = self._siglip or encoder.load_pretrained(SIGLIP, "SiglipVisionModel")
        import torch

        pixels = np.asarray(image.resize((_SIGLIP_SIDE, _SIGLIP_SIDE)), np.float32) / 127.5 - 1
        with torch.inference_mode():
            batch = torch.from_numpy(pixels.transpose(2, 0, 1)[None]).to(model.device)
            output = model(pixel_values=batch)
            # Pooling each patch alone puts it into the space of the phrases.
            cells = model.head(output.last_hidden_state[0][:, None]).cpu().numpy()
            whole = output.pooler_output[0].cpu().numpy()
        return Embedding(unit(whole), unit(cells).reshape(_SIGLIP_GRID, _SIGLIP_GRID, -1))
