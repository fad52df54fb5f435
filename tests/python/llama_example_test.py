"""examples/llama on a small random checkpoint, beside `transformers`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
import transformers

from comparing import needs_gpu
from surefuse import _native

BUILD = Path(_native.__file__).parents[2]
LLAMA = BUILD / "examples/llama/llama"
# One ends inside a chunk, one is a single token, and one is still being read while the others go on.
PROMPTS = [[5, 9, 2], [7], [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9]]
TOKENS = 6
SIZES = ["--tokens", TOKENS, "--context", 19, "--batch", 2, "--chunk", 4]

pytestmark = pytest.mark.skipif(not LLAMA.exists() and "CI" not in os.environ, reason="llama is not built")


def run(*words, **variables):
    environment = {**os.environ, **variables}
    return subprocess.run(list(map(str, words)), env=environment, capture_output=True, text=True)


def continuations(folder, prompts, *options, **variables):
    result = run(LLAMA, folder, *SIZES, *options, *prompts, **variables)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    """Its folder, with bf16 weights in several files, and the continuations of the prompts in f32."""
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=96,
        hidden_size=64,
        intermediate_size=80,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        rope_parameters={"rope_type": "default", "rope_theta": 50.0},
        initializer_range=0.2,  # large enough for each token and position to change the result
        eos_token_id=None,
    )
    folder = tmp_path_factory.mktemp("llama")
    model = transformers.LlamaForCausalLM(config)
    for name, weight in model.named_parameters():
        if "norm" in name:
            torch.nn.init.uniform_(weight, 0.5, 1.5)
    model.bfloat16().save_pretrained(folder, max_shard_size="60KB")
    model = transformers.LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)
    texts = [model.generate(torch.tensor([each]), max_new_tokens=TOKENS, do_sample=False) for each in PROMPTS]
    return folder, [text[0, -TOKENS:].tolist() for text in texts]


def edited(folder, copy, **settings):
    shutil.copytree(folder, copy)
    config = json.loads((folder / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | settings))
    return copy


@pytest.mark.parametrize(
    "target", ["cpu", pytest.param("sim", marks=pytest.mark.thorough), pytest.param("cuda", marks=needs_gpu)]
)
def test_it_gives_the_tokens_of_transformers_alone_and_in_a_batch(checkpoint, target):
    folder, expected = checkpoint
    assert continuations(folder, PROMPTS, "--device", target) == expected
    assert continuations(folder, PROMPTS[::-1], "--device", target) == expected[::-1]


def test_a_sequence_stops_at_its_end_token_while_another_goes_on(checkpoint, tmp_path):
    folder, (first, second, _) = checkpoint
    end = next(token for token in first[1:-1] if token not in second)
    ending = edited(folder, tmp_path / "ending", eos_token_id=[end])
    assert continuations(ending, PROMPTS[:2]) == [first[: first.index(end) + 1], second]


def test_it_runs_from_an_exported_cache_with_no_compiler(checkpoint, tmp_path):
    folder, expected = checkpoint
    assert continuations(folder, []) == []
    run(BUILD / "surefuse", "cache", "export", tmp_path / "kernels.bin").check_returncode()

    server = {
        "SUREFUSE_CACHE_DIR": str(tmp_path / "cache"),
        "PATH": str(tmp_path),
        "SUREFUSE_CXX": "no-compiler",
    }
    assert "no-compiler" in run(LLAMA, folder, *SIZES, **server).stderr
    run(BUILD / "surefuse", "cache", "import", tmp_path / "kernels.bin", **server).check_returncode()
    assert continuations(folder, PROMPTS, **server) == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["[1, 2.5]"], "no list of ids"),
        (["[]"], "no list of ids"),
        (["[96]"], "outside the vocabulary"),
        (["[1, -2]"], "outside the vocabulary"),
        (["--context", "32", "[1]"], "exceed --context"),
        (["--batch", "0"], "--batch must be from 1"),
        (["--batch"], "--batch needs a value"),
        (["--beams", "2"], "no option --beams"),
        (["--dtype", "int4"], "not F32, BF16 or F16"),
    ],
)
def test_a_bad_argument_is_named(checkpoint, words, message):
    result = run(LLAMA, checkpoint[0], *words)
    assert result.returncode == 2
    assert message in result.stderr


def test_a_checkpoint_that_it_would_misread_is_refused(checkpoint, tmp_path):
    scaled = edited(checkpoint[0], tmp_path / "scaled", rope_parameters={"rope_type": "llama3"})
    assert "unscaled rotary embeddings" in run(LLAMA, scaled).stderr
    short = edited(checkpoint[0], tmp_path / "short")
    shard = next(short.glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-1])
    assert "past the end of its file" in run(LLAMA, short).stderr
