"""Where in the user's source a node comes from."""

import functools
import os
import re

import torch
from torch import fx

_FRAME = re.compile(r'File "(.+)", line (\d+)')
_PYTORCH = os.path.dirname(torch.__file__) + os.sep


def line_of(node: fx.Node) -> str:
    """Such as `/path/model.py:12`, or nothing if the trace does not say."""
    return _innermost(node.meta.get("stack_trace") or "")


@functools.lru_cache(maxsize=1024)
def _innermost(stack: str) -> str:
    frames = _FRAME.findall(stack)
    outside = [frame for frame in frames if not frame[0].startswith(_PYTORCH)] or frames
    return ":".join(outside[-1]) if outside else ""
