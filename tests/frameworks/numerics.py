"""What Hugging Face's transformers computes for a config, to compare exports with."""

import copy
from types import SimpleNamespace

import torch
from transformers import AutoConfig, AutoModel


def reference(model):
    """`angles` are those of the rotary embeddings at position 1; `scale` is the softmax's."""
    config = AutoConfig.for_model(**copy.deepcopy(model) | {"pad_token_id": None})
    with torch.device("meta"):
        built = AutoModel.from_config(config)
    rotary = type(built.rotary_emb)(config)
    block = built.layers[0]
    attention, norm = getattr(block, "self_attn", None) or block.attention, block.input_layernorm
    return SimpleNamespace(
        config=config,
        angles=rotary.inv_freq,
        attention_factor=rotary.attention_scaling,
        scale=attention.scaling,
        epsilon=getattr(norm, "variance_epsilon", None) or norm.eps,
    )
