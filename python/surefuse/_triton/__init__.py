"""Takes Triton's launches from its own JIT. These modules import Triton, so they are imported when needed."""
