"""Megatron-LM parses and validates each export, and builds the model that the plan counted."""

import os
import sys
import unittest
from pathlib import Path
from unittest.mock import patch

import absent
import torch
from exports import blocks_of, explain, export, label, launch, pretend_rank, search
from numerics import reference

absent.pretend_installed("triton", "tensorboard", "wandb", "google")

from megatron.core import parallel_state  # noqa: E402
from megatron.core.models.common.embeddings import YarnRotaryEmbedding  # noqa: E402
from megatron.core.process_groups_config import ProcessGroupCollection  # noqa: E402
from megatron.core.transformer.dot_product_attention import DotProductAttention  # noqa: E402
from megatron.core.transformer.utils import is_layer_window_attention  # noqa: E402
from megatron.training import argument_utils, arguments  # noqa: E402
from megatron.training.models.gpt import GPTModelBuilder  # noqa: E402
from megatron.training.vocab_utils import calculate_padded_vocab_size  # noqa: E402

# These choose kernels of Transformer Engine, which needs a GPU. No shape depends on them.
WITHOUT_ENGINE = dict(
    transformer_impl="local",
    apply_rope_fusion=False,
    moe_permute_fusion=False,
    moe_grouped_gemm=False,
    gradient_accumulation_fusion=False,
    no_persist_layer_norm=True,
)


def validated(started):
    """The arguments and the model's configuration, as on an H100."""
    environment = {**started.environment, "WORLD_SIZE": str(started.world_size)}
    with (
        patch.dict(os.environ, environment),
        patch.object(sys, "argv", [started.program, *started.arguments]),
        patch.object(arguments, "_print_args"),
        patch.object(arguments, "get_device_arch_version", lambda: 9),
        patch.object(torch.cuda, "get_device_capability", lambda: (9, 0)),
    ):
        args = arguments.validate_args(arguments.parse_args())
    # The configuration has this check too, but only where the fused kernel is on.
    assert not (args.multi_latent_attention and args.apply_rope_fusion and args.rope_type != "yarn")
    vars(args).update(WITHOUT_ENGINE)
    return args, argument_utils.gpt_config_from_args(args)


def plain_attention_core(self, config, *args, start=DotProductAttention.__init__, **kwargs):
    """Megatron's own core, which unlike the engine's knows nothing of cp and latent attention."""
    kwargs = {key: value for key, value in kwargs.items() if not key.endswith("_channels")}
    with patch.object(config, "context_parallel_size", 1):
        start(self, config, *args, **kwargs)


def chunks_on(rank, plan, config, device="meta"):
    """The model's chunks on one pipeline rank, by default without storage."""
    shape = config.transformer
    shape.sequence_parallel = False  # PyTorch's own norms refuse it.
    shape.perform_initialization = False
    with (
        pretend_rank(rank * plan["gpus"] // plan["pp"], plan["gpus"]),
        patch.dict(os.environ),  # Building sets variables, which must not differ between models.
        patch.multiple(
            torch.cuda,
            current_device=lambda: device,
            is_current_stream_capturing=lambda: False,
            Stream=absent.Anything,
        ),
        patch.object(torch.Tensor, "cuda", lambda tensor, *_, **__: tensor),
        patch.object(DotProductAttention, "__init__", plain_attention_core),
        torch.device(device),
    ):
        parallel_state.initialize_model_parallel(
            shape.tensor_model_parallel_size,
            shape.pipeline_model_parallel_size,
            shape.virtual_pipeline_model_parallel_size,
            context_parallel_size=shape.context_parallel_size,
            expert_model_parallel_size=shape.expert_model_parallel_size,
            expert_tensor_parallel_size=shape.expert_tensor_parallel_size,
            create_gloo_process_groups=False,
        )
        try:
            groups = ProcessGroupCollection.use_mpu_process_groups()
            assert groups.pp.rank() == rank
            turns = range(plan["chunks"]) if plan["chunks"] > 1 else [None]
            return [GPTModelBuilder(config).build_model(groups, vp_stage=turn) for turn in turns]
        finally:
            parallel_state.destroy_model_parallel()


class Megatron(unittest.TestCase):
    def assert_accepted(self, plan):
        args, config = validated(launch(plan))
        shape = config.transformer
        found = dict(
            dp=args.data_parallel_size,
            tp=shape.tensor_model_parallel_size,
            pp=shape.pipeline_model_parallel_size,
            cp=shape.context_parallel_size,
            ep=shape.expert_model_parallel_size,
            chunks=shape.virtual_pipeline_model_parallel_size or 1,
            microbatch=args.micro_batch_size,
            microbatches=args.global_batch_size / args.micro_batch_size / args.data_parallel_size,
            zero=int(args.use_distributed_optimizer),
            recompute={
                (None, None): "none",
                ("selective", None): "selective",
                ("full", "uniform"): "full",
                ("full", "block"): f"block:{shape.recompute_num_layers}",
            }[shape.recompute_granularity, shape.recompute_method],
        )
        self.assertEqual(found, {key: plan[key] for key in found})
        self.assertEqual(args.seq_length, plan["job"]["seq_len"])
        self.assertEqual(shape.sequence_parallel, plan["tp"] > 1)
        self.assertEqual(
            config.vocab_size, calculate_padded_vocab_size(args.vocab_size, 128, plan["tp"])
        )
        return config

    def assert_built(self, plan, ranks=None):
        config = self.assert_accepted(plan)
        for rank in ranks or range(plan["pp"]):
            chunks = chunks_on(rank, plan, config)
            blocks = [[layer.layer_number - 1 for layer in c.decoder.layers] for c in chunks]
            self.assertEqual(blocks, blocks_of(plan)[rank :: plan["pp"]])
            count = sum(p.numel() for chunk in chunks for p in chunk.parameters())
            weights_bytes = count * config.transformer.params_dtype.itemsize
            self.assertEqual(weights_bytes, plan["ranks"][rank]["memory_bytes"]["weights"])
        return config

    def test_ranked_plans_are_accepted(self):
        for model, flags in [
            ("llama-3-70b", "--gpus 64 --seq-len 8192 --global-batch 256"),
            ("qwen3-235b-a22b", "--gpus 256 --seq-len 4096 --global-batch 1024"),
            ("deepseek-v3", "--gpus 2048 --seq-len 4096 --global-batch 15360"),
            ("llama-3-8b", "--gpus 7 --global-batch 512"),
            ("llama-3-8b", "--gpus 20 --seq-len 65536 --global-batch 10"),
        ]:
            for plan in search("megatron", model, flags + " --top 6"):
                with self.subTest(label(plan)):
                    self.assert_accepted(plan)

    def test_each_rank_builds_the_planned_blocks_and_weights(self):
        latent = {"model_type": "deepseek_v3", "num_hidden_layers": 5, "n_routed_experts": 16}
        routed = {"model_type": "qwen3_moe", "num_hidden_layers": 5, "num_experts": 16}
        for model, flags in [
            ("llama-3-8b", "--dp 2 --tp 8 --split 1,20,12,1 --zero 1 --recompute block:3"),
            ("llama-3-8b", "--dp 1 --cp 2 --pp 2 --chunks 3 --split 2,7,9,8,7,1 --precision fp32"),
            ("qwen3-4b", "--dp 2 --tp 4 --split 21,17 --recompute full --precision fp16"),
            ("gpt2", "--dp 1 --tp 2 --split 7,7 --attention standard --recompute selective"),
            ("gpt2", "--dp 2 --optimizer sgd --dropout 0.1 --microbatch 4"),
            (routed, "--dp 2 --tp 2 --cp 2 --ep 8 --split 4,3 --zero 1"),
            (latent, "--dp 4 --ep 4 --pp 2 --chunks 2 --split 2,2,2,1"),
        ]:
            plan = explain("megatron", model, flags + " --global-batch 16")
            with self.subTest(label(plan)):
                self.assert_built(plan)

    def test_fp8(self):
        plan = explain("megatron", "llama-3-8b", "--dp 1 --global-batch 1 --precision fp8")
        self.assertEqual(self.assert_accepted(plan).transformer.fp8, "hybrid")

    def test_windows_and_numerics_follow_the_config(self):
        model = {
            "model_type": "gpt_oss",
            "num_hidden_layers": 3,
            "num_local_experts": 4,
            "layer_types": ["full_attention", "sliding_attention", "sliding_attention"],
            "rms_norm_eps": 1e-7,
            "rope_parameters": {"rope_type": "yarn", "rope_theta": 150000.0, "factor": 32.0},
        }
        config = self.assert_built(explain("megatron", model, "--dp 1 --global-batch 1"))
        shape = config.transformer
        windowed = [
            is_layer_window_attention(shape.window_size, shape.window_attn_skip_freq, number)
            for number in (1, 2, 3)
        ]
        self.assertEqual((windowed, shape.window_size), ([False, True, True], (127, 0)))
        self.assertEqual(shape.layernorm_epsilon, 1e-7)
        self.assertEqual((config.rotary_base, shape.yarn_rotary_scaling_factor), (150000, 32))

    @patch.object(YarnRotaryEmbedding, "_set_cos_sin_cache", lambda *_, **__: None)  # on a GPU
    def test_the_model_computes_as_in_transformers(self):
        small = dict(num_hidden_layers=1, hidden_size=64, num_attention_heads=2, vocab_size=128)
        small |= dict(num_key_value_heads=2, intermediate_size=64, moe_intermediate_size=32)
        latent = dict(first_k_dense_replace=0, n_routed_experts=16, num_experts_per_tok=4)
        yarn = dict(rope_type="yarn", factor=4.0, original_max_position_embeddings=1024)
        llama3 = dict(rope_type="llama3", factor=16.0, original_max_position_embeddings=16384)
        llama3 |= dict(low_freq_factor=2.0, high_freq_factor=8.0)
        neox = dict(use_parallel_residual=False, rotary_emb_base=1000000, layer_norm_eps=1e-6)
        for family, settings in [
            *((name, {}) for name in ("llama", "mixtral", "phi3", "qwen3_moe", "gpt_oss")),
            ("gpt_neox", neox),
            ("starcoder2", dict(norm_epsilon=1e-6, layer_norm_epsilon=1e-3)),
            ("mixtral", dict(router_aux_loss_coef=0.02, router_jitter_noise=0.01)),
            ("llama", dict(rope_scaling=dict(type="linear", factor=4.0))),
            ("llama", dict(rope_scaling=dict(type="dynamic", factor=4.0))),
            ("llama", dict(rope_scaling=llama3, max_position_embeddings=65536)),
            ("qwen2", dict(rope_scaling=yarn | dict(beta_fast=8.0, beta_slow=2.0))),
            ("qwen2", dict(rope_scaling=yarn | dict(attention_factor=1.5))),
            ("deepseek_v3", latent | dict(rope_scaling=yarn)),
            ("deepseek_v3", latent | dict(rope_scaling=yarn | dict(mscale=1, mscale_all_dim=0.7))),
        ]:
            model = {"model_type": family, **small, **settings}
            plan = explain("megatron", model, "--dp 1 --global-batch 1 --precision fp32")
            with self.subTest(model):
                expected, config = reference(model), self.assert_accepted(plan)
                shape, (built,) = config.transformer, chunks_on(0, plan, config, "cpu")
                attention = built.decoder.layers[0].self_attention
                owner = attention if shape.multi_latent_attention else built
                with patch.object(torch.cuda, "current_device", lambda: "cpu"):
                    found = owner.rotary_pos_emb.get_emb(2)
                angles, factor = found if isinstance(found, tuple) else (found, 1.0)
                torch.testing.assert_close(angles[1].flatten().chunk(2)[0], expected.angles)
                self.assertAlmostEqual(factor, expected.attention_factor)
                self.assertAlmostEqual(attention.core_attention.softmax_scale, expected.scale)
                self.assertEqual(shape.layernorm_epsilon, expected.epsilon)
                if hasattr(expected.config, "router_aux_loss_coef"):
                    self.assertEqual(shape.moe_aux_loss_coeff, expected.config.router_aux_loss_coef)
                jitter = getattr(expected.config, "router_jitter_noise", 0)
                self.assertEqual(shape.moe_input_jitter_eps or 0, jitter)

    def test_the_built_in_deepseek_has_yarn_and_balances_its_experts(self):
        shape = self.assert_accepted(explain("megatron", "deepseek-v3", "--dp 1 --global-batch 1"))
        shape = shape.transformer
        self.assertEqual((shape.rope_type, shape.rotary_scaling_factor), ("yarn", 40))
        self.assertEqual(shape.moe_router_load_balancing_type, "seq_aux_loss")
        self.assertEqual(shape.moe_aux_loss_coeff, 1e-4)

    @unittest.skipUnless(os.environ.get("STAGECUT_TEST_DATA"), "needs STAGECUT_TEST_DATA")
    def test_published_configs_are_built_exactly_unless_a_warning_says_not(self):
        built = 0
        for path in sorted(Path(os.environ["STAGECUT_TEST_DATA"], "models").glob("*.json")):
            with self.subTest(path.name):
                plan = explain("megatron", path, "--dp 1 --global-batch 1 --memory 9000GB")
                if export(plan, "--inexact")[1]["warnings"]:
                    continue
                # The two end ranks hold every kind of layer, and few enough to build quickly.
                n = plan["stages"][-1]["last"] + 1
                flags = f"--dp 1 --global-batch 1 --split 3,{n - 5},2"
                self.assert_built(explain("megatron", path, flags), ranks=[0, 2])
                built += 1
        self.assertGreaterEqual(built, 18)

    def test_the_validator_refuses_a_spoilt_export(self):
        plan = explain("megatron", "gpt2", "--dp 1 --tp 2 --split 7,7 --global-batch 2")
        started = launch(plan)
        del started.environment["CUDA_DEVICE_MAX_CONNECTIONS"]
        self.assertRaisesRegex(AssertionError, "CUDA_DEVICE_MAX", validated, started)
        started = launch(plan)
        started.arguments[started.arguments.index("Et*6|t*6L")] = "Et*6|t*5L"
        self.assertRaisesRegex(AssertionError, "decoder layers", validated, started)


unittest.main()
