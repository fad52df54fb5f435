import os

import pytest
import torch
from torch._functorch import config as aot_config

from surefuse import _devices

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]

torch.backends.cudnn.allow_tf32 = False


def pytest_addoption(parser):
    parser.addoption("--samples", type=int, help="at most this many of OpInfo's for an operator and a dtype")
    parser.addoption("--programs", default="0:24", metavar="FIRST:END", help="seeds of generated programs")
    parser.addoption(
        "--thorough", action="store_true", help="all of PyTorch's OpInfo samples, and every model"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("thorough"):
        items[:] = [item for item in items if item.get_closest_marker("thorough") is None]


@pytest.hookimpl(trylast=True)
def pytest_runtest_logreport(report):
    """After a kernel has trapped, all CUDA calls of the process fail. pytest-xdist replaces one that ends."""
    if report.failed and "PYTEST_XDIST_WORKER" in os.environ and torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            os._exit(1)


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(autouse=True, scope="session")
def empty_caches(tmp_path_factory):
    """Graphs are not cached, so that each test reaches the passes, which it may have patched."""
    with pytest.MonkeyPatch.context() as patch, aot_config.patch(enable_autograd_cache=False):
        for variable in ("SUREFUSE_CACHE_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
            patch.setenv(variable, str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def fresh_state():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture(params=["sim", *DEVICES])
def tiled(request, monkeypatch):
    """The device of tensors whose products and attention get kernels of tiles."""
    if request.param == "sim":
        monkeypatch.setitem(_devices.NAMES, _devices.CPU, "sim")
    return "cpu" if request.param == "sim" else request.param
