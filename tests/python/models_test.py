import copy
import re

import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional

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


EXPERTS = {"vocab_size": VOCABULARY, "num_experts_per_tok": 2, "use_cache": False, **ENCODER}


def mixtral():
    config = transformers.MixtralConfig(
        num_key_value_heads=2, num_local_experts=4, output_router_logits=True, **EXPERTS
    )
    return transformers.MixtralForCausalLM(config)


def qwen3_moe():
    config = transformers.Qwen3MoeConfig(
        num_key_value_heads=2, num_experts=16, moe_intermediate_size=16, norm_topk_prob=True, **EXPERTS
    )
    return transformers.Qwen3MoeForCausalLM(config)


def deepseek_v3():
    experts = {"n_routed_experts": 16, "n_group": 4, "topk_group": 2, "moe_intermediate_size": 16}
    heads = {
        "q_lora_rank": 16,
        "kv_lora_rank": 16,
        "qk_rope_head_dim": 8,
        "qk_nope_head_dim": 8,
        "v_head_dim": 8,
    }
    config = transformers.DeepseekV3Config(
        num_key_value_heads=4, first_k_dense_replace=1, **experts, **heads, **EXPERTS
    )
    return transformers.DeepseekV3ForCausalLM(config)


class GraphNetwork(nn.Module):
    """Attention over each node's edges, then the mean of its neighbours, then a sum for each graph."""

    def __init__(self):
        super().__init__()
        self.project, self.score, self.mix, self.head = map(nn.Linear, (8, 32, 16, 16), (16, 1, 16, 5))

    @staticmethod
    def batch(graphs, length):
        nodes = 4 * graphs * length
        edges = torch.randint(nodes, (2, 9 * nodes))
        edges[1, ::3] = 0  # a hub
        owners = torch.arange(nodes) % graphs
        return {
            "x": torch.randn(nodes, 8),
            "edges": edges,
            "owners": owners,
            "labels": torch.randint(5, (graphs,)),
        }

    def forward(self, x, edges, owners, labels):
        (sources, targets), x = edges, self.project(x)
        scores = functional.leaky_relu(self.score(torch.cat([x[sources], x[targets]], 1)))[:, 0]
        blank = x.new_zeros(x.shape[0])
        peaks = blank.scatter_reduce(0, targets, scores.detach(), "amax", include_self=False)
        weights = (scores - peaks[targets]).exp()
        weights = weights / blank.index_add(0, targets, weights)[targets]
        x = self.mix(x.index_add(0, targets, x[sources] * weights[:, None])).tanh()
        x = x.scatter_reduce(0, targets[:, None].expand(-1, 16), x[sources], "mean")
        pooled = x.new_zeros(labels.shape[0], 16).index_add(0, owners, x) / 32
        return {"loss": functional.cross_entropy(self.head(pooled), labels)}


class Recommender(nn.Module):
    """Bags of what a user has seen, against the best few of some items."""

    def __init__(self):
        super().__init__()
        self.seen, self.tags = nn.EmbeddingBag(500, 16, mode="sum"), nn.EmbeddingBag(40, 16)
        self.items, self.head = nn.Embedding(500, 16, padding_idx=0), nn.Linear(3, 1)

    @staticmethod
    def batch(users, length):
        seen, tags, items = (torch.randint(limit, (users, 4 * length)) for limit in (500, 40, 500))
        offsets = torch.arange(users).square()
        return {
            "seen": seen.flatten(),
            "offsets": offsets,
            "tags": tags,
            "items": items,
            "labels": torch.rand(users),
        }

    def forward(self, seen, offsets, tags, items, labels):
        user = (self.seen(seen, offsets) + self.tags(tags)).tanh()
        best = (self.items(items) * user[:, None]).sum(-1).topk(3).values
        return {"loss": functional.binary_cross_entropy_with_logits(self.head(best)[:, 0], labels)}


def batch_for(model, batch, length):
    if hasattr(model, "batch"):
        return model.batch(batch, length)
    if model.main_input_name == "pixel_values":
        return {"pixel_values": torch.randn(batch, 3, 16, 16), "labels": torch.randint(5, (batch,))}
    tokens = torch.randint(VOCABULARY, (batch, length))
    mask = torch.ones_like(tokens)
    mask[0, -2:] = 0
    return {"input_ids": tokens, "attention_mask": mask, "labels": tokens.masked_fill(mask == 0, -100)}


def train_beside_eager(make_model, device, shapes, tolerance, autocast=False, strict=False):
    eager = make_model().to(device).train()
    ours = copy.deepcopy(eager)
    runners = [eager, torch.compile(ours, backend="surefuse", options={"strict": strict})]
    optimizers = [torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9) for model in (eager, ours)]
    for shape in shapes:
        batch = {name: value.to(device) for name, value in batch_for(eager, *shape).items()}
        losses = []
        for runner, optimizer in zip(runners, optimizers, strict=True):
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=autocast):
                losses.append(runner(**batch)["loss"])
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


SCATTERING_MODELS = [
    *(mixtral, GraphNetwork, Recommender),
    *(pytest.param(model, marks=pytest.mark.thorough) for model in (qwen3_moe, deepseek_v3)),
]


@pytest.mark.parametrize("make_model", SCATTERING_MODELS)
def test_a_model_that_sorts_and_scatters_trains_under_strict(make_model, device):
    train_beside_eager(make_model, device, [(3, 12), (3, 12), (5, 7)], tolerance=2e-4, strict=True)


def test_experts_in_f32_keep_their_bits_in_any_batch(device):
    model, tokens = mixtral().to(device).eval(), torch.randint(VOCABULARY, (3, 12), device=device)
    compiled = torch.compile(model.model.layers[0].mlp, backend="surefuse", fullgraph=True)
    states = model.model.embed_tokens(tokens).detach()
    with new_report() as report:
        assert torch.equal(compiled(states)[1:2, 5:6], compiled(states[1:2, 5:6].clone()))
    assert report().batch_invariant


@pytest.mark.thorough
@pytest.mark.parametrize("make_model", SCATTERING_MODELS)
def test_its_gradients_are_the_same_on_every_run(make_model, device):
    model = make_model().to(device)
    batch = {name: value.to(device) for name, value in batch_for(model, 16, 64).items()}
    compiled = torch.compile(model, backend="surefuse", options={"products": "surefuse"})

    def gradients(threads):
        torch.set_num_threads(threads)
        return torch.autograd.grad(compiled(**batch)["loss"], list(model.parameters()))

    before = torch.get_num_threads()
    try:
        first, *others = map(gradients, (1, 1, 3))
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(others, [first] * len(others), rtol=0, atol=0)


@pytest.mark.thorough
@pytest.mark.parametrize("make_model", [gpt2, llama])
def test_trains_under_autocast(make_model, device):
    train_beside_eager(make_model, device, [(2, 9), (2, 9)], tolerance=5e-2, autocast=True)
