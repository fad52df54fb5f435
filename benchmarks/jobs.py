"""Whole models as `transformers` and `timm` define them, with random weights.

A job takes a function such as `torch.compile`, and a device. It gives a function that does one step and
returns a tensor. A training step is a forward and a backward pass, with no optimizer.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

# By name, so that they are loaded once, before the benchmark forks.
from transformers import (
    BertConfig,
    BertModel,
    GPT2Config,
    GPT2LMHeadModel,
    LlamaConfig,
    LlamaForCausalLM,
    Qwen3MoeConfig,
    Qwen3MoeForCausalLM,
    StaticCache,
    T5Config,
    T5ForConditionalGeneration,
)

Compile = Callable[[Any], Any]
Step = Callable[[], torch.Tensor]


def _llama(device: str, layers: int, size: int = 2048, vocabulary: int = 128256) -> Any:
    """With 16 layers, it has the shape of Llama 3.2 1B."""
    config = LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=size,
        intermediate_size=4 * size,
        num_hidden_layers=layers,
        num_attention_heads=size // 64,
        num_key_value_heads=size // 256,
        tie_word_embeddings=True,
        max_position_embeddings=8192,
    )
    with torch.device(device):
        return LlamaForCausalLM._from_config(config, dtype=torch.bfloat16)


def _small_llama(device: str, dtype: torch.dtype) -> Any:
    """It has the shape of SmolLM2-135M."""
    config = LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
    )
    with torch.device(device):
        return LlamaForCausalLM._from_config(config, dtype=dtype)


def _mixture(device: str, layers: int) -> Any:
    """Its layers are those of Qwen3-30B-A3B, with half the experts."""
    config = Qwen3MoeConfig(
        vocab_size=32768,
        hidden_size=2048,
        moe_intermediate_size=768,
        num_experts=64,
        num_experts_per_tok=8,
        num_hidden_layers=layers,
        num_attention_heads=32,
        num_key_value_heads=4,
        head_dim=128,
    )
    with torch.device(device):
        return Qwen3MoeForCausalLM._from_config(config, dtype=torch.bfloat16)


def _training(model: Any, loss: Step, device: str, autocast: bool = True) -> Step:
    def step() -> torch.Tensor:
        model.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=autocast):
            value = loss()
        value.backward()
        return value.detach()

    return step


def language(model: Any, compile: Compile, batch: int, length: int, autocast: bool = True) -> Step:
    tokens = torch.randint(model.config.vocab_size, (batch, length), device=model.device)
    loss = compile(lambda: model(input_ids=tokens, labels=tokens, use_cache=False).loss)
    return _training(model.train(), loss, model.device.type, autocast)


def vision(
    name: str,
    batch: int,
    compile: Compile,
    device: str,
    memory_format: torch.memory_format = torch.channels_last,
    **options: Any,
) -> Step:
    import timm

    with torch.device(device):
        model = timm.create_model(name, num_classes=1000, **options).to(memory_format=memory_format)
    images = torch.randn(batch, 3, 224, 224, device=device).contiguous(memory_format=memory_format)
    labels = torch.randint(1000, (batch,), device=device)
    return _training(model, compile(lambda: functional.cross_entropy(model(images), labels)), device)


def _decoding(model: Any, compile: Compile, batch: int, context: int = 512) -> Step:
    """One token after `context` others. The cache is wound back, so that every step does the same work."""
    cache = StaticCache(config=model.config, max_cache_len=2 * context)
    tokens = torch.randint(model.config.vocab_size, (batch, context + 1), device=model.device)
    with torch.no_grad():
        model.eval()(input_ids=tokens[:, :-1], past_key_values=cache, logits_to_keep=1)
    token, position = tokens[:, -1:].clone(), torch.full((batch, 1), context, device=model.device)
    lengths = [layer.cumulative_length for layer in cache.layers]

    def forward(token: torch.Tensor, position: torch.Tensor) -> Any:
        logits = model(input_ids=token, position_ids=position, past_key_values=cache).logits
        for length in lengths:
            length.sub_(1)
        return logits

    step: Step = torch.no_grad()(functools.partial(compile(forward), token, position))
    return step


def _prefill(model: Any, compile: Compile, length: int = 256) -> Step:
    tokens = torch.randint(model.config.vocab_size, (1, length), device=model.eval().device)
    step: Step = torch.no_grad()(
        compile(lambda: model(input_ids=tokens, use_cache=False, logits_to_keep=1).logits)
    )
    return step


def _bert(compile: Compile, device: str) -> Step:
    with torch.device(device):
        model = BertModel(BertConfig()).bfloat16().eval()
    tokens = torch.randint(model.config.vocab_size, (8, 128), device=device)
    step: Step = torch.no_grad()(compile(lambda: model(input_ids=tokens)[0]))
    return step


def _gpt2(device: str) -> Any:
    with torch.device(device):
        return GPT2LMHeadModel(GPT2Config())


def _t5(device: str) -> Any:
    with torch.device(device):
        return T5ForConditionalGeneration(T5Config(decoder_start_token_id=0))


JOBS: dict[str, Callable[[Compile, str], Step]] = {
    "llama_train": lambda compile, device: language(_llama(device, 8), compile, 2, 2048, autocast=False),
    "gpt2_train": lambda compile, device: language(_gpt2(device), compile, 8, 1024),
    "t5_train": lambda compile, device: language(_t5(device), compile, 16, 512),
    "vit_train": functools.partial(vision, "vit_base_patch16_224", 64),
    "swin_train": functools.partial(vision, "swin_tiny_patch4_window7_224", 64),
    "resnet_train": functools.partial(vision, "resnet50", 128),
    "efficientnet_train": functools.partial(vision, "efficientnet_b0", 128),
    "convnext_train": functools.partial(vision, "convnext_tiny", 64),
    "bert_infer": _bert,
    "llama_decode_1": lambda compile, device: _decoding(_llama(device, 16), compile, 1),
    "llama_decode_32": lambda compile, device: _decoding(_llama(device, 16), compile, 32),
    "moe_train": lambda compile, device: language(_mixture(device, 4), compile, 2, 2048, autocast=False),
    "moe_decode_1": lambda compile, device: _decoding(_mixture(device, 8), compile, 1),
    "moe_decode_32": lambda compile, device: _decoding(_mixture(device, 8), compile, 32),
}
CPU_JOBS: dict[str, Callable[[Compile, str], Step]] = {
    "smol_decode": lambda compile, device: _decoding(_small_llama(device, torch.bfloat16), compile, 1, 256),
    "smol_decode_f32": lambda compile, device: _decoding(
        _small_llama(device, torch.float32), compile, 1, 256
    ),
    "smol_prefill": lambda compile, device: _prefill(_small_llama(device, torch.bfloat16), compile),
    "smol_prefill_f32": lambda compile, device: _prefill(_small_llama(device, torch.float32), compile),
    # Small enough to try the benchmark itself.
    "toy_train": lambda compile, device: language(
        _llama(device, 1, 256, 500), compile, 2, 16, autocast=False
    ),
    "toy_decode": lambda compile, device: _decoding(_llama(device, 1, 256, 500), compile, 2, 8),
}
