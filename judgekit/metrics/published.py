"""The published networks behind LPIPS, FID and face identity. No others run under those names."""

import hashlib
import logging
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from judgekit.aliases import StrPath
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

    def file(self, local: StrPath | None) -> Path:
        """`local`, or else the copy in the library's cache, which is downloaded if need be."""
        path = Path(local).expanduser() if local else self._downloaded()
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


@dataclass(frozen=True)
class HubWeights(PublishedWeights):
    """A file on the Hugging Face hub, whose client knows the user's mirror and cache."""

    repository: str

    @classmethod
    def of(cls, repository: str, name: str, sha256: str) -> Self:
        return cls(f"https://huggingface.co/{repository}/resolve/main/{name}", sha256, repository)

    def _downloaded(self) -> Path:
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self.repository, self.name))
        except OSError as error:
            raise Stopped(
                f"Cannot download {self.url}. Fetch it on another machine, and name the file in "
                f"the metric's options in judgekit.toml. The cause: {error.__cause__ or error}"
            ) from None


def missing_library(purpose: str, module: str, package: str) -> str | None:
    return None if find_spec(module) else str(missing_extra(purpose, "paper", package))
