"""Stand-ins for what Megatron-LM takes from Transformer Engine, Apex and torch.compile. Its own
linear layers take the place of Transformer Engine's, which save the same tensors."""

import sys
from types import SimpleNamespace
from typing import Any

import torch
from megatron.core import optimizer
from megatron.core.models import backends
from megatron.core.ops.norm import torch_norm
from megatron.core.tensor_parallel import layers
from megatron.core.transformer import attention, mlp, multi_latent_attention
from megatron.core.transformer.moe import shared_experts, token_dispatcher
from torch import Tensor, nn

from . import kernels
from .kernels import kernel

Saved = tuple[Tensor, ...]
USER_BUFFERS = 10  # Transformer Engine has one for each GEMM whose traffic it overlaps.
PLACEHOLDERS: dict[tuple[Any, ...], Tensor] = {}


@kernel
def elementwise(x: Tensor, *others: Tensor) -> tuple[Tensor, Saved]:
    return torch.empty_like(x), (x, *others)


@kernel
def gated(x: Tensor, *others: Tensor) -> tuple[Tensor, Saved]:
    return x.new_empty(*x.shape[:-1], x.shape[-1] // 2), (x, *others)


@kernel
def moved(x: Tensor) -> tuple[Tensor, Saved]:
    """A rotation, a permutation or an all-to-all of balanced rows: backward undoes it."""
    return x.new_empty(x.shape), ()


@kernel
def resized(x: Tensor, rows: Tensor) -> tuple[Tensor, Saved]:
    return x.new_empty(len(rows), *x.shape[1:]), ()


@kernel
def softmax(x: Tensor) -> tuple[Tensor, Saved]:
    y = torch.empty_like(x)
    return y, (y,)


@kernel
def dropout(x: Tensor) -> tuple[Tensor, Saved]:
    """A GPU's mask is one byte wide; the CPU's has the type of x."""
    return torch.empty_like(x), (torch.empty_like(x, dtype=torch.bool),)


@kernel
def grouped_linear(x: Tensor, weight: Tensor) -> tuple[Tensor, Saved]:
    return x.new_empty(len(x), weight.shape[1]), (x,)


@kernel
def linear_of_rerun(x: Tensor, weight: Tensor) -> tuple[Tensor, Saved]:
    return x.new_empty(len(x), weight.shape[1]), ()


def rows(count: int) -> Tensor:
    return torch.empty(count, 0)


def given(*tensors: Tensor | None) -> list[Tensor]:
    return [tensor for tensor in tensors if tensor is not None]


def in_place(*_: Any) -> None:
    """A kernel that allocates nothing."""


def placeholder(shape: Any, dtype: torch.dtype, **_: Any) -> Tensor:
    """What autograd gets for a gradient that its GEMM added to the buffer. Transformer Engine
    keeps one of each shape for the whole job."""
    key = (dtype, *shape)
    if key not in PLACEHOLDERS:
        PLACEHOLDERS[key] = torch.empty(shape, dtype=dtype)
    return PLACEHOLDERS[key].detach()


class Norm(nn.Module):  # type: ignore[misc]
    def __init__(self, config: Any, hidden_size: int, *_: Any, **__: Any) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(hidden_size, dtype=config.params_dtype))
        self.weight.sequence_parallel = config.sequence_parallel

    def forward(self, x: Tensor) -> Any:
        return kernels.rms_norm(x.contiguous(), self.weight)


class Attention(nn.Module):  # type: ignore[misc]
    """Of [tokens, batch, heads, width]."""

    def __init__(self, config: Any, **_: Any) -> None:
        super().__init__()
        self.config = config

    def forward(self, q: Tensor, k: Tensor, v: Tensor, *_: Any, **__: Any) -> Any:
        tokens, batch, heads, _width = q.shape
        if k.is_contiguous():  # Its kernels take no layout in which only v is a view.
            v = v.contiguous()
        q, k, v = (x.permute(1, 2, 0, 3) for x in (q, k, v))
        if self.config.attention_backend.name == "unfused":
            if k.shape[1] != heads:
                k, v = (x.repeat_interleave(heads // x.shape[1], 1) for x in (k, v))
            weights = softmax(q @ k.transpose(2, 3))
            weights = dropout(weights) if self.config.attention_dropout else weights
            return (weights @ v).permute(2, 0, 1, 3).reshape(tokens, batch, -1)
        if self.config.context_parallel_size > 1:
            k, v = moved(k), moved(v)  # The ring sends, and saves, a copy.
        return attend(q, k, v)


@kernel
def attend(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Saved]:
    batch, heads, tokens, _width = q.shape
    output = q.new_empty(tokens, batch, heads * v.shape[-1])
    return output, (q, k, v, output, q.new_empty(q.shape[:-1], dtype=torch.float32))


class Experts(nn.Module):  # type: ignore[misc]
    """Two grouped GEMMs, around an activation that also applies the router's weights."""

    def __init__(self, count: int, config: Any, **_: Any) -> None:
        super().__init__()
        self.activation = gated if config.gated_linear_unit else elementwise
        split = config.expert_tensor_parallel_size
        width, inner = config.hidden_size, config.moe_ffn_hidden_size // split
        selects = config.recompute_granularity == "selective"
        self.reruns_activation = selects and "moe_act" in config.recompute_modules
        self.up, self.down = (
            nn.Parameter(torch.empty(count, *shape, dtype=config.params_dtype))
            for shape in ((inner * (1 + config.gated_linear_unit), width), (width, inner))
        )
        for weight in (self.up, self.down):
            placeholder(weight.shape[1:], weight.dtype)
            weight.allreduce = (  # whether it has the dense weights' replicas
                config.expert_model_parallel_size == 1
                and split == config.tensor_model_parallel_size
            )

    def forward(self, x: Tensor, _counts: Tensor, weights: Tensor) -> tuple[Tensor, None]:
        # The GEMMs add the weights' gradients straight into Megatron's buffer.
        x = self.activation(grouped_linear(x, self.up.detach()), weights)
        down = linear_of_rerun if self.reruns_activation else grouped_linear
        return down(x, self.down.detach()), None


class FusedAdam(torch.optim.Optimizer):  # type: ignore[misc]
    """It makes its state, and no temporaries."""

    def __init__(
        self,
        params: Any,
        exp_avg_dtype: Any = torch.float32,
        exp_avg_sq_dtype: Any = torch.float32,
        master_weight_dtype: Any = None,
        use_decoupled_grad: bool = False,  # Megatron looks for this name.
        **settings: Any,
    ) -> None:
        super().__init__(params, settings)
        self.types = [exp_avg_dtype, exp_avg_sq_dtype]
        self.keeps_master = master_weight_dtype is not None

    def step(self) -> None:
        for group in self.param_groups:
            for weight in group["params"]:
                if not self.state[weight]:
                    # Of a bf16 weight's master it keeps only the other 16 bits.
                    master = torch.int16 if weight.dtype == torch.bfloat16 else torch.float32
                    types = self.types + [master] * self.keeps_master
                    self.state[weight]["all"] = [torch.empty_like(weight, dtype=t) for t in types]


def permute(tokens: Tensor, _map: Tensor, probs: Tensor, num_out_tokens: int, **_: Any) -> Any:
    out = rows(num_out_tokens)
    return resized(tokens, out), resized(probs.view(-1), out), None, None, None


def take_own_tokens(dispatcher: Any, tokens: Tensor, probs: Tensor) -> Any:
    """Of all the ranks' gathered tokens, the share that balanced routing gives these experts."""
    dispatcher.hidden_shape_before_permute = tokens.shape
    dispatcher.reversed_local_input_permutation_mapping = dispatcher.local_map = None
    out = rows(len(tokens) * dispatcher.router_topk // dispatcher.ep_size)
    dispatcher.local_probs = resized(probs.view(-1), out)
    return resized(tokens, out), None, dispatcher.local_probs


def install() -> None:
    token_dispatcher.MoEAllGatherTokenDispatcher.dispatch_postprocess = take_own_tokens
    vars(layers).update(
        HAVE_TE=True,
        get_dummy_wgrad=placeholder,
        _grad_accum_fusion_available=True,
        fused_weight_gradient_mlp_cuda=SimpleNamespace(
            wgrad_gemm_accum_fp32=in_place, wgrad_gemm_accum_fp16=in_place
        ),
    )
    local = backends.LocalSpecProvider
    torch_norm.WrappedTorchNorm.__new__ = lambda _, *args, **kwargs: Norm(*args, **kwargs)
    multi_latent_attention.QuantizedTensor = ()
    local.core_attention = lambda _: Attention
    local.grouped_mlp_modules = lambda *_: Experts
    torch.optim.Adam = torch.optim.AdamW = optimizer.Adam = FusedAdam
    sys.modules["transformer_engine.pytorch.optimizers"] = sys.modules[__name__]
    optimizer.optimizer_config.is_te_min_version = lambda _: True
    optimizer.optimizer.multi_tensor_applier = in_place
    torch.nn.functional.dropout = lambda x, p, *_, **__: dropout(x) if p else x
    for module in (attention, multi_latent_attention):
        module.apply_rotary_pos_emb = lambda x, *_, **__: moved(x)
    mlp.bias_gelu_impl = lambda x, bias: elementwise(*given(x, bias))
    for module in (mlp, shared_experts):
        module.bias_swiglu_impl = module.bias_geglu_impl = lambda x, bias, *_, **__: gated(
            *given(x, bias)
        )
    vars(token_dispatcher).update(
        permute=permute,
        unpermute=lambda x, _, restore_shape, **__: resized(x, rows(restore_shape[0])),
        sort_chunks_by_idxs=lambda x, *_, probs=None, **__: (moved(x), probs),
        all_to_all=lambda group, x, *_, **__: moved(x) if group.size() > 1 else x,
        gather_from_sequence_parallel_region=lambda x, group, **_: resized(
            x, rows(len(x) * group.size())
        ),
        reduce_scatter_to_sequence_parallel_region=lambda x, group, **_: resized(
            x, rows(len(x) // group.size())
        ),
        maybe_move_tensor_to_cpu=lambda x, **_: x,
    )
