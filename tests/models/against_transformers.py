"""Compares stagecut's parameter counts with those of transformers' modules on the meta device.

usage: against_transformers.py STAGECUT [MODEL_TYPE...]

Each family is built at its defaults, and small: with each of its keys changed or left out, and with
each of its heads. The keys and heads come from transformers itself. A count must be equal, unless
the file is refused for something in REFUSED.
"""

import copy
import inspect
import json
import os
import subprocess
import sys
import warnings

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_VERBOSITY="error", TRANSFORMERS_VERBOSITY="critical")
warnings.simplefilter("ignore")
import torch  # noqa: E402
import transformers  # noqa: E402

FAMILIES = """gpt2 gpt_bigcode gptj gpt_neo gpt_neox opt bloom falcon mpt starcoder2 bert vit t5
llama mistral mixtral qwen2 qwen2_moe qwen3 qwen3_moe gemma gemma2 gemma3_text phi3 olmo2 stablelm
glm deepseek_v2 deepseek_v3 gpt_oss"""

# The last: GPT-J builds with a rotary part wider than a head, but does not run.
REFUSED = """add_cross_attention layer_norm_elementwise_affine ForMultipleChoice
ForNextSentencePrediction ForMaskedImageModeling DoubleHeadsModel rotary"""

# transformers ignores these, but the models' own code and published weights follow them, as we do.
IGNORED = {("mpt", "expansion_ratio"), ("t5", "tie_word_embeddings")}

# Names, a small value, and another. None leaves the key out of the small model.
SIZES = [
    ("hidden_size n_embd d_model n_embed", 384, 768),
    ("num_hidden_layers n_layer n_layers num_layers", 2, 4),
    ("num_attention_heads n_head n_heads num_heads", 32, 16),
    ("num_key_value_heads num_kv_heads", 2, 4),
    ("intermediate_size ffn_dim d_ff", 136, 200),
    ("vocab_size", 1001, 777),
    ("num_experts num_local_experts n_routed_experts", 16, 24),
    ("num_experts_per_tok", 2, 3),
    ("moe_intermediate_size", 40, 56),
    ("first_k_dense_replace", 1, 2),
    ("rotary_dim", 8, 4),
    ("head_dim d_kv", None, 20),
    ("n_inner ffn_hidden_size word_embed_proj_dim pooler_output_size", None, 72),
    ("num_decoder_layers num_ln_in_parallel_attn", None, 1),
    ("q_lora_rank", None, None),
    ("mlp_only_layers", None, [0]),
    ("feed_forward_proj", None, "gated-gelu"),
    ("image_size", None, [64, 96]),
    ("patch_size", None, [8, 32]),
]
SMALL = {name: small for names, small, _ in SIZES for name in names.split() if small}
OTHER = {name: other for names, _, other in SIZES for name in names.split()}

# Modules read some keys that their own configuration class does not list.
UNLISTED = {"head_dim": 20, "tie_word_embeddings": False, "attention_bias": True, "mlp_bias": True}
TOGETHER = {
    "falcon": [
        {"new_decoder_architecture": True, "num_ln_in_parallel_attn": 1},
        {"new_decoder_architecture": True, "parallel_attn": False},
        {"num_ln_in_parallel_attn": 2},
        {"multi_query": False, "parallel_attn": False, "bias": True},
    ],
    "deepseek_v2": [{"n_shared_experts": 0}, {"attention_bias": True, "q_lora_rank": None}],
    "stablelm": [{"qk_layernorm": True, "use_parallel_residual": True}],
    "opt": [{"word_embed_proj_dim": 72, "architectures": ["OPTModel"]}],
    "vit": [{"image_size": 100, "patch_size": 7}],
}
DEFAULT_HEADS = {"bert": "ForMaskedLM", "vit": "Model", "t5": "ForConditionalGeneration"}


def keys_of(family):
    kind = transformers.CONFIG_MAPPING[family]
    common = inspect.signature(transformers.PreTrainedConfig.__init__).parameters
    own = inspect.signature(kind.__init__).parameters
    return {k: p.default for k, p in own.items() if k not in common and "token_id" not in k}


def heads_of(family):
    kind = transformers.CONFIG_MAPPING[family]
    module = sys.modules[transformers.MODEL_MAPPING[kind].__module__]
    classes = [getattr(module, name) for name in module.__all__ if "PreTrainedModel" not in name]
    return [c.__name__ for c in classes if getattr(c, "config_class", None) is kind]


def changed(key, value):
    if key in OTHER:
        return OTHER[key]
    return not value if isinstance(value, bool) else 2 * value if isinstance(value, int) else value


def cases_of(family):
    """Pairs of what was changed and the config."""
    keys = keys_of(family)
    small = {"model_type": family, "pad_token_id": 0} | {k: SMALL[k] for k in keys if k in SMALL}
    if family == "gpt_neo":
        small["attention_types"] = [[["global", "local"], 1]]
    yield "defaults", {"model_type": family}
    for key in small.keys() & SMALL.keys():
        if "layer" not in key:  # The defaults cover these, at a cost.
            yield f"no {key}", {k: v for k, v in small.items() if k != key}
    aliases = transformers.CONFIG_MAPPING[family].attribute_map
    for alias, key in aliases.items():
        name = alias if alias not in small else key
        if name in OTHER:
            rest = {k: v for k, v in small.items() if k not in (alias, key)}
            if family == "t5":  # Its decoder's depth is settled before any alias is read.
                rest["num_decoder_layers"] = 1
            yield f"alias {name}", rest | {name: OTHER[name]}
    changes = [{k: changed(k, v)} for k, v in keys.items() if changed(k, v) != v]
    changes += [{k: v} for k, v in UNLISTED.items() if k not in keys]
    for head in heads_of(family):
        changes.append({"architectures": [head], "num_labels": 2 if "Question" in head else 5})
    for change in changes + TOGETHER.get(family, []):
        if not any((family, key) in IGNORED for key in change):
            yield json.dumps(change), small | change


def their_count(config):
    """None where transformers refuses the config."""
    family = config["model_type"]
    ending = DEFAULT_HEADS.get(family, ("ForCausalLM", "LMHeadModel"))
    name = config.get("architectures", [h for h in heads_of(family) if h.endswith(ending)])[0]
    try:
        settings = transformers.CONFIG_MAPPING[family].from_dict(copy.deepcopy(config))
        with torch.device("meta"):
            return sum(p.numel() for p in getattr(transformers, name)(settings).parameters())
    except Exception:
        return None


def our_count(stagecut, config):
    """The message, where stagecut refuses the config."""
    command = [stagecut, "show", "/dev/stdin", "--json"]
    run = subprocess.run(command, input=json.dumps(config), capture_output=True, text=True)
    assert run.returncode in (0, 2), run.stderr
    return run.stderr.strip() if run.returncode else json.loads(run.stdout)["parameters"]


def main(stagecut, *families):
    wrong = 0
    for family in families or FAMILIES.split():
        equal = 0
        for change, config in cases_of(family):
            theirs = their_count(config)
            ours = theirs and our_count(stagecut, config)
            refused = isinstance(ours, str) and any(word in ours for word in REFUSED.split())
            if ours != theirs and not refused:
                print(f"{family}, {change}: transformers has {theirs}, stagecut {ours}")
                wrong += 1
            equal += theirs is not None and ours == theirs
        print(f"{family}: {equal} equal")
        wrong += equal < 12  # A family that transformers will not build has shown nothing.
    return wrong > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
