"""Score try-on images with multimodal judges, check the judges, and audit claims.

The public API is listed in `__init__.pyi`. Each name loads on first use, so importing is quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
