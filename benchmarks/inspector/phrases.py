"""Write the vectors of the inspector's phrases into the package, with SigLIP 2's text model.

python benchmarks/inspector/phrases.py
"""

import numpy as np
import torch
import transformers

from judgekit.metrics.encoder import load_pretrained
from judgekit.metrics.inspector.maps import unit
from judgekit.metrics.inspector.models import SIGLIP
from judgekit.metrics.inspector.phrases import VECTORS, all_phrases


def embed(phrases):
    model = load_pretrained(SIGLIP, "SiglipTextModel")
    tokenizer = transformers.AutoTokenizer.from_pretrained(SIGLIP)
    captions = [f"a photo of {phrase}." for phrase in phrases]
    # The model was trained on captions padded to this length, and reads the last position.
    batch = tokenizer(captions, padding="max_length", max_length=64, return_tensors="pt")
    with torch.inference_mode():
        return unit(model(**batch.to(model.device)).pooler_output.cpu().numpy())


if __name__ == "__main__":
    phrases = all_phrases()
    np.savez_compressed(VECTORS, phrases=phrases, vectors=embed(phrases).astype(np.float16))
    print(f"Wrote {len(phrases)} vectors to {VECTORS}.")
