"""A pytest plugin: each test records its kernels in a folder of its own, inside SUREFUSE_KERNEL_DIR."""

import os

import pytest

from compare_revisions import folder_name


@pytest.fixture(autouse=True)
def own_kernel_folder(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> None:
    folder = os.path.join(os.environ["SUREFUSE_KERNEL_DIR"], folder_name(request.node.nodeid))
    monkeypatch.setenv("SUREFUSE_KERNEL_DIR", folder)
