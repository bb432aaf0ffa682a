"""The published networks behind LPIPS and FID. No other weights may run under those names."""

import hashlib
import logging
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from judgekit.errors import InputError, Stopped, missing_extra

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PublishedWeights:
    url: str
    sha256: str
    """As much of its beginning as the publisher gives."""

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def file(self, local: Path | None) -> Path:
        """`local`, or else the copy in PyTorch's cache, which is downloaded if need be."""
        path = local.expanduser() if local else self._downloaded()
        try:
            with path.open("rb") as opened:
                digest = hashlib.file_digest(opened, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"Cannot read the weights {path}: {error.strerror}.") from None
        if not digest.startswith(self.sha256):
            raise InputError(
                f"{path} is not the published {self.name}, so its figures would compare with no "
                f"paper's. Replace it with {self.url}."
            )
        return path

    def _downloaded(self) -> Path:
        import torch

        path = Path(torch.hub.get_dir(), "checkpoints", self.name)
        if not path.exists():
            log.warning(f"Downloading {self.url}.")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                torch.hub.download_url_to_file(self.url, str(path), self.sha256, progress=False)
            except (OSError, RuntimeError) as error:
                raise Stopped(
                    f"Cannot download {self.url}: {error}. Fetch it on another machine, and save "
                    f"it as {path}."
                ) from None
        return path


def missing_library(purpose: str, module: str, package: str) -> str | None:
    return None if find_spec(module) else str(missing_extra(purpose, "paper", package))
