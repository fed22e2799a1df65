"""Megatron-LM's parser takes the exported flags. Its own model, gradient buffers, optimizer and
pipeline schedule then train, as in its training.py."""

import contextlib
import dataclasses
import os
import sys
from typing import Any
from unittest.mock import MagicMock, patch

import torch
from torch._subclasses.fake_tensor import FakeTensor

from . import absent, fakes

absent.pretend_installed("triton", "tensorboard", "wandb", "google")

import torch.distributed._tools.fake_collectives
from megatron.core import optimizer, parallel_state, tensor_parallel
from megatron.core.distributed import (
    DistributedDataParallel,
    DistributedDataParallelConfig,
    finalize_model_grads,
)
from megatron.core.models.common.embeddings import rotary_pos_embedding
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.process_groups_config import ProcessGroupCollection
from megatron.core.transformer.module import Float16Module
from megatron.training import argument_utils, arguments
from megatron.training.models.gpt import GPTModelBuilder

from . import megatron_kernels
from .job import Job
from .memory import Memory

TENSOR_TYPES = {torch.float32: "Float", torch.bfloat16: "BFloat16", torch.float16: "Half"}

# What only Transformer Engine or Apex can do. megatron_kernels.py stands in for it.
WITHOUT_EXTENSIONS = dict(
    transformer_impl="local",
    apply_rope_fusion=False,
    moe_permute_fusion=False,
    no_persist_layer_norm=True,
    check_for_nan_in_loss_and_grad=False,
    fp8=None,
    fp4=None,
    fp8_param_gather=False,
    tp_comm_overlap=False,
    overlap_moe_expert_parallel_comm=False,
    cuda_graph_impl="none",
)


class OnCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if str(kwargs.get("device")).startswith("cuda"):
            kwargs["device"] = "cpu"
        return func(*args, **kwargs)


def nothing(*_: Any, **__: Any) -> Any:
    return contextlib.nullcontext()


def convert_in_place(module: Any, convert: Any) -> Any:
    """PyTorch's own way to change a module's type swaps tensors, which fake ones cannot be."""
    for weight in module.parameters():
        weight.data = convert(weight.data)
    return module


def pretend_gpu() -> None:
    patch.multiple(
        torch.cuda,
        current_device=lambda: "cpu",
        get_device_capability=lambda *_: (9, 0),
        is_current_stream_capturing=lambda: False,
        Stream=MagicMock,
        Event=MagicMock,
        current_stream=MagicMock(),
        stream=nothing,
        synchronize=nothing,
    ).start()
    arguments.get_device_arch_version = lambda: 9
    # These work in place, and have no fake kernel.
    torch.distributed.ProcessGroup.allreduce_coalesced = lambda *_: MagicMock()
    torch.Tensor.cuda = lambda tensor, *_, **__: tensor
    FakeTensor.type = lambda t, to=None: (
        t.to(to) if to else f"torch.cuda.{TENSOR_TYPES[t.dtype]}Tensor"
    )
    torch.nn.Module._apply = convert_in_place
    random = tensor_parallel.random
    random.CudaRNGStatesTracker.fork = random._set_all_rng_states = nothing
    random._get_all_rng_states = tuple
    # Its cache would keep fake tensors' values.
    rotary_pos_embedding.RotaryEmbedding._get_cached_emb = lambda self, length, *_: (
        torch.empty(length, 1, 1, 2 * len(self.inv_freq)),
        1.0,
    )


def parse(job: Job) -> Any:
    launch = job.launch()
    os.environ.update(launch.environment)
    sys.argv = [launch.program, *launch.arguments]
    arguments._print_args = nothing
    args = arguments.validate_args(arguments.parse_args())
    args.user_buffers = megatron_kernels.USER_BUFFERS if args.tp_comm_overlap else 0
    if args.moe_token_dispatcher_type == "flex":  # DeepEP's own buffers are not counted.
        args.moe_token_dispatcher_type = "alltoall"
    vars(args).update(WITHOUT_EXTENSIONS)
    return args


def config_of(kind: Any, args: Any, **others: Any) -> Any:
    names = [field.name for field in dataclasses.fields(kind) if field.init]
    return kind(**{name: getattr(args, name) for name in names if hasattr(args, name)} | others)


def build_chunks(args: Any, config: Any) -> list[Any]:
    shape = config.transformer
    groups = ProcessGroupCollection.use_mpu_process_groups()
    buffers = config_of(
        DistributedDataParallelConfig,
        args,
        grad_reduce_in_fp32=args.accumulate_allreduce_grads_in_fp32,
    )
    count = shape.virtual_pipeline_model_parallel_size
    chunks = []
    for turn in range(count) if count else [None]:
        model = GPTModelBuilder(config).build_model(groups, vp_stage=turn)
        for weight in model.parameters():
            tensor_parallel.set_defaults_if_not_set_tensor_model_parallel_attributes(weight)
        model = Float16Module(shape, model) if args.fp16 or args.bf16 else model
        chunks.append(DistributedDataParallel(shape, buffers, model, disable_bucketing=bool(turn)))
    return chunks


def train(job: Job, memory: Memory) -> None:
    pretend_gpu()
    fakes.join_world(job)
    fakes.answer_reads()
    # An overflow is flagged in a float, and a checkpoint passes the kind of mask in an int32.
    FakeTensor.item = lambda tensor: int(tensor.dtype == torch.int32)
    FakeTensor.tolist = lambda _: None  # Rows are balanced, so no exchange needs their counts.
    megatron_kernels.install()
    args = parse(job)
    config = argument_utils.gpt_config_from_args(args)
    shape = config.transformer
    shape.perform_initialization = False
    pp = args.pipeline_model_parallel_size
    parallel_state.initialize_model_parallel(
        args.tensor_model_parallel_size,
        pp,
        shape.virtual_pipeline_model_parallel_size,
        context_parallel_size=args.context_parallel_size,
        expert_model_parallel_size=args.expert_model_parallel_size,
        expert_tensor_parallel_size=args.expert_tensor_parallel_size,
        num_distributed_optimizer_instances=args.num_distributed_optimizer_instances,
        create_gloo_process_groups=False,
    )
    tokens = args.seq_length // args.context_parallel_size

    def forward_step(_: Any, model: Any) -> Any:
        ids = torch.zeros(args.micro_batch_size, tokens, dtype=torch.long)
        return model(ids, ids, None, labels=ids), lambda losses: (losses.float().sum(), {})

    with memory.counting(), OnCpu():
        chunks = build_chunks(args, config)
        stream = (args.user_buffers, tokens * args.micro_batch_size, args.hidden_size)
        _user_buffers = torch.empty(stream, dtype=args.params_dtype)
        settings = config_of(optimizer.OptimizerConfig, args, clip_grad=0.0)
        settings.finalize_optimizer_config()
        stepper = optimizer.get_megatron_optimizer(settings, chunks, use_gloo_process_groups=False)
        interleaved = len(chunks) > 1
        shape.no_sync_func = [c.no_sync for c in chunks] if interleaved else chunks[0].no_sync
        shape.finalize_model_grads_func = finalize_model_grads
        microbatches = args.global_batch_size // args.micro_batch_size // args.data_parallel_size
        # The first step makes the optimizer's state. The second reaches the steady state.
        steady = 3 * pp if interleaved else pp - job.pipeline_rank + (pp > 1)
        for count in (pp if interleaved else 1, min(microbatches, steady)):
            for chunk in chunks:
                # The experts' stand-in reports no gradients, so a bucket's count must start afresh.
                for group in chunk.bucket_groups if args.num_experts else []:
                    group.per_param_grad_ready_counts = {}
                chunk.zero_grad_buffer()
            stepper.zero_grad()
            get_forward_backward_func()(
                forward_step_func=forward_step,
                data_iterator=[None] * len(chunks) if interleaved else None,
                model=chunks,
                num_microbatches=count,
                seq_length=args.seq_length,
                micro_batch_size=args.micro_batch_size,
                forward_only=False,
            )
            stepper.step()
            memory.measure()
