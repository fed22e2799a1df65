"""Hugging Face's models on fake tensors, for the frameworks that train them."""

import math
from typing import Any

import torch
import transformers.initialization
import transformers.masking_utils
import transformers.models.auto.modeling_auto
import transformers.models.llama.modeling_llama  # It loads what all families share.
from torch import Tensor

from . import kernels


@kernels.kernel
def masked_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> tuple[Tensor, Any]:
    """Flash attention takes no mask. The kernels that do take one also save it."""
    output = kernels.flash_attention(q, k, v)
    return output, (q, k, v, bias, output, q.new_empty(q.shape[:-1], dtype=torch.float32))


def attention(q: Tensor, k: Tensor, v: Tensor, attn_mask: Any = None, **_: Any) -> Any:
    """A GPU's scaled_dot_product_attention. The CPU's falls back to whole scores under dropout."""
    if torch.is_autocast_enabled("cpu"):
        q, k, v = (x.to(torch.get_autocast_dtype("cpu")) for x in (q, k, v))
    if attn_mask is None:
        return kernels.flash_attention(q, k, v)
    return masked_attention(q, k, v, attn_mask.to(q.dtype))  # Each call makes its own bias.


@kernels.kernel
def attention_with_sinks(q: Tensor, k: Tensor, v: Tensor, _sinks: Tensor) -> tuple[Tensor, Any]:
    """DDP waits for the sinks' gradient too."""
    output = kernels.flash_attention(q, k, v)
    return output, (q, k, v, output, q.new_empty(q.shape[:-1], dtype=torch.float32))


def flex_attention(_: Any, q: Tensor, k: Tensor, v: Tensor, *__: Any, **options: Any) -> Any:
    sinks = options.get("s_aux")
    if sinks is None:
        return kernels.flash_attention(q, k, v).transpose(1, 2), None
    return attention_with_sinks(q, k, v, sinks).transpose(1, 2), None


@kernels.kernel
def grouped_linear(x: Tensor, weights: Tensor) -> tuple[Tensor, Any]:
    """The fake grouped_mm takes bf16 only."""
    return x.new_empty(len(x), weights.shape[1]), (x, weights) if weights.requires_grad else (
        weights,
    )


class FusedLoss(torch.autograd.Function):  # type: ignore[misc]
    """Liger's fused_linear_cross_entropy, as of 0.8. It finds both gradients in the forward pass,
    from so few tokens at a time that their logits are about as large as its input."""

    @staticmethod
    def forward(context: Any, x: Tensor, matrix: Tensor) -> Tensor:
        vocab, width = matrix.shape
        tokens = math.ceil(x.numel() / width / math.ceil(vocab / width))
        gradient = torch.empty_like(matrix) if matrix.requires_grad else None
        context.save_for_backward(torch.empty_like(x), gradient)
        _logits = x.new_empty(1 << (tokens - 1).bit_length(), vocab)
        return x.new_empty((), dtype=torch.float32)

    @staticmethod
    def backward(context: Any, _: Tensor) -> Any:
        return context.saved_tensors


def fuse_loss(model: Any) -> None:
    head = model.get_output_embeddings()
    head.forward = lambda x: FusedLoss.apply(x, head.weight)
    inner = model.get_base_model() if hasattr(model, "peft_config") else model
    inner.loss_function = lambda logits, *_, **__: logits


def copy_fake(tensor: Any, copies: dict[int, Any]) -> Any:
    """PyTorch's own deep copy would copy the fake mode too."""
    copy = torch.empty_like(tensor)
    if isinstance(tensor, torch.nn.Parameter):
        copy = torch.nn.Parameter(copy, tensor.requires_grad)
    return copies.setdefault(id(tensor), copy)


def prepare() -> None:
    """Skips what needs values: random weights, and the search for packed sequences."""
    for name in ("normal_", "uniform_", "trunc_normal_", "kaiming_uniform_"):
        setattr(torch.nn.init, name, lambda tensor, *_, **__: tensor)
    transformers.PreTrainedModel.initialize_weights = lambda *_: None
    transformers.masking_utils.find_packed_sequence_indices = lambda _: None
    transformers.masking_utils.is_tracing = lambda *_: False
    torch.nn.Module.to = lambda module, *_, **__: module  # Fake parameters cannot be swapped.
    torch._subclasses.FakeTensor.__deepcopy__ = copy_fake
    torch.nn.functional.scaled_dot_product_attention = attention
    torch.nn.functional.grouped_mm = lambda x, weights, offs: grouped_linear(x, weights.mT)
    # flex_attention's masks are lists of blocks, and it saves what flash attention does.
    transformers.AttentionInterface.register("flex_attention", flex_attention)
    transformers.AttentionMaskInterface.register("flex_attention", lambda *_, **__: None)
