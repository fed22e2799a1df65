#!/usr/bin/env python3
"""Times one Llama-3-8B block in PyTorch, forward and backward, for scripts/gpu-check.

The block takes the steps of Hugging Face's modules, and needs only torch. It prints the median
seconds and the attention backend. On a CPU, with few --tokens, it only shows that the script runs.
"""

import argparse
import statistics
import time

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

HIDDEN, HEADS, KV_HEADS, DEPTH, WIDTH = 4096, 32, 8, 128, 14336
SHAPES = {
    "q": (HEADS * DEPTH, HIDDEN),
    "k": (KV_HEADS * DEPTH, HIDDEN),
    "v": (KV_HEADS * DEPTH, HIDDEN),
    "o": (HIDDEN, HEADS * DEPTH),
    "gate": (WIDTH, HIDDEN),
    "up": (WIDTH, HIDDEN),
    "down": (HIDDEN, WIDTH),
    "attention_gain": (HIDDEN,),
    "mlp_gain": (HIDDEN,),
}
SETTLE_S = 3  # The stand-in warms up as long, so both meet the clock of a long run.
# The stand-in uses cuDNN, so that comes first.
BACKENDS = {
    "cuDNN": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "unfused": SDPBackend.MATH,
}


def rmsnorm(x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
    exact = x.float()
    exact = exact * torch.rsqrt(exact.pow(2).mean(-1, keepdim=True) + 1e-5)
    return gain * exact.to(x.dtype)


class Block:
    def __init__(self, tokens: int, device: str, dtype: torch.dtype) -> None:
        def random(shape: tuple[int, ...], bound: float = 1) -> torch.Tensor:
            return torch.empty(shape, device=device, dtype=dtype).uniform_(-bound, bound)

        self.weights = {
            name: random(shape, (3 / shape[1]) ** 0.5 if len(shape) > 1 else 1).requires_grad_()
            for name, shape in SHAPES.items()
        }
        self.x = random((1, tokens, HIDDEN)).requires_grad_()
        self.dy = random((1, tokens, HIDDEN))
        self.cos, self.sin = random((tokens, DEPTH)), random((tokens, DEPTH))

    def linear(self, x: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(x, self.weights[name])

    def rotate(self, x: torch.Tensor) -> torch.Tensor:
        low, high = x.chunk(2, dim=-1)
        return x * self.cos + torch.cat((-high, low), dim=-1) * self.sin

    def step(self) -> None:
        """The weights' gradients add up, as they do over microbatches."""
        self.x.grad = None
        x = rmsnorm(self.x, self.weights["attention_gain"])
        q, k, v = (
            self.linear(x, name).unflatten(-1, (-1, DEPTH)).transpose(1, 2) for name in "qkv"
        )
        mixed = functional.scaled_dot_product_attention(
            self.rotate(q), self.rotate(k), v, is_causal=True, enable_gqa=True
        )
        stream = self.x + self.linear(mixed.transpose(1, 2).flatten(2), "o")
        x = rmsnorm(stream, self.weights["mlp_gain"])
        inner = functional.silu(self.linear(x, "gate")) * self.linear(x, "up")
        (stream + self.linear(inner, "down")).backward(self.dy)


def seconds_for(block: Block, steps: int) -> float:
    """Of one among several steps, so that the host runs ahead of the GPU."""
    started = time.perf_counter()
    for _ in range(steps):
        block.step()
    if block.x.is_cuda:
        torch.cuda.synchronize()
    return (time.perf_counter() - started) / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--tokens", type=int, default=4096)
    options = parser.parse_args()
    if options.device == "cpu":
        dtype, steps, rounds = torch.float32, 1, 1
    else:
        has_bf16 = torch.cuda.get_device_capability()[0] >= 8
        dtype, steps, rounds = torch.bfloat16 if has_bf16 else torch.float16, 10, 7
    block = Block(options.tokens, options.device, dtype)
    for name, backend in BACKENDS.items():
        with sdpa_kernel(backend):
            try:
                seconds_for(block, steps)
            except RuntimeError:
                if backend == SDPBackend.MATH:
                    raise
                continue
            warm_s = 0.0
            while block.x.is_cuda and warm_s < SETTLE_S:
                warm_s += steps * seconds_for(block, steps)
            print(statistics.median(seconds_for(block, steps) for _ in range(rounds)), name)
            return


if __name__ == "__main__":
    main()
