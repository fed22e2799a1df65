#!/usr/bin/env python3
"""Trains a small Hugging Face language model on random tokens, as an exported plan lays it out.

    stagecut export plan.json -o run        (a plan made --for pytorch)
    TRAIN_SCRIPT=scripts/train_pipeline.py bash run/launch.sh --steps 10

It trains as the plan was priced: gradients last from step to step, replicas reduce them in buckets
during the last backward pass, and the logits are freed as soon as the loss has been taken. The V
schedules make the weights' gradients where DDP does not see them, so there replicas reduce last.
Every rank builds the whole model and keeps its stages, so this is for models that one host holds.
"""

import argparse
import contextlib
import copy
import json
import os
import runpy
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.pipelining import PipelineStage
from torch.nn.parallel import DistributedDataParallel
from transformers import AutoConfig, AutoModelForCausalLM

CPU = torch.device("cpu")
NO_LABEL = -100  # cross_entropy's ignore_index
# DDP's usual size. Unless it is given as a list, the first step has one bucket for all gradients,
# which lives on beside the final buckets while those are filled.
BUCKET_MIB = 25


def read_config(keys: dict[str, Any], dropout: float) -> Any:
    """Of a multimodal model, the text model's."""
    config = AutoConfig.for_model(**keys).get_text_config()
    for key, value in vars(config).items():
        if key.endswith(("dropout", "pdrop")) and isinstance(value, int | float):
            setattr(config, key, float(dropout))
    config.use_cache = False
    return config


def add_adapters(model: Any, rank: int, targets: list[str] | None) -> None:
    """In the model's own type, and in place: its modules keep their paths."""
    import peft

    config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets or "all-linear")
    peft.inject_adapter_in_model(config, model)


def build_model(plan: SimpleNamespace) -> Any:
    config = read_config(plan.CONFIG, plan.DROPOUT)
    torch.manual_seed(0)  # Every rank starts from the same weights.
    model = AutoModelForCausalLM.from_config(
        config, attn_implementation=plan.ATTENTION, dtype=plan.DTYPE
    )
    if getattr(plan, "LORA_RANK", 0):
        add_adapters(model, plan.LORA_RANK, plan.LORA_TARGETS)
    for name, parameter in model.named_parameters():
        if ".indexer." in name:  # It only picks tokens, and DDP would wait for its gradients.
            parameter.requires_grad_(False)
    if plan.RECOMPUTE:
        model.gradient_checkpointing_enable({"use_reentrant": False})
        model.disable_input_require_grads()  # Its hook would not survive a copy.
    return model.train()


def build_optimizer(plan: SimpleNamespace, parameters: list[torch.Tensor], rate: float) -> Any:
    options = {"lr": rate, **getattr(plan, "OPTIMIZER_OPTIONS", {})}
    if plan.OPTIMIZER == "sgd":
        return torch.optim.SGD(parameters, momentum=0.9, **options)
    return torch.optim.AdamW(parameters, **options)


def global_batch(plan: SimpleNamespace, vocab: int) -> torch.Tensor:
    """The same at every step, so that the loss falls."""
    shape = (plan.DP * plan.MICROBATCHES * plan.MICROBATCH, plan.SEQ_LEN)
    return torch.randint(vocab, shape, generator=torch.Generator().manual_seed(1))


def next_token_loss(logits: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    """Shifts the labels, as Hugging Face does: shifting the logits would copy them."""
    labels = torch.nn.functional.pad(tokens[:, 1:], (0, 1), value=NO_LABEL)
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())


def copy_modules(model: Any) -> Any:
    """With parameters of their own that share the model's memory."""
    shared = {id(p): torch.nn.Parameter(p.detach(), p.requires_grad) for p in model.parameters()}
    return copy.deepcopy(model, shared | {id(buffer): buffer for buffer in model.buffers()})


def keep_layer_types(config: Any, mine: slice) -> None:
    """A model picks each block's mask by the block's place in these lists. Some configs derive
    them by properties, which only a subclass overrides."""
    names = [name for name in ("layer_types", "layers_block_type") if getattr(config, name, None)]
    kept = {name: getattr(config, name)[mine] for name in names}
    config.__class__ = type(type(config).__name__, (type(config),), kept)
    vars(config).update(kept)


class Entrance(torch.nn.Module):  # type: ignore[misc]
    """Gives a module what its stage received, in place of the model's own embedding of it."""

    def __init__(self, module: torch.nn.Module, received: list[torch.Tensor]) -> None:
        super().__init__()
        self.module, self.received = module, received
        self.block_type = getattr(module, "block_type", None)  # Nemotron-H picks masks by it.

    def forward(self, _: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        return self.module(self.received.pop(), *args, **kwargs)


class Stage(torch.nn.Module):  # type: ignore[misc]
    """The model with only one stage's modules. It makes its own masks and rotary tables: PyTorch's
    tracer would send those past stages, and then refuse the backward pass.

    The last stage gives its share of the step's loss. A pipeline keeps each stage's output until
    the backward pass, and logits are the largest tensor of all."""

    def __init__(self, plan: SimpleNamespace, whole: Any, index: int) -> None:
        super().__init__()
        self.is_first, self.is_last = index == 0, index == len(plan.STAGES) - 1
        self.received: list[torch.Tensor] = []
        self.microbatches = plan.MICROBATCHES
        model = whole if len(plan.STAGES) == 1 else copy_modules(whole)
        mine = slice(plan.STAGES[index].start, plan.STAGES[index].stop)
        blocks = torch.nn.ModuleList(list(model.get_submodule(plan.BLOCKS))[mine])
        model.set_submodule(plan.BLOCKS, blocks)
        for block in blocks if getattr(plan, "COMPILE", False) else ():
            block.compile()
        if model is not whole:
            keep_layer_types(model.config, mine)
        body = model.get_submodule(plan.BLOCKS.rpartition(".")[0])  # all but the output matrix
        if not self.is_last:
            model.set_submodule(plan.HEAD, torch.nn.Identity())
        if not self.is_first:
            model.set_input_embeddings(torch.nn.Identity())
            head = model.get_submodule(plan.HEAD)
            used = {*blocks.parameters(), *head.parameters()}
            for unused in set(body.parameters()) - used:  # a table of positions, say
                unused.requires_grad_(False)
            entrance = Entrance(blocks[0] if blocks else head, self.received)
            model.set_submodule(f"{plan.BLOCKS}.0" if blocks else plan.HEAD, entrance)
        self.model = model if self.is_last else body

    def forward(self, x: torch.Tensor, tokens: torch.Tensor) -> Any:
        self.received[:] = [] if self.is_first else [x]
        output = self.model(x) if self.is_first else self.model(inputs_embeds=x.detach())
        if not self.is_last:
            # A split backward pass detaches the output in place, which a view does not allow.
            return output[0] if output[0]._base is None else output[0].clone()
        loss = next_token_loss(output.logits, tokens)
        if output.get("aux_loss") is not None:  # The config asks to balance the experts' loads.
            loss = loss + self.model.config.router_aux_loss_coef * output.aux_loss
        return loss / self.microbatches


# Collective. Runs a step's forward and backward passes, and gives this rank's losses.
Passes = Callable[[torch.Tensor], list[torch.Tensor]]


def accumulation(plan: SimpleNamespace, model: Any) -> Passes:
    def run(tokens: torch.Tensor) -> list[torch.Tensor]:
        losses = []
        for i, microbatch in enumerate(tokens.split(plan.MICROBATCH), 1):
            defers = plan.DP > 1 and i < plan.MICROBATCHES
            with model.no_sync() if defers else contextlib.nullcontext():
                losses.append(model(microbatch, microbatch))
                losses[-1].backward()
        return losses

    return run


def pipeline(plan: SimpleNamespace, mine: dict[int, Any], device: Any, group: Any) -> Passes:
    count = len(plan.STAGES)
    stages = [PipelineStage(s, i, count, device, group=group) for i, s in mine.items()]
    schedule = plan.SCHEDULE(
        stages if len(stages) > 1 else stages[0],
        plan.MICROBATCHES,
        loss_fn=lambda loss, _: loss,
        scale_grads=False,
    )

    def run(tokens: torch.Tensor) -> list[torch.Tensor]:
        losses: list[torch.Tensor] = []
        inputs = [tokens] if 0 in mine else []
        # A stage starts DDP's reduction itself, and its search for shapes must not start another.
        with contextlib.ExitStack() as deferred:
            for module in mine.values():
                if isinstance(module, DistributedDataParallel):
                    deferred.enter_context(module.no_sync())
            schedule.step(
                *inputs, tokens=tokens, target=tokens, losses=losses, return_outputs=False
            )
        return losses

    return run


def tied_copy(plan: SimpleNamespace, stages: list[Stage]) -> tuple[Any, Any]:
    """Collective. The two ends of a pipeline each hold a copy of a tied matrix. Gives this rank's,
    or None, and the group of the two."""
    last = (plan.PP - 1) * plan.DP
    group, _ = dist.new_subgroups_by_enumeration([[r, last + r] for r in range(plan.DP)])
    copies = [s.model.get_input_embeddings().weight for s in stages if s.is_first]
    copies += [s.model.get_output_embeddings().weight for s in stages if s.is_last]
    return copies[0] if copies else None, group


def average(gradients: list[torch.Tensor], group: Any) -> None:
    """Collective."""
    works = [dist.all_reduce(g.div_(group.size()), group=group, async_op=True) for g in gradients]
    for work in works:
        work.wait()


def train(
    plan: SimpleNamespace, steps: int, rate: float, device: torch.device = CPU
) -> Iterator[float]:
    """Collective. Gives each step's loss, once every rank's device has finished that step."""
    mesh = init_device_mesh(device.type, (plan.PP, plan.DP), mesh_dim_names=("pp", "dp"))
    with device if plan.PP == 1 else CPU:
        whole = build_model(plan)
    tokens = global_batch(plan, whole.config.vocab_size).chunk(plan.DP)[mesh.get_local_rank("dp")]
    tokens = tokens.to(device)
    is_tied = whole.get_input_embeddings().weight is whole.get_output_embeddings().weight
    ranks = getattr(plan, "RANKS", [s % plan.PP for s in range(len(plan.STAGES))])
    is_v = plan.PP > 1 and ranks[-1] == 0
    indexes = [s for s, rank in enumerate(ranks) if rank == mesh.get_local_rank("pp")]
    mine = {index: Stage(plan, whole, index).to(device) for index in indexes}
    del whole

    tied, ends = None, None
    if is_tied and is_v and 0 in mine:  # One rank has both ends.
        head = mine[len(ranks) - 1].model.get_output_embeddings()
        head.weight = mine[0].model.get_input_embeddings().weight
    elif is_tied and plan.PP > 1 and not is_v:
        tied, ends = tied_copy(plan, list(mine.values()))
    parameters = [p for p in torch.nn.ModuleList(mine.values()).parameters() if p.requires_grad]
    optimizer = build_optimizer(plan, parameters, rate)
    for index in indexes if plan.DP > 1 and not is_v else ():
        mine[index] = DistributedDataParallel(
            mine[index],
            process_group=mesh.get_group("dp"),
            gradient_as_bucket_view=True,
            bucket_cap_mb_list=[BUCKET_MIB],
        )
    run_passes = (
        accumulation(plan, mine[0])
        if plan.PP == 1
        else pipeline(plan, mine, device, mesh.get_group("pp"))
    )
    for _ in range(steps):
        optimizer.zero_grad(set_to_none=False)
        losses = run_passes(tokens)
        if tied is not None:
            dist.all_reduce(tied.grad, group=ends)
        if is_v and plan.DP > 1:
            average([p.grad for p in parameters], mesh.get_group("dp"))
        optimizer.step()
        loss = sum((part.detach() for part in losses), torch.zeros((), device=device)) / plan.DP
        dist.all_reduce(loss)
        yield loss.item()


def read_plan(path: str) -> SimpleNamespace:
    if not path.endswith(".py") or not os.path.isfile(path):
        raise ValueError(f"{path} is no Python file; give the one that 'stagecut export' wrote")
    plan = SimpleNamespace(**runpy.run_path(path))
    if not getattr(plan, "CONFIG", None):
        raise ValueError(f"{path} has no CONFIG; plan a config.json --for pytorch, and export that")
    if plan.OPTIMIZER not in ("adamw", "sgd"):
        raise ValueError(f"this script has no {plan.OPTIMIZER}; plan with --optimizer adamw or sgd")
    if plan.PP > 1 and plan.CONFIG.get("output_router_logits"):
        raise ValueError(
            'a pipeline would drop the loss of "output_router_logits"; plan with --pp 1'
        )
    if int(os.environ.get("WORLD_SIZE", 0)) != plan.DP * plan.PP:
        raise ValueError(f"the plan needs {plan.DP * plan.PP} ranks; start it with its launch.sh")
    return plan


def choose_device(plan: SimpleNamespace, asked: str | None) -> torch.device:
    planned = getattr(plan, "DEVICE", None)
    if (asked or planned) == "cpu":
        return CPU
    if not torch.cuda.is_available():
        if asked:
            raise ValueError("PyTorch finds no GPU; use a CUDA build of it, or --device cpu")
        if planned and os.environ["RANK"] == "0":
            print("The plan is for GPUs, but there is none: these are CPU times.", file=sys.stderr)
        return CPU
    index, count = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
    if index >= count:
        raise ValueError(f"local rank {index} has no GPU of its own; plan for {count} on a node")
    torch.cuda.set_device(index)
    torch.set_float32_matmul_precision("high")  # TF32, as in the profile
    return torch.device("cuda", index)


def take_peak_bytes(device: torch.device) -> int | None:
    """Collective. The most that any GPU's tensors held since the last call."""
    if device == CPU:
        return None
    peak = torch.tensor(torch.cuda.max_memory_allocated(device), device=device)
    torch.cuda.reset_peak_memory_stats(device)
    dist.all_reduce(peak, dist.ReduceOp.MAX)
    return int(peak.item())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("plan", help="the stagecut_plan.py of an export")
    parser.add_argument("--steps", type=int, default=10, help="(10)")
    parser.add_argument("--learning-rate", type=float, default=1e-3, help="(1e-3)")
    parser.add_argument("--device", choices=["cpu", "cuda"], help="(the plan's)")
    parser.add_argument("--json", type=Path, help="a file for each step's loss, time and memory")
    args = parser.parse_args()
    try:
        plan = read_plan(args.plan)
        device = choose_device(plan, args.device)
    except ValueError as error:
        parser.error(str(error))
    if device == CPU and plan.ATTENTION == "flex_attention":  # It has no backward pass there.
        plan.ATTENTION = "eager"
    if device == CPU and plan.OPTIMIZER == "sgd":  # In 2.13 the fused one leaves bf16 as it was.
        plan.OPTIMIZER_OPTIONS = {}
    dist.init_process_group("gloo" if device == CPU else "nccl")
    steps = []
    start = time.perf_counter()
    for step, loss in enumerate(train(plan, args.steps, args.learning_rate, device), 1):
        time_s = time.perf_counter() - start
        peak_bytes = take_peak_bytes(device)
        steps.append({"loss": loss, "time_s": time_s, "peak_bytes": peak_bytes})
        if dist.get_rank() == 0:
            memory = f", {peak_bytes / 2**30:.2f} GiB" if peak_bytes else ""
            print(f"step {step}: loss {loss:.6f}, {time_s:.3f} s{memory}", flush=True)
        start = time.perf_counter()
    if args.json and dist.get_rank() == 0:
        args.json.write_text(json.dumps({"device": device.type, "steps": steps}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
