"""The command's tensor files, against the libraries that define their formats."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import surefuse

# The build puts the package in python/, beside the command.
COMMAND = Path(surefuse.__file__).parents[2] / "surefuse"

DTYPES = {
    "bool": torch.bool,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "f8e4m3": torch.float8_e4m3fn,
    "f8e5m2": torch.float8_e5m2,
}
VALUES = torch.tensor([[0, 1, 2], [3, 4, 6]])


def transpose_each(folder, dtypes, inputs, out):
    lines = (f"input x_{d}: {d}[2, 3]; y_{d} = transpose(x_{d}); output y_{d}" for d in dtypes)
    (folder / "p.fuse").write_text("\n".join(lines))
    options = [f"--input={given}" for given in inputs]
    subprocess.run(
        [COMMAND, "run", "p.fuse", "--device=cpu", f"--out={out}", *options], cwd=folder, check=True
    )


def test_safetensors_of_every_dtype_go_in_and_out(tmp_path):
    inputs = {f"x_{name}": VALUES.to(dtype) for name, dtype in DTYPES.items()}
    safetensors.torch.save_file(inputs, tmp_path / "in.safetensors", metadata={"format": "pt"})
    transpose_each(tmp_path, DTYPES, ["in.safetensors"], "out.safetensors")

    outputs = safetensors.torch.load_file(tmp_path / "out.safetensors")
    for name, dtype in DTYPES.items():
        assert outputs[f"y_{name}"].dtype == dtype
        assert outputs[f"y_{name}"].tolist() == VALUES.T.to(dtype).tolist()


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("endianness", "<>")
def test_npy_files_of_every_form_go_in_and_out(tmp_path, version, order, endianness):
    arrays = {
        name: VALUES.to(dtype).numpy() for name, dtype in DTYPES.items() if name[:2] not in ("bf", "f8")
    }
    for name, array in arrays.items():
        with open(tmp_path / f"{name}.npy", "wb") as file:
            saved = array.astype(array.dtype.newbyteorder(endianness), order=order)
            np.lib.format.write_array(file, saved, version=(version, 0))
    transpose_each(tmp_path, arrays, [f"x_{name}={name}.npy" for name in arrays], "out")

    for name, array in arrays.items():
        np.testing.assert_array_equal(np.load(tmp_path / "out" / f"y_{name}.npy"), array.T, strict=True)


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("given", ["x=model.pt", "model.pt"])
def test_a_pytorch_checkpoint_is_named_for_what_it_is(tmp_path, is_zip, given):
    torch.save({"x": VALUES}, tmp_path / "model.pt", _use_new_zipfile_serialization=is_zip)
    (tmp_path / "p.fuse").write_text("input x: i64[2, 3]; y = -x; output y")
    command = [COMMAND, "run", "p.fuse", "--input", given]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 2
    assert "PyTorch checkpoint" in result.stderr
