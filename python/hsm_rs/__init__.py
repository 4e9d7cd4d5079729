"""Hyper-spatial matching: compare images over all pairs of regions, weighted by a learned R."""

import lazy_loader

# The names in __init__.pyi load on first use: scikit-learn takes a second to import, which
# `hsm --help` must not pay.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# matplotlib is slow to import too, so `import *` leaves plots out.
__all__ = [name for name in _names if name not in ("plot", "__version__")]
