"""Varied models from `timm` and `transformers`, as training jobs in the sense of `jobs.py`.

Each has few layers, since more would only repeat the same kernels. No scheduler was tuned with those in
`HELD_OUT`.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
import transformers

import jobs
from jobs import Compile, Step

Job = Callable[[Compile, str], Step]

_FORMATS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}
_STAGES = (1, 1, 2, 1)
_DECODER = {
    "hidden_size": 2048,
    "intermediate_size": 5632,
    "num_hidden_layers": 2,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "head_dim": 128,
}


def _vision(name: str, batch: int, **options: Any) -> dict[str, Job]:
    return {
        f"{name.partition('_')[0]}/{label}": functools.partial(
            jobs.vision, name, batch, memory_format=memory_format, **options
        )
        for label, memory_format in _FORMATS.items()
    }


def _language(name: str, head: str, batch: int, length: int, **options: Any) -> dict[str, Job]:
    def job(compile: Compile, device: str) -> Step:
        config = transformers.AutoConfig.for_model(name, **options)
        with torch.device(device):
            model = getattr(transformers, f"AutoModelFor{head}").from_config(config)
        return jobs.language(model, compile, batch, length)

    return {name: job}


def _decoder(name: str, **options: Any) -> dict[str, Job]:
    return _language(name, "CausalLM", 4, 1024, **_DECODER | options)


def _encoder(name: str, **options: Any) -> dict[str, Job]:
    return _language(name, "MaskedLM", 16, 512, num_hidden_layers=2, **options)


TUNED: dict[str, Job] = {
    **_vision("resnet14t", 128),
    **_vision("resnetv2_50d_gn", 64, layers=(1, 1, 1, 1)),
    **_vision("efficientnet_b0", 128),
    **_vision("mobilenetv3_small_100", 256),
    **_vision("densenet121", 64, block_config=(2, 2, 2, 2)),
    **_vision("convnext_tiny", 64, depths=_STAGES),
    **_vision("poolformer_s12", 64),
    **_vision("vit_base_patch16_224", 64, depth=2),
    **_vision("swin_tiny_patch4_window7_224", 64, depths=(2, 2, 2, 2)),
    **_vision("mixer_s16_224", 64),
    **_vision("pvt_v2_b1", 64, depths=(1, 1, 1, 1)),
    **_vision("eva02_small_patch14_224", 64, depth=2),
    **_vision("cait_xxs24_224", 64, depth=2),
    **_vision("vgg11_bn", 32),
    **_vision("edgenext_xx_small", 128),
    **_vision("resmlp_12_224", 64),
    **_decoder("llama"),
    **_decoder("qwen3"),
    **_decoder("gemma2"),
    **_language("gpt2", "CausalLM", 8, 1024, n_layer=2),
    **_language("bloom", "CausalLM", 4, 1024, hidden_size=1024, n_head=16),
    **_language("t5", "Seq2SeqLM", 16, 512, num_layers=2, decoder_start_token_id=0),
    **_encoder("bert"),
    **_encoder("deberta-v2"),
}
HELD_OUT: dict[str, Job] = {
    **_vision("seresnet18", 128, layers=(1, 1, 1, 1)),
    **_vision("mobilenetv2_050", 128),
    **_vision("convnextv2_nano", 64, depths=(1, 1, 1, 1)),
    **_vision("xcit_tiny_12_p16_224", 128, depth=2),
    **_vision("beit_base_patch16_224", 64, depth=2),
    **_vision("gmixer_12_224", 64),
    **_decoder("starcoder2"),
    **_decoder("olmo2"),
    **_decoder("phi"),
    **_language("gpt_neox", "CausalLM", 4, 1024, **_DECODER),
    **_language("opt", "CausalLM", 8, 1024, num_hidden_layers=2),
    **_encoder("electra"),
}
