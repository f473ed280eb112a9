"""All that a plugin may import, beside `mottrack` itself and the modules that docs/plugins.md lists.

``api.pyi`` has the names. Each is imported on first use, so that a plugin loads only what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub("mottrack", __file__)
