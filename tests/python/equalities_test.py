"""A sequence's logits have the same bits however a language model meets it."""

import pytest
import torch
import transformers

from comparing import new_report
from surefuse import _devices

VOCABULARY = 250


def llama(width, **sizes):
    config = transformers.LlamaConfig(
        hidden_size=width, intermediate_size=3 * width, num_key_value_heads=2, **sizes
    )
    return transformers.LlamaForCausalLM(config)


def qwen(width, **sizes):
    config = transformers.Qwen3Config(
        hidden_size=width, intermediate_size=3 * width, num_key_value_heads=2, **sizes
    )
    return transformers.Qwen3ForCausalLM(config)


def mixture(width, **sizes):
    experts = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": width}
    config = transformers.Qwen3MoeConfig(hidden_size=width, num_key_value_heads=2, **experts, **sizes)
    return transformers.Qwen3MoeForCausalLM(config)


def gpt2(width, **sizes):
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(hidden_size=width, **sizes))


def prepare(make, device):
    """The keys span two of a GPU's segments, or two of a CPU's blocks. The simulator gets a small case."""
    is_simulated = _devices.NAMES.get(_devices.CPU) == "sim"
    length, width, layers = (
        (12, 64, 1) if is_simulated else (1100, 256, 2) if device == "cuda" else (70, 64, 1)
    )
    torch.manual_seed(0)
    sizes = {"num_hidden_layers": layers, "num_attention_heads": 4, "max_position_embeddings": 2048}
    model = make(width, vocab_size=VOCABULARY, pad_token_id=0, bos_token_id=1, eos_token_id=None, **sizes)
    model = model.to(device, torch.bfloat16).eval()
    model.forward = torch.compile(
        model.forward, backend="surefuse", options={"products": "surefuse"} if is_simulated else {}
    )
    return model, torch.randint(1, VOCABULARY, (3, length + 5), device=device), length


def padded(model, tokens, length, start):
    """The logits of the first row's first tokens, which stand at `start` among padding."""
    batch, mask = tokens.clone(), torch.ones_like(tokens)
    batch[0] = tokens[0].roll(start)
    mask[0] = (torch.arange(tokens.shape[1], device=tokens.device) < length).roll(start)
    positions = (mask.cumsum(-1) - 1).clamp(min=0)
    return model(batch, attention_mask=mask, position_ids=positions, use_cache=False).logits[
        0, start : start + length
    ]


def decoded(model, sequence, cache, steps=3):
    prompt = sequence.shape[1] - steps
    parts = [sequence[:, :prompt], *sequence[:, prompt:].split(1, 1)]
    return torch.cat([model(part.clone(), past_key_values=cache, use_cache=True).logits[0] for part in parts])


@pytest.mark.parametrize(
    "make", [llama, *(pytest.param(each, marks=pytest.mark.thorough) for each in (qwen, gpt2, mixture))]
)
@torch._dynamo.config.patch(recompile_limit=32)
def test_logits_keep_their_bits(tiled, make):
    model, tokens, length = prepare(make, tiled)
    sequence = tokens[:1, :length].clone()
    with new_report() as report, torch.no_grad():
        alone = model(sequence, use_cache=False).logits[0]
        ways = {
            "in a batch": model(tokens[:, :length].flip(0), use_cache=False).logits[-1],
            "padded on the right": padded(model, tokens, length, 0),
            "padded on the left": padded(model, tokens, length, 5),
            "as a prefix": model(tokens[:1], use_cache=False).logits[0, :length],
            "from a dynamic cache": decoded(model, sequence, transformers.DynamicCache(config=model.config)),
            "from a static cache": decoded(
                model, sequence, transformers.StaticCache(model.config, 2 * length)
            ),
        }
    assert report().batch_invariant

    gradients = []
    for _ in range(2):
        logits = ways["with gradients on"] = model(sequence, use_cache=False).logits[0]
        loss = torch.nn.functional.cross_entropy(logits.float(), sequence[0].roll(-1))
        gradients.append(torch.autograd.grad(loss, list(model.parameters())))
    assert [name for name, logits in ways.items() if not torch.equal(logits, alone)] == []
    assert all(map(torch.equal, *gradients))


def test_generate_keeps_a_prompts_tokens_in_any_batch(tiled):
    model, tokens, length = prepare(llama, tiled)
    options = {
        "max_new_tokens": 3,
        "do_sample": False,
        "output_logits": True,
        "return_dict_in_generate": True,
    }
    mask = torch.ones_like(tokens)
    mask[0, :5] = 0
    alone = model.generate(tokens[:1, 5:], attention_mask=mask[:1, 5:], **options)
    together = model.generate(tokens, attention_mask=mask, **options)
    assert torch.equal(torch.stack(alone.logits)[:, 0], torch.stack(together.logits)[:, 0])


def test_the_number_of_threads_changes_no_bit():
    torch.manual_seed(0)
    model = llama(128, vocab_size=VOCABULARY, num_hidden_layers=1, num_attention_heads=4)
    compiled, tokens = torch.compile(model, backend="surefuse"), torch.randint(VOCABULARY, (4, 200))
    results, threads = [], torch.get_num_threads()
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            output = compiled(tokens, labels=tokens, use_cache=False)
            results.append([output.logits, *torch.autograd.grad(output.loss, list(model.parameters()))])
    finally:
        torch.set_num_threads(threads)
    assert all(map(torch.equal, *results))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_portable_math_gives_a_gpu_the_cpus_logits(dtype, monkeypatch):
    torch.manual_seed(0)
    model = llama(32, vocab_size=VOCABULARY, num_hidden_layers=1, num_attention_heads=2).to(dtype).eval()
    tokens = torch.randint(VOCABULARY, (2, 9))

    @torch.no_grad()
    def logits(device):
        torch.compiler.reset()
        compiled = torch.compile(model.to(device), backend="surefuse", options={"math": "portable"})
        return compiled(tokens.to(device), use_cache=False).logits.cpu()

    on_cpu = logits("cpu")
    if not torch.cuda.is_available():
        monkeypatch.setitem(_devices.NAMES, _devices.CPU, "sim")
    assert torch.equal(logits("cuda" if torch.cuda.is_available() else "cpu"), on_cpu)
