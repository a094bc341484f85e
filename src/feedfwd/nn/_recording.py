"""When a module may overwrite its own temporaries."""

import torch
from torch.autograd import forward_ad


def is_recorded() -> bool:
    """Whether torch is following the operations, to differentiate, batch or compile them."""
    return (
        torch.is_grad_enabled()
        or torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
    )
