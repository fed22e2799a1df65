"""nanotron 0.4 parses each export, and its own build_model picks the split that was simulated.
Its main branch is on no package index, so exports for it are compared with those for 0.4."""

import sys
import unittest
from types import SimpleNamespace
from unittest.mock import patch

import absent
import torch
import yaml
from exports import blocks_of, explain, label, launch, pretend_rank, search

absent.pretend_installed("flash_attn", "datasets", "triton")

# In the release, logging and config import each other, so that neither loads by itself.
sys.modules["nanotron.config.config"] = SimpleNamespace(LoggingArgs=None)
import nanotron.logging  # noqa: E402, F401

del sys.modules["nanotron.config.config"]
from nanotron.config import LlamaConfig, get_config_from_file  # noqa: E402
from nanotron.models import base, llama  # noqa: E402
from nanotron.parallel.pipeline_parallel.block import PipelineBlock  # noqa: E402


def settings_of(plan, version):
    started = launch(plan, "--framework-version", version, "--inexact")  # as for Llama 3 on 0.4
    assert started.arguments[0] == "--config-file"
    return started, started.arguments[1]


def ranks_of_blocks(config):
    """The pipeline rank of each decoder layer and of the head. Nothing is allocated."""
    pp = config.parallelism.pp
    with (
        pretend_rank(0, pp),
        patch.object(llama, "P2P", absent.Anything),
        patch.object(PipelineBlock, "build_and_set_rank", lambda b, rank: setattr(b, "rank", rank)),
    ):
        world = torch.distributed.group.WORLD
        alone = torch.distributed.new_group([0])
        context = SimpleNamespace(world_pg=world, pp_pg=world, tp_pg=alone)
        model = base.build_model(
            lambda: llama.LlamaForTraining(config.model.model_config, context, config.parallelism),
            context,
            torch.bfloat16,
            device=torch.device("cpu"),
        ).model
    return [block.rank for block in model.decoder], model.lm_head.rank


class Nanotron(unittest.TestCase):
    def assert_accepted(self, plan):
        started, path = settings_of(plan, "0.4")
        config = get_config_from_file(path)
        grid = config.parallelism
        found = dict(
            dp=grid.dp,
            tp=grid.tp,
            pp=grid.pp,
            gpus=started.world_size,
            microbatch=config.tokens.micro_batch_size,
            global_batch=config.global_batch_size,
            zero=config.optimizer.zero_stage,
            schedule="gpipe" if "All" in type(grid.pp_engine).__name__ else "1f1b",
        )
        self.assertEqual(found, {key: plan[key] for key in found})
        self.assertEqual(grid.tp_mode.name, "REDUCE_SCATTER")
        self.assertEqual(started.environment["CUDA_DEVICE_MAX_CONNECTIONS"], "1")
        self.assertIsInstance(config.model.model_config, LlamaConfig)  # A wrong key leaves a dict.
        planned = [stage for stage, blocks in enumerate(blocks_of(plan)) for _ in blocks]
        self.assertEqual(ranks_of_blocks(config), (planned, plan["pp"] - 1))

    def test_ranked_plans_are_accepted(self):
        for model, flags in [
            ("llama-3-70b", "--gpus 128 --seq-len 4096 --global-batch 256"),
            ("llama-3.2-1b", "--gpus 8 --global-batch 64 --schedule gpipe"),
            ("mistral-7b", "--gpus 12 --global-batch 24 --precision fp16"),
        ]:
            for plan in search("nanotron", model, flags + " --recompute none --zero 0,1 --top 4"):
                with self.subTest(label(plan)):
                    self.assert_accepted(plan)

    def test_its_split_at_every_depth(self):
        # With a head of exactly 2 blocks, shares end exactly between blocks.
        even = dict(model_type="llama", num_hidden_layers=28, vocab_size=2 * (4 * 4096 + 3 * 11008))
        for model in ("llama-3-8b", even):
            for pp in range(2, 11):
                plan = explain("nanotron", model, f"--dp 1 --pp {pp} --global-batch 16")
                with self.subTest(label(plan)):
                    self.assert_accepted(plan)

    def test_main_differs_only_where_its_source_does(self):
        model = dict(model_type="llama", rope_theta=5e5)
        plan = explain("nanotron", model, "--dp 2 --tp 2 --pp 2 --zero 1 --global-batch 8")
        with open(settings_of(plan, "0.4")[1]) as old, open(settings_of(plan, "main")[1]) as new:
            expected, found = yaml.safe_load(old), yaml.safe_load(new)
        optimizer = expected["optimizer"]
        adam = {key: optimizer.pop(key) for key in list(optimizer) if "adam" in key}
        optimizer.update(optimizer_factory={"name": "adamW", **adam}, accumulate_grad_in_fp32=False)
        stage = {"name": "trial", "start_training_step": 1, "data": expected.pop("data")}
        expected["data_stages"] = [stage]
        expected["parallelism"]["recompute_layer"] = False
        expected["model"]["model_config"]["rope_theta"] = 5e5
        self.assertEqual(found, expected)


unittest.main()
