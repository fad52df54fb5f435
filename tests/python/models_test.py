import copy
import re

import pytest
import torch
import transformers

from comparing import new_report

VOCABULARY = 211
ENCODER = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 72}
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


def gpt2():
    sizes = {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 64, "bos_token_id": 0, "eos_token_id": 0}
    dropout = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
    return transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=VOCABULARY, use_cache=False, **sizes, **dropout)
    )


def llama():
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY, num_key_value_heads=2, use_cache=False, **ENCODER
    )
    return transformers.LlamaForCausalLM(config)


def bert():
    return transformers.BertForMaskedLM(
        transformers.BertConfig(vocab_size=VOCABULARY, **ENCODER, **NO_DROPOUT)
    )


def t5():
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 72, "num_layers": 2, "num_heads": 4}
    config = transformers.T5Config(
        vocab_size=VOCABULARY, dropout_rate=0.0, decoder_start_token_id=0, use_cache=False, **sizes
    )
    return transformers.T5ForConditionalGeneration(config)


def vit():
    config = transformers.ViTConfig(image_size=16, patch_size=4, num_labels=5, **ENCODER, **NO_DROPOUT)
    return transformers.ViTForImageClassification(config)


def resnet():
    config = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type="basic", num_labels=5
    )
    return transformers.ResNetForImageClassification(config)


def batch_for(model, batch, length):
    if model.main_input_name == "pixel_values":
        return {"pixel_values": torch.randn(batch, 3, 16, 16), "labels": torch.randint(5, (batch,))}
    tokens = torch.randint(VOCABULARY, (batch, length))
    mask = torch.ones_like(tokens)
    mask[0, -2:] = 0
    return {"input_ids": tokens, "attention_mask": mask, "labels": tokens.masked_fill(mask == 0, -100)}


def train_beside_eager(make_model, device, shapes, tolerance, autocast=False):
    eager = make_model().to(device).train()
    ours = copy.deepcopy(eager)
    runners = [eager, torch.compile(ours, backend="surefuse")]
    optimizers = [torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9) for model in (eager, ours)]
    for shape in shapes:
        batch = {name: value.to(device) for name, value in batch_for(eager, *shape).items()}
        losses = []
        for runner, optimizer in zip(runners, optimizers, strict=True):
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=autocast):
                losses.append(runner(**batch).loss)
            losses[-1].backward()
            optimizer.step()
        torch.testing.assert_close(losses[1], losses[0], rtol=tolerance, atol=0)
        expected, got = (
            {name: each.grad for name, each in model.named_parameters()} for model in (eager, ours)
        )
        largest = max(gradient.abs().max().item() for gradient in expected.values() if gradient is not None)
        torch.testing.assert_close(got, expected, rtol=tolerance, atol=tolerance * largest / 10)
    torch.testing.assert_close(ours.state_dict(), eager.state_dict(), rtol=tolerance, atol=tolerance)


SLOW_MODELS = [pytest.param(model, marks=pytest.mark.thorough) for model in (gpt2, bert, t5, vit, resnet)]


@pytest.mark.parametrize("make_model", [llama, *SLOW_MODELS])
def test_trains_as_eager_does_while_shapes_change(make_model, device):
    with new_report() as report:
        train_beside_eager(make_model, device, [(2, 9), (3, 12), (5, 7), (3, 12)], tolerance=2e-4)
    fused = sum(len(region.operators) for region in report().regions)
    print(f"{fused} operators fused;", re.sub(r"\s+", " ", str(report()).partition("Left to PyTorch:")[2]))
    assert fused / (fused + len(report().fallbacks)) >= 0.97, report()


@pytest.mark.thorough
@pytest.mark.parametrize("make_model", [gpt2, llama])
def test_trains_under_autocast(make_model, device):
    train_beside_eager(make_model, device, [(2, 9), (2, 9)], tolerance=5e-2, autocast=True)
