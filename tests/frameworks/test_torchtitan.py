"""The torchtitan on the path loads and validates each export, and splits its own model by it."""

import copy
import importlib
import importlib.metadata
import json
import os
import re
import sys
import unittest
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import absent
import torch
import torch.distributed.pipelining as pipelining
from exports import ROOT, blocks_of, explain, label, launch, pretend_rank, search, stagecut
from numerics import reference
from torch.distributed.device_mesh import init_device_mesh

VERSION = importlib.metadata.version("torchtitan")
absent.pretend_installed("triton", "grain", "datasets", "pyarrow", "torchdata", "renderers", "PIL")
absent.pretend_installed("tensorboard", "google", "wandb")
# 0.4 imports these from PyTorch 2.15, for a dispatcher that exports do not use.
for name in [
    "analyze_pipeline_activation_liveness",
    "PipelineActivationLiveness",
    "PipelineStageInfo",
]:
    vars(pipelining).setdefault(name, None)

from torchtitan.distributed import pipeline_parallel  # noqa: E402


def load_0_4(started):
    from torchtitan.config.loader import ConfigLoader
    from torchtitan.distributed.parallelism_context import ParallelismContext

    config = ConfigLoader().load(started.arguments)
    training, parallelism = config.training, config.parallelism
    length = training.max_context_length
    remat = config.activation_remat
    return SimpleNamespace(
        config=config,
        grid=ParallelismContext(
            **degrees_of(parallelism),
            world_size=started.world_size,
            enable_sequence_parallel=parallelism.enable_sequence_parallel,
        ),
        seq_len=length,
        microbatch=training.num_tokens_per_microbatch_per_dp_rank / length,
        in_pipeline=parallelism.num_pp_microbatches,
        global_batch=training.num_tokens_per_train_step / length,
        recompute="none" if remat is None else "other" if remat.save_regions else "full",
        stages=parallelism.pipeline_parallel_module_fqns_per_model_part,
        build=config.model.build,
    )


def load_older(started):
    from torchtitan.config import ConfigManager
    from torchtitan.distributed import ParallelDims

    config = ConfigManager().parse_args(started.arguments)
    training, parallelism = config.training, config.parallelism
    degrees = dict(degrees_of(parallelism), world_size=started.world_size)
    if VERSION < "0.3":
        if config.experimental.custom_import:  # as its trainer does
            importlib.import_module(config.experimental.custom_import)
        spec = importlib.import_module(f"torchtitan.models.{config.model.name}").get_train_spec()
        model = copy.deepcopy(spec.model_args[config.model.flavor])
        model.update_from_config(config)
        grid = ParallelDims(**degrees, etp=parallelism.expert_tensor_parallel_degree)
        assert training.seq_len % grid.seq_len_divisor == 0
        assert spec.pipelining_fn or not grid.pp_enabled
        recompute, build = config.activation_checkpoint.mode, lambda: spec.model_cls(model)
    else:
        config.model_spec.model.update_from_config(config=config)
        grid, build = ParallelDims(**degrees), config.model_spec.model.build
        kinds = {"NoneType": "none", "FullAC.Config": "full"}
        recompute = kinds[type(config.activation_checkpoint).__qualname__]
    whole = training.local_batch_size
    microbatch = parallelism.pipeline_parallel_microbatch_size if grid.pp_enabled else whole
    return SimpleNamespace(
        config=config,
        grid=grid,
        seq_len=training.seq_len,
        microbatch=microbatch,
        in_pipeline=whole / microbatch,
        global_batch=training.global_batch_size,
        recompute=recompute,
        stages=parallelism.module_fqns_per_model_part,
        build=build,
    )


def degrees_of(parallelism):
    return dict(
        dp_replicate=parallelism.data_parallel_replicate_degree,
        dp_shard=parallelism.data_parallel_shard_degree,
        tp=parallelism.tensor_parallel_degree,
        pp=parallelism.pipeline_parallel_degree,
        cp=parallelism.context_parallel_degree,
        ep=parallelism.expert_parallel_degree,
    )


def load(started):
    assert started.program == "torchtitan.train"
    sys.modules.pop("stagecut_plan", None)
    sys.modules.pop("stagecut_model", None)
    folders = started.environment.get("PYTHONPATH", "").split(":")
    with patch.object(sys, "path", folders + sys.path):
        return (load_0_4 if VERSION >= "0.4" else load_older)(started)


def started_for(plan):
    """0.2 would compute some of these plans in fp32, which does not matter to their layout."""
    return launch(plan, "--framework-version", VERSION, *["--inexact"] * (VERSION < "0.3"))


def angles_of(model):
    """Of the rotary embeddings at position 1, and the factor on their sines and cosines."""
    if VERSION >= "0.3":
        cache = model.layers["0"].attention.rope.config.build().cache
    elif hasattr(model, "_precompute_rope_cache"):
        cache = model._precompute_rope_cache()
    elif hasattr(model, "_precompute_freqs_cis"):
        cache = model._precompute_freqs_cis()
    else:
        cache = sys.modules[model.__module__].precompute_freqs_cis(model.model_args)
    if not cache.is_complex():
        cosines, _, sines, _ = cache[1].chunk(4)
        return torch.atan2(sines, cosines), float(torch.hypot(sines, cosines)[0])
    return cache[1].angle(), float(cache[1, 0].abs())


def stages_on(rank, loaded):
    """That pipeline rank's stages, as torchtitan cuts them, without storage."""
    with torch.device("meta"):
        model = loaded.build()
    split = getattr(pipeline_parallel, "pipeline_module_split", None)
    with pretend_rank(rank, loaded.grid.pp):
        mesh = init_device_mesh("cpu", (loaded.grid.pp,), mesh_dim_names=("pp",))
        name = loaded.config.parallelism.pipeline_parallel_schedule
        stages, _ = (split or pipeline_parallel._pipeline_module_split)(
            model, mesh, name, torch.device("meta"), loaded.stages
        )
        schedule = pipelining.schedules.get_schedule_class(name)
        schedule(stages if len(stages) > 1 else stages[0], int(loaded.in_pipeline))
    return [stage.submod for stage in stages]


def size_of(module):
    return sum(p.numel() for p in module.parameters())


def sharded_size(loaded):
    """The parameters of rank 0 once 0.4 has applied tp and ep. Its FSDP needs PyTorch 2.15."""
    config = loaded.config
    with torch.device("meta"):
        model = loaded.build()
    with (
        pretend_rank(0, loaded.grid.world_size),
        patch("torchtitan.distributed.parallelism_context.device_type", "cpu"),
        patch.object(type(model), "_apply_fsdp"),
    ):
        loaded.grid.build_mesh()
        model.parallelize(
            parallelism_context=loaded.grid,
            training=config.training,
            parallelism=config.parallelism,
            local_compile_regions=[],
            activation_remat=config.activation_remat,
            dump_folder=".",
        )
        return size_of(model)


class Torchtitan(unittest.TestCase):
    def assert_accepted(self, plan):
        loaded = load(started_for(plan))
        grid = loaded.grid
        found = dict(
            dp=grid.dp_shard if plan["zero"] == 3 else grid.dp_replicate,
            tp=grid.tp,
            pp=grid.pp,
            cp=grid.cp,
            ep=grid.ep,
            microbatch=loaded.microbatch,
            global_batch=loaded.global_batch,
            recompute=loaded.recompute,
        )
        self.assertEqual(found, {key: plan[key] for key in found})
        self.assertEqual(loaded.seq_len, plan["job"]["seq_len"])
        # A second round of accumulation would be a second bubble.
        self.assertEqual(loaded.in_pipeline, plan["microbatches"] if grid.pp > 1 else 1)
        if grid.pp > 1:
            name = loaded.config.parallelism.pipeline_parallel_schedule
            self.assertTrue(name.lower().startswith(plan["schedule"]))
        return loaded

    def test_ranked_plans_are_accepted(self):
        searches = [
            ("llama-3-8b", "--gpus 64 --seq-len 131072 --global-batch 32"),
            ("llama-3-70b", "--gpus 64 --seq-len 8192 --global-batch 256"),
            ("llama-3-8b", "--gpus 8 --global-batch 64 --zero 0 --memory 200GB"),
            ("qwen3-4b", "--gpus 16 --seq-len 32768 --global-batch 16"),
            ("qwen3-30b-a3b", "--gpus 64 --seq-len 4096 --global-batch 64 --pp 1 --tp 2,4"),
        ]
        if VERSION >= "0.3":
            searches.append(("deepseek-v3", "--gpus 1024 --seq-len 8192 --global-batch 512 --cp 2"))
        for model, flags in searches:
            for plan in search("torchtitan", model, flags + " --top 3"):
                with self.subTest(label(plan)):
                    self.assert_accepted(plan)

    def test_each_rank_keeps_the_planned_blocks_and_weights(self):
        for flags in [
            "--split 1,20,13 --recompute full --microbatch 2",
            "--split 33,1 --schedule gpipe",
            "--pp 2 --chunks 3 --split 2,7,9,8,7,1",
        ]:
            plan = explain("torchtitan", "llama-3-8b", flags + " --dp 1 --global-batch 8")
            loaded = self.assert_accepted(plan)
            for rank in range(plan["pp"]):
                parts = stages_on(rank, loaded)
                blocks = [list(map(int, part.layers)) for part in parts]
                self.assertEqual(blocks, blocks_of(plan)[rank :: plan["pp"]])
                weights_bytes = plan["ranks"][rank]["memory_bytes"]["weights"]
                self.assertEqual(2 * sum(map(size_of, parts)), weights_bytes)

    @unittest.skipIf(VERSION < "0.4", "the rules are of the newest release")
    def test_weights_are_sharded_as_planned(self):
        for model, flags in [
            ("llama-3-8b", "--dp 1 --tp 4"),
            ("qwen3-30b-a3b", "--dp 1 --tp 2 --ep 2 --zero 3 --recompute full"),
        ]:
            plan = explain("torchtitan", model, flags + " --global-batch 8")
            with self.subTest(flags):
                weights_bytes = plan["ranks"][0]["memory_bytes"]["weights"]
                self.assertEqual(2 * sharded_size(self.assert_accepted(plan)), weights_bytes)

    @unittest.skipUnless(os.environ.get("STAGECUT_TEST_DATA"), "needs STAGECUT_TEST_DATA")
    def test_a_published_config_gets_the_flavor_of_its_size(self):
        for name in ["llama-3.2-1b", "qwen3-8b", "deepseek-v2", "gpt-oss-20b"]:
            path = Path(os.environ["STAGECUT_TEST_DATA"], "models", name + ".json")
            started = started_for(explain("torchtitan", path, "--dp 1 --global-batch 1"))
            with self.subTest(name), torch.device("meta"):
                if VERSION < "0.3" and name == "llama-3.2-1b":
                    self.assertRaisesRegex(KeyError, "planned", load, started)
                else:
                    size = size_of(load(started).build())
                    self.assertEqual(size, stagecut("show", path)["parameters"])

    def test_a_flavor_computes_as_the_config_does_in_transformers(self):
        def built_in(name, **changes):
            return json.loads((ROOT / f"profiles/models/{name}.json").read_text()) | changes

        yarn = built_in("deepseek-v3")["rope_scaling"] | dict(mscale=0.7, mscale_all_dim=0.7)
        llama3 = built_in("llama-3.1-8b")["rope_scaling"] | dict(factor=4, high_freq_factor=8)
        for model in [
            built_in("llama-3-8b", rms_norm_eps=1e-7),
            built_in("llama-3.1-8b", rope_scaling=llama3),
            built_in("qwen3-235b-a22b", norm_topk_prob=False),
            built_in("deepseek-v3", rope_scaling=yarn | dict(factor=8), routed_scaling_factor=2.0),
            built_in("deepseek-v3", rope_scaling=None, n_group=4, topk_group=2),
            dict(model_type="gpt_oss", rope_theta=1e5),
        ]:
            plan = explain("torchtitan", model, "--dp 1 --global-batch 1 --seq-len 8192")
            with self.subTest(model):
                expected = reference(model)
                loaded = load(launch(plan, "--framework-version", VERSION))
                with torch.device("meta"):
                    built = loaded.build()
                angles, factor = angles_of(built)
                block = built.layers[str(len(built.layers) - 1)]
                scale = getattr(block.attention, "softmax_scale", None) or expected.scale
                torch.testing.assert_close(angles, expected.angles, rtol=1e-4, atol=0)
                self.assertAlmostEqual(
                    scale * factor**2, expected.scale * expected.attention_factor**2, places=6
                )
                self.assertEqual(block.ffn_norm.eps, expected.epsilon)
                for ours, theirs in [
                    ("norm_topk_prob", "route_norm"),
                    ("routed_scaling_factor", "route_scale"),
                    ("n_group", "num_expert_groups"),
                    ("topk_group", "num_limited_groups"),
                ]:
                    if ours in model:
                        router = next(m for m in block.modules() if hasattr(m, "route_norm"))
                        self.assertEqual(getattr(router, theirs), model[ours])

    def test_an_unknown_model_stops_torchtitan(self):
        plan = explain("torchtitan", "llama-2-7b", "--dp 1 --global-batch 1")
        self.assertRaisesRegex(KeyError, "planned llama-2-7b", load, started_for(plan))

    @unittest.skipIf(VERSION < "0.4", "the table is of the newest release")
    def test_the_table_of_flavors(self):
        from torchtitan.config.parallelism import ParallelismConfig

        table = (ROOT / "src/framework/titan_models.c").read_text()
        rows = re.findall(r'\{"(\w+)", "([^"]+)", (\d+), (\d+), (\d+), (\d+), (\d+),', table)
        self.assertEqual(len(rows), 18)
        for package, flavor, *sizes in rows:
            models = importlib.import_module(f"torchtitan.models.{package}")
            config = models.build_model_config(flavor, parallelism=ParallelismConfig())
            with torch.device("meta"):
                built = config.build()
            heads = config.layers[0].attention.n_heads
            top_k = next((m.top_k for m in built.modules() if hasattr(m, "route_norm")), 0)
            found = [len(config.layers), heads, size_of(built), config.max_context_length, top_k]
            self.assertEqual(found, list(map(int, sizes)), flavor)

    @unittest.skipIf(VERSION < "0.4", "the rules are of the newest release")
    def test_what_our_rules_refuse_torchtitan_refuses(self):
        for model, flags, old, new, reason in [
            ("qwen3-4b", "", "pipeline_parallel_degree=1", "pipeline_parallel_degree=2", "tying"),
            ("qwen3-8b", "", "2048", "65536", "exceeds max context"),
            ("qwen3-30b-a3b", "--tp 4 --ep 4", "degree=4", "degree=8", "n_kv_heads"),
            (
                "qwen3-30b-a3b",
                "--tp 4 --ep 4",
                "t_parallel_degree=4",
                "t_parallel_degree=2",
                "equal",
            ),
        ]:
            plan = explain("torchtitan", model, flags + " --dp 1 --zero 3 --global-batch 2")
            started = started_for(plan)
            file = started.folder / "stagecut_plan.py"
            file.write_text(file.read_text().replace(old, new))
            self.assertRaisesRegex((ValueError, NotImplementedError), reason, load, started)


unittest.main()
