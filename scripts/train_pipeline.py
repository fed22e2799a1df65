#!/usr/bin/env python3
"""Trains a small Hugging Face language model on random tokens, as an exported plan lays it out.

    stagecut export plan.json -o run        (a plan made --for pytorch)
    TRAIN_SCRIPT=scripts/train_pipeline.py bash run/launch.sh --steps 10

Every rank builds the whole model and keeps its stages, so this is for models that one host holds.
"""

import argparse
import copy
import os
import runpy
import time
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.pipelining import PipelineStage
from transformers import AutoConfig, AutoModelForCausalLM


def build_model(plan: SimpleNamespace) -> Any:
    config = AutoConfig.for_model(**plan.CONFIG)
    for key, value in vars(config).items():
        if key.endswith(("dropout", "pdrop")) and isinstance(value, int | float):
            setattr(config, key, float(plan.DROPOUT))
    config.use_cache = False
    torch.manual_seed(0)  # Every rank starts from the same weights.
    model = AutoModelForCausalLM.from_config(
        config, attn_implementation=plan.ATTENTION, dtype=plan.DTYPE
    )
    if plan.RECOMPUTE:
        model.gradient_checkpointing_enable({"use_reentrant": False})
        model.disable_input_require_grads()  # Its hook would not survive a copy.
    return model.train()


def build_optimizer(plan: SimpleNamespace, parameters: list[torch.Tensor], rate: float) -> Any:
    if plan.OPTIMIZER == "sgd":
        return torch.optim.SGD(parameters, lr=rate, momentum=0.9)
    return torch.optim.AdamW(parameters, lr=rate)


def global_batch(plan: SimpleNamespace, vocab: int) -> torch.Tensor:
    """The same at every step, so that the loss falls."""
    shape = (plan.DP * plan.MICROBATCHES * plan.MICROBATCH, plan.SEQ_LEN)
    return torch.randint(vocab, shape, generator=torch.Generator().manual_seed(1))


def next_token_loss(logits: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.cross_entropy(
        logits[:, :-1].flatten(0, 1).float(), tokens[:, 1:].flatten()
    )


class Entrance(torch.nn.Module):  # type: ignore[misc]
    """Gives a module what its stage received, in place of the model's own embedding of it."""

    def __init__(self, module: torch.nn.Module, received: list[torch.Tensor]) -> None:
        super().__init__()
        self.module, self.received = module, received

    def forward(self, _: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        return self.module(self.received.pop(), *args, **kwargs)


class Stage(torch.nn.Module):  # type: ignore[misc]
    """The model with only one stage's modules. It makes its own masks and rotary tables: PyTorch's
    tracer would send those past stages, and then refuse the backward pass."""

    def __init__(self, plan: SimpleNamespace, whole: Any, index: int) -> None:
        super().__init__()
        self.is_first, self.is_last = index == 0, index == len(plan.STAGES) - 1
        self.received: list[torch.Tensor] = []
        model = copy.deepcopy(whole)
        mine = slice(plan.STAGES[index].start, plan.STAGES[index].stop)
        blocks = torch.nn.ModuleList(list(model.get_submodule(plan.BLOCKS))[mine])
        model.set_submodule(plan.BLOCKS, blocks)
        if getattr(model.config, "layer_types", None):
            model.config.layer_types = model.config.layer_types[mine]
        if not self.is_last:
            model.set_submodule(plan.HEAD, torch.nn.Identity())
        if not self.is_first:
            model.set_input_embeddings(torch.nn.Identity())
            model.base_model.requires_grad_(False)  # a table of positions, say
            blocks.requires_grad_()
            head = model.get_submodule(plan.HEAD).requires_grad_()
            entrance = Entrance(blocks[0] if blocks else head, self.received)
            model.set_submodule(f"{plan.BLOCKS}.0" if blocks else plan.HEAD, entrance)
        self.model = model if self.is_last else model.base_model

    def forward(self, x: torch.Tensor) -> Any:
        self.received[:] = [x]
        return (self.model(x) if self.is_first else self.model(inputs_embeds=x.detach()))[0]


def add_tied_gradients(stages: list[Stage], like: torch.Tensor, group: Any) -> None:
    """Collective. The two ends of a pipeline each hold a copy of the tied matrix."""
    copies = [s.model.get_input_embeddings().weight for s in stages if s.is_first]
    copies += [s.model.get_output_embeddings().weight for s in stages if s.is_last]
    dist.all_reduce(copies[0].grad if copies else torch.zeros_like(like), group=group)


def train(plan: SimpleNamespace, steps: int, rate: float) -> Iterator[float]:
    """Collective. Gives each step's loss."""
    mesh = init_device_mesh("cpu", (plan.PP, plan.DP), mesh_dim_names=("pp", "dp"))
    pipeline, replicas = mesh.get_group("pp"), mesh.get_group("dp")
    whole = build_model(plan)
    tokens = global_batch(plan, whole.config.vocab_size).chunk(plan.DP)[replicas.rank()]
    embedding = whole.get_input_embeddings().weight
    is_tied = embedding is whole.get_output_embeddings().weight and plan.PP > 1

    count = len(plan.STAGES)
    mine = {index: Stage(plan, whole, index) for index in range(pipeline.rank(), count, plan.PP)}
    del whole
    stages = [PipelineStage(s, i, count, embedding.device, group=pipeline) for i, s in mine.items()]
    schedule = plan.SCHEDULE(
        stages if len(stages) > 1 else stages[0], plan.MICROBATCHES, loss_fn=next_token_loss
    )
    parameters = [p for stage in mine.values() for p in stage.parameters() if p.requires_grad]
    optimizer = build_optimizer(plan, parameters, rate)
    for _ in range(steps):
        losses: list[torch.Tensor] = []
        optimizer.zero_grad()
        inputs = [tokens] if 0 in mine else []
        schedule.step(*inputs, target=tokens, losses=losses, return_outputs=False)
        if is_tied:
            add_tied_gradients(list(mine.values()), embedding, pipeline)
        for parameter in parameters:
            dist.all_reduce(parameter.grad.div_(plan.DP), group=replicas)
        optimizer.step()
        loss = torch.tensor(sum(part.item() for part in losses) / plan.MICROBATCHES / plan.DP)
        dist.all_reduce(loss)
        yield loss.item()


def read_plan(path: str) -> SimpleNamespace:
    if not path.endswith(".py") or not os.path.isfile(path):
        raise ValueError(f"{path} is no Python file; give the one that 'stagecut export' wrote")
    plan = SimpleNamespace(**runpy.run_path(path))
    if not getattr(plan, "CONFIG", None):
        raise ValueError(f"{path} has no CONFIG; plan a config.json --for pytorch, and export that")
    if plan.OPTIMIZER == "lamb":
        raise ValueError("PyTorch has no LAMB; plan with --optimizer adamw or sgd")
    if int(os.environ.get("WORLD_SIZE", 0)) != plan.DP * plan.PP:
        raise ValueError(f"the plan needs {plan.DP * plan.PP} ranks; start it with its launch.sh")
    return plan


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("plan", help="the stagecut_plan.py of an export")
    parser.add_argument("--steps", type=int, default=10, help="(10)")
    parser.add_argument("--learning-rate", type=float, default=1e-3, help="(1e-3)")
    args = parser.parse_args()
    try:
        plan = read_plan(args.plan)
    except ValueError as error:
        parser.error(str(error))
    dist.init_process_group("gloo")
    start = time.perf_counter()
    for step, loss in enumerate(train(plan, args.steps, args.learning_rate), 1):
        if dist.get_rank() == 0:
            print(f"step {step}: loss {loss:.6f}, {time.perf_counter() - start:.3f} s", flush=True)
        start = time.perf_counter()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
