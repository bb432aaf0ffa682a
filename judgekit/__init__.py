"""Score try-on images with multimodal judges, check the judges, and audit claims."""

from judgekit.version import __version__

__all__ = ["__version__"]
