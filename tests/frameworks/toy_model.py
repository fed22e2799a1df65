"""A model whose sizes have closed forms, and whose passes move a clock by known amounts."""

import torch

VOCAB, WIDTH, TOKENS = 50, 16, 8


class Ticks(torch.autograd.Function):
    now = 0

    @staticmethod
    def forward(context, x, count):
        context.count = count
        Ticks.now += count
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        Ticks.now += 100 * context.count
        return gradient, None


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(VOCAB, WIDTH)
        self.blocks = torch.nn.ModuleList(torch.nn.Linear(WIDTH, WIDTH) for _ in range(3))
        self.head = torch.nn.Identity()

    def forward(self, tokens):
        print("a line of the model's own")
        x = Ticks.apply(self.embed(tokens), 1)
        for count, block in enumerate(self.blocks, 2):
            x = x + Ticks.apply(block(x), count * len(tokens))
        logits = torch.nn.functional.linear(self.head(x), self.embed.weight)
        return Ticks.apply(logits, 9)


def batch(size):
    if size > 4:
        raise torch.OutOfMemoryError
    return torch.randint(VOCAB, (size, TOKENS))


def loss(logits, tokens):
    return logits.square().mean()
