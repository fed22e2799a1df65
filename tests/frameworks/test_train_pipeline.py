"""A model trained by an exported plan takes the same steps as one trained in a single process."""

import json
import os
import re
import runpy
import socket
import subprocess
import sys
import unittest
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import tiny
import torch
from exports import (
    ROOT,
    STAGECUT,
    Refused,
    blocks_of,
    explain,
    export,
    new_folder,
    on_ranks,
    search,
    stagecut,
)
from torch.distributed.pipelining import pipeline

# isort: split
import train_pipeline

SIZES = dict(num_hidden_layers=4, hidden_size=32, num_attention_heads=2, vocab_size=64)
SIZES.update(intermediate_size=48, bos_token_id=0, eos_token_id=0)
LLAMA = dict(model_type="llama", **SIZES)
GPT2 = dict(model_type="gpt2", **SIZES)
OTHER_FAMILIES = ["gpt_bigcode", "gptj", "gpt_neo", "bloom", "falcon", "mpt", "gpt_neox", "opt"]
OTHER_FAMILIES += ["phi", "jamba", "falcon_h1", "lfm2", "mamba", "mamba2", "falcon_mamba"]
JOB = " --global-batch 8 --seq-len 16 --precision fp32"
STEPS, RATE = 3, 0.05


def exported(plan):
    folder, _ = export(plan)
    return folder, SimpleNamespace(**runpy.run_path(folder / "stagecut_plan.py"))


def losses_alone(settings):
    """The whole batch at once, with the model's own loss."""
    model = train_pipeline.build_model(settings)
    tokens = train_pipeline.global_batch(settings, model.config.vocab_size)
    optimizer = train_pipeline.build_optimizer(settings, list(model.parameters()), RATE)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def losses_by_plan(settings):
    return list(train_pipeline.train(settings, STEPS, RATE))


class Training(unittest.TestCase):
    def assert_same_steps(self, found, settings):
        expected = losses_alone(settings)
        self.assertGreater(abs(expected[0] - expected[-1]), 0.01)
        torch.testing.assert_close(found, expected, rtol=0, atol=2e-5)

    def test_layouts_train_as_one_process_does(self):
        windows = dict(model_type="gemma2", sliding_window=4, head_dim=8, num_key_value_heads=1)
        experts = dict(model_type="mixtral", num_key_value_heads=1, output_router_logits=True)
        for model, flags in [
            (GPT2, "--dp 2 --split 2,4 --microbatch 2"),
            (GPT2, "--dp 1 --split 1,4,1 --schedule gpipe"),
            (LLAMA, "--dp 1 --pp 2 --chunks 2 --split 2,1,2,1 --recompute full"),
            (LLAMA, "--dp 2"),
            (LLAMA, "--dp 2 --pp 2 --chunks 2 --split 2,1,2,1"),
            (GPT2, "--dp 2 --pp 2 --split 2,1,2,1 --schedule zb-v"),
            (LLAMA, "--dp 1 --pp 2 --split 1,2,1,2 --schedule dualpipe-v"),
            ({**experts, **SIZES}, "--dp 1 --microbatch 8"),
            ({**windows, **SIZES}, "--dp 1 --split 2,4 --attention standard"),
            (tiny.config_of("bamba"), "--dp 1 --split 2,2"),
            (tiny.config_of("nemotron_h"), "--dp 1 --split 3,3"),
            (tiny.config_of("llama4_text"), "--dp 2 --split 2,2"),
            (tiny.config_of("deepseek_v32"), "--dp 2 --attention standard"),
        ]:
            # Unlike Adam, SGD shows a gradient that is off by a factor.
            plan = explain("pytorch", model, flags + JOB + " --optimizer sgd")
            _, settings = exported(plan)
            with self.subTest(f"{model['model_type']} {flags}"):
                train_pipeline.build_model(settings)  # Its modules load once, before the fork.
                self.assert_same_steps(
                    on_ranks(plan["gpus"], losses_by_plan, settings)[0], settings
                )

    def test_blocks_that_share_more_than_a_stage_passes_on_get_no_pipeline(self):
        gemma = dict(model_type="gemma4_text", num_hidden_layers=12)
        plain = gemma | dict(hidden_size_per_layer_input=0)
        explain("pytorch", plain, "--dp 1 --pp 2" + JOB)
        for model in [gemma, plain | dict(num_kv_shared_layers=6), tiny.config_of("deepseek_v4")]:
            explain("pytorch", model, "--dp 2" + JOB)
            with self.assertRaisesRegex(Refused, "plan with --pp 1"):
                explain("pytorch", model, "--dp 1 --pp 2" + JOB)

    def test_compiled_blocks_train_as_plain_ones_do(self):
        def losses_and_graphs(settings):
            graphs = []  # Inductor would take a minute, so the traced graphs run as they are.
            run = lambda graph, _: graphs.append(graph) or graph.forward  # noqa: E731
            torch.compiler.set_stance(force_backend=run)
            return losses_by_plan(settings), len(graphs)

        _, settings = exported(explain("pytorch", LLAMA, "--dp 1 --split 2,4 --compile yes" + JOB))
        for losses, graphs in on_ranks(2, losses_and_graphs, settings):
            self.assert_same_steps(losses, settings)
            self.assertGreater(graphs, 0)

    def test_the_launch_script_starts_a_ranked_plan(self):
        plan = search("pytorch", GPT2, "--gpus 2 --pp 2 --top 1" + JOB)[0]
        folder, settings = exported(plan)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        given = dict(TRAIN_SCRIPT=train_pipeline.__file__, MASTER_PORT=str(port))
        given["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        command = [folder / "launch.sh", "--steps", str(STEPS), "--learning-rate", str(RATE)]
        printed = subprocess.check_output(command, env={**os.environ, **given}, timeout=300)
        self.assert_same_steps(list(map(float, re.findall(rb"loss ([\d.]+)", printed))), settings)

    def test_a_profiled_plan_trains_beside_its_prediction(self):
        folder = new_folder()
        (folder / "tiny.json").write_text(json.dumps(LLAMA))
        job = ["--device", "cpu", "--for", "pytorch", "--seq-len", "16", "--microbatch", "2"]
        stagecut("profile", folder / "tiny.json", *job, "-o", folder / "p.h5")
        command = [sys.executable, ROOT / "scripts/compare_training.py", folder / "p.h5"]
        command += ["--stagecut", STAGECUT, "--global-batch", "4", "--steps", "3", "-o", folder]
        command += ["--layout=best", "--layout=--microbatch 2", "--layout=--microbatch 3"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        best, same, refused = json.loads((folder / "comparison.json").read_text())["rows"]
        self.assertEqual(done.returncode, 1)
        self.assertIn("global batch", refused["error"])
        self.assertIn(refused["error"], done.stdout)

        plan = stagecut("plan", folder / "p.h5", "--global-batch", "4")["plans"][0]
        self.assertEqual(best["predicted_s"], plan["step_s"])
        printed = re.findall(r"([\d.]+) s\n", (folder / "layout-1/train.log").read_text())
        self.assertAlmostEqual(best["trained_s"], sorted(map(float, printed[2:]))[1], delta=1e-3)
        self.assertEqual(same["steps_s"], best["steps_s"])  # One export is trained once.

    def test_a_rank_takes_the_device_that_the_plan_was_made_for(self):
        _, for_gpus = exported(explain("pytorch", GPT2, "--dp 2" + JOB))
        choose = train_pipeline.choose_device
        with (
            patch.dict(os.environ, RANK="1", LOCAL_RANK="1"),
            patch.multiple(torch.cuda, is_available=lambda: True, device_count=lambda: 2),
            patch("torch.cuda.set_device") as taken,
            patch("torch.set_float32_matmul_precision"),
        ):
            self.assertEqual(choose(for_gpus, None), torch.device("cuda:1"))
            taken.assert_called_once_with(1)
            self.assertEqual(choose(SimpleNamespace(DEVICE="cpu"), None), torch.device("cpu"))
            with patch("torch.cuda.device_count", lambda: 1):
                self.assertRaisesRegex(ValueError, "no GPU of its own", choose, for_gpus, None)
            with patch("torch.cuda.is_available", lambda: False):
                self.assertRaisesRegex(ValueError, "finds no GPU", choose, for_gpus, "cuda")

    def test_the_tracer_splits_where_the_plan_does(self):
        plan = explain("pytorch", LLAMA, "--dp 1 --split 1,3,1,1" + JOB)
        _, settings = exported(plan)
        tokens = torch.zeros(1, 16, dtype=torch.long)
        model = train_pipeline.build_model(settings)
        pipe = pipeline(model, (tokens,), split_spec=settings.SPLIT_SPEC)
        names = [" ".join(pipe.get_stage_module(s).state_dict()) for s in range(pipe.num_stages)]
        found = [sorted(set(map(int, re.findall(r"layers\.(\d+)", n)))) for n in names]
        self.assertEqual(found, blocks_of(plan))
        self.assertTrue("embed_tokens" in names[0] and "model.norm" in names[-1])

    def test_each_family_has_the_modules_that_the_export_names(self):
        for family in OTHER_FAMILIES:
            flags = "--dp 1 --attention standard" + JOB
            _, settings = exported(explain("pytorch", dict(model_type=family), flags))
            with self.subTest(family), torch.device("meta"):
                model = train_pipeline.build_model(settings)
                self.assertEqual(len(model.get_submodule(settings.BLOCKS)), settings.STAGES[0].stop)
                self.assertIn("Norm", type(model.get_submodule(settings.HEAD)).__name__)

    def test_bad_input_names_its_remedy(self):
        folder, _ = exported(explain("pytorch", GPT2, "--dp 2 --pp 2" + JOB))
        read = train_pipeline.read_plan
        with patch.dict(os.environ, WORLD_SIZE="2"):
            self.assertRaisesRegex(ValueError, "needs 4 ranks", read, f"{folder}/stagecut_plan.py")
        self.assertRaisesRegex(ValueError, "stagecut export", read, f"{folder}/launch.sh")


unittest.main()
