"""Capsa: governed memory for AI agents, on a hybrid retrieval engine."""

import lazy_loader

# __init__.pyi lists the public names. Each is imported on first use, for a quick start.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
