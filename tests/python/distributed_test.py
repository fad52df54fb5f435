import datetime

import torch
from torch import distributed, multiprocessing, nn
from torch.distributed.fsdp import fully_shard

import surefuse


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.norm, self.second = nn.Linear(520, 520), nn.LayerNorm(520), nn.Linear(520, 520)

    def forward(self, x):
        return self.second(self.norm(nn.functional.gelu(self.first(x)))).tanh()


def replicated(model):
    # Each weight fills a bucket, and Dynamo cuts the graph there so that communication can overlap.
    return nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)


def sharded(model):
    mesh = distributed.init_device_mesh("cpu", (2,))
    fully_shard(model.first, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def whole(gradient):
    return gradient.full_tensor() if hasattr(gradient, "full_tensor") else gradient


def train(rank, parallel):
    eager, ours = Model().double(), Model()
    compiled = torch.compile(parallel(ours), backend="surefuse", options={"strict": True})
    optimizers = [torch.optim.SGD(model.parameters(), lr=0.1) for model in (eager, ours)]
    for _ in range(3):
        batch = torch.randn(2, 5, 520)
        eager(batch.double()).square().sum(-1).mean().backward()
        compiled(batch[rank]).square().sum(-1).mean().backward()
        torch.testing.assert_close(
            *([whole(each.grad).float() for each in model.parameters()] for model in (ours, eager))
        )
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    assert surefuse.report(clear=True).regions


def run(rank, store):
    timeout = datetime.timedelta(minutes=3)
    distributed.init_process_group("gloo", f"file://{store}", timeout, world_size=2, rank=rank)
    for parallel in (replicated, sharded):
        torch.compiler.reset()
        train(rank, parallel)
    distributed.destroy_process_group()


def test_two_processes_match_eager_on_the_whole_batch(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    multiprocessing.spawn(run, (tmp_path / "store",), nprocs=2)
