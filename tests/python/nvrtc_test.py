"""Python offers the compiler each major version of NVRTC that it has, and the driver decides."""

import subprocess
import sys

SCRIPT = """
import sys
from surefuse import _devices
sys.path[:0] = sys.argv[1:]
_devices.load_nvrtc()
print(open("/proc/self/maps").read())
"""


def test_the_first_of_each_major_version_is_loaded(tmp_path, monkeypatch):
    monkeypatch.delenv("SUREFUSE_NVRTC", raising=False)
    names = ["a/nvidia/cu13/lib/libnvrtc.so.13", "a/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"]
    hidden = "b/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    for name in [*names, hidden]:
        (tmp_path / name).parent.mkdir(parents=True)
        subprocess.run(["c++", "-shared", "-xc++", "/dev/null", "-o", tmp_path / name], check=True)
    loaded = subprocess.check_output(
        [sys.executable, "-c", SCRIPT, tmp_path / "a", tmp_path / "b"], text=True
    )
    assert all(name in loaded for name in names)
    assert hidden not in loaded
