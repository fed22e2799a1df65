"""A small language model on two CPU processes: as two replicas, or as two pipeline stages."""

import argparse
import tempfile
import time

import torch
import torch.distributed as dist
from torch import nn

VOCAB, WIDTH, SEQ_LEN, STEPS = 256, 64, 32, 5


def build_stage(rank: int, pp: int) -> nn.Module:
    blocks = [nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0, batch_first=True) for _ in "ab"]
    layers = [nn.Embedding(VOCAB, WIDTH), *blocks, nn.Linear(WIDTH, VOCAB)]
    return nn.Sequential(*(layers if pp == 1 else layers[2 * rank : 2 * rank + 2]))


def run_microbatch(stage: nn.Module, tokens: torch.Tensor, rank: int, pp: int) -> None:
    stream = torch.empty(*tokens.shape, WIDTH)
    if pp == 2 and rank == 0:
        output = stage(tokens)
        dist.send(output.detach().contiguous(), 1)
        dist.recv(stream, 1)
        output.backward(stream)
        return
    if pp == 2:
        dist.recv(stream, 0)
    logits = stage(stream.requires_grad_() if pp == 2 else tokens)
    nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten()).backward()
    if stream.grad is not None:
        dist.send(stream.grad.contiguous(), 0)


def train(rank: int, args: argparse.Namespace, folder: str) -> None:
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.manual_seed(0)
    stage = build_stage(rank, args.pp)
    tokens = torch.randint(VOCAB, (args.microbatches, args.microbatch, SEQ_LEN))
    for _ in range(STEPS):
        start = time.perf_counter()
        for microbatch in tokens:
            run_microbatch(stage, microbatch, rank, args.pp)
        for weight in stage.parameters():
            assert weight.grad is not None
            if args.pp == 1:
                dist.all_reduce(weight.grad)
            weight.data -= 1e-3 * weight.grad
        stage.zero_grad()
        dist.barrier()
        if rank == 0:
            print(f"pp {args.pp}: {1e3 * (time.perf_counter() - start):.3f} ms/step", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for flag in ("--pp", "--microbatch", "--microbatches"):
        parser.add_argument(flag, type=int, required=True)
    with tempfile.TemporaryDirectory() as store:
        torch.multiprocessing.start_processes(
            train, (parser.parse_args(), store), nprocs=2, start_method="fork"
        )
