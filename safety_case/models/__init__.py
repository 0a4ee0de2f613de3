"""From a model's section in the case to a `Runtime` that runs it.

`checkpoints` finds and loads weights, and `factory` builds the user's module. `identity` reads an
exported one, and digests the code and files that decide the outputs of either. `runtimes` runs
them, on one of the `devices`, with the arithmetic of `precision`. `training` makes checkpoints
for the built-in `architectures`. Importing this package loads no torch, but most of its modules do.
"""

import lazy_loader

# The interface is listed in `__init__.pyi`. Each name loads when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
