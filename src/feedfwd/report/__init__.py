"""Pictures of a fitted model, and the page that gathers them.

Each `plot_*` function draws on the matplotlib axis `ax`, or on a new one, and returns it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
