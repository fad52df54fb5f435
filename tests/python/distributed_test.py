import datetime

import torch
from torch import distributed, multiprocessing, nn

import surefuse


def make_model():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 4), nn.Tanh())


def train(rank, store):
    timeout = datetime.timedelta(minutes=3)
    distributed.init_process_group("gloo", f"file://{store}", timeout, world_size=2, rank=rank)
    eager, ours = make_model(), make_model()
    # With such small buckets, Dynamo cuts the graph so that communication can overlap the backward pass.
    parallel = nn.parallel.DistributedDataParallel(ours, bucket_cap_mb=1e-4)
    compiled = torch.compile(parallel, backend="surefuse", options={"strict": True})
    optimizers = [torch.optim.SGD(model.parameters(), lr=0.1) for model in (eager, ours)]
    for _ in range(3):
        batch = torch.randn(2, 5, 8)
        eager(batch).square().mean().backward()
        compiled(batch[rank]).square().mean().backward()
        torch.testing.assert_close(*([each.grad for each in model.parameters()] for model in (ours, eager)))
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert surefuse.report().regions
    distributed.destroy_process_group()


def test_two_processes_match_eager_on_the_whole_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    multiprocessing.spawn(train, (tmp_path / "store",), nprocs=2)
