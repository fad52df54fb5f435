import datetime

import torch
from torch import distributed, multiprocessing, nn

import surefuse


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.norm, self.second = nn.Linear(520, 520), nn.LayerNorm(520), nn.Linear(520, 520)

    def forward(self, x):
        return self.second(self.norm(nn.functional.gelu(self.first(x)))).tanh()


def train(rank, store):
    timeout = datetime.timedelta(minutes=3)
    distributed.init_process_group("gloo", f"file://{store}", timeout, world_size=2, rank=rank)
    eager, ours = Model(), Model()
    # Each weight fills a bucket, and Dynamo cuts the graph there so that communication can overlap.
    parallel = nn.parallel.DistributedDataParallel(ours, bucket_cap_mb=1)
    compiled = torch.compile(parallel, backend="surefuse", options={"strict": True})
    optimizers = [torch.optim.SGD(model.parameters(), lr=0.1) for model in (eager, ours)]
    for _ in range(3):
        batch = torch.randn(2, 5, 520)
        eager(batch).square().sum(-1).mean().backward()
        compiled(batch[rank]).square().sum(-1).mean().backward()
        torch.testing.assert_close(*([each.grad for each in model.parameters()] for model in (ours, eager)))
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert surefuse.report().regions
    distributed.destroy_process_group()


def test_two_processes_match_eager_on_the_whole_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    multiprocessing.spawn(train, (tmp_path / "store",), nprocs=2)
