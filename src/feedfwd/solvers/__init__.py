"""Ways to fit a module. Each is a function that returns a `Solution`.

The modules without an underscore hold further parts for the recipes, and may change.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
