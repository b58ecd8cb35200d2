"""Whether tensor code is being recorded, and so must not look at any value."""

import torch


def recording() -> bool:
    """True under `torch.compile` and while a CUDA graph is captured. Shortcuts that read values are skipped then."""
    return torch.compiler.is_compiling() or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())
