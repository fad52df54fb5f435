"""Names what a benchmark ran on."""

import platform
import re
from pathlib import Path

import torch

import surefuse


def default_device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


def describe(device: str) -> str:
    if device == "cuda":
        model = torch.cuda.get_device_name()
    else:
        found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        model = f"{found[1] if found else platform.machine()}, threads: {torch.get_num_threads()}"
    return f"{model}, Surefuse {surefuse.__version__}, PyTorch {torch.__version__}"
