"""accelerate, the Trainer and TRL take each export, and a tiny model trains by one."""

import json
import os
import re
import subprocess
import sys
import unittest
from functools import partial
from pathlib import Path
from unittest.mock import patch

import accelerate.commands.launch as launcher
import peft
import tiny
import torch
import transformers
from exports import ROOT, Refused, explain, export, new_folder, search, stagecut, written
from referee import absent
from referee.job import Job

# isort: split
import fine_tune

absent.pretend_installed("datasets")
from trl import DPOConfig, ModelConfig, SFTConfig, TrlParser  # noqa: E402

TINY = dict(model_type="llama", num_hidden_layers=2, hidden_size=32, num_attention_heads=4)
TINY.update(num_key_value_heads=2, intermediate_size=48, vocab_size=64)
JOB = "--gpus 1 --seq-len 16 --global-batch 4 --precision fp32 "


def launched(plan):
    folder, _ = export(plan)
    words, _ = Job(plan, folder, "", 0).words_of("accelerate")
    args = launcher.launch_command_parser().parse_args(words[1:])
    return launcher._validate_launch_command(args)[0]


class Parsers(unittest.TestCase):
    def parse(self, flags):
        plan = explain("transformers", "llama-3.1-8b", flags + " --microbatch 2 --global-batch 96")
        started = launched(plan)
        parser = TrlParser((DPOConfig if "dpo" in flags else SFTConfig, ModelConfig))
        with patch.dict(os.environ):
            words = [*started.training_script_args, "--use_cpu", "true"]
            training, model = parser.parse_args_into_dataclasses(words)
        batch = training.per_device_train_batch_size * training.gradient_accumulation_steps
        self.assertEqual(batch * started.num_processes, 96)
        self.assertEqual(training.max_length, plan["job"]["seq_len"])
        self.assertEqual(training.gradient_checkpointing, plan["recompute"] == "full")
        return started, training, model

    def test_qlora_under_fsdp_on_two_nodes(self):
        flags = "--gpus 16 --zero 3 --lora 8 --lora-targets q_proj,v_proj --quantize nf4"
        started, training, model = self.parse(flags + " --recompute full --offload activations")
        self.assertEqual((started.use_fsdp, started.fsdp_version), (True, 2))
        self.assertEqual((started.num_machines, started.mixed_precision), (2, "bf16"))
        self.assertEqual((model.lora_r, model.lora_target_modules), (8, ["q_proj", "v_proj"]))
        self.assertEqual((model.load_in_4bit, model.bnb_4bit_quant_storage), (True, "bfloat16"))
        self.assertTrue(training.gradient_checkpointing_kwargs["offload"])

    def test_dpo_under_ddp_with_small_moments(self):
        started, training, model = self.parse("--gpus 4 --method dpo --moment-precision int8")
        self.assertEqual((started.multi_gpu, training.bf16, model.use_peft), (True, False, False))
        self.assertEqual((training.beta, training.optim), (0.1, "adamw_bnb_8bit"))

    def test_compilation_under_fsdp(self):
        self.assertFalse(self.parse("--gpus 4 --zero 3")[1].torch_compile)
        self.assertTrue(self.parse("--gpus 4 --zero 3 --compile yes")[1].torch_compile)

    def test_deepspeed_with_the_optimizer_on_the_host(self):
        flags = "--gpus 2 --zero 2 --master-weights fp32 --offload optimizer"
        started, training, _ = self.parse(flags)
        self.assertTrue(started.use_deepspeed and training.hf_deepspeed_config.is_offload())
        self.assertEqual(training.hf_deepspeed_config.get_value("gradient_clipping"), 1.0)


class Families(unittest.TestCase):
    def built(self, family):
        config = transformers.AutoConfig.for_model(**tiny.config_of(family))
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)

    def test_fsdp_is_refused_where_a_model_has_two_types(self):
        job = "--gpus 2 --zero 3 --seq-len 16 --global-batch 4"
        for family in tiny.FAMILIES:
            with self.subTest(family), torch.device("meta"):
                ask = partial(explain, "transformers", tiny.config_of(family))
                if len({p.dtype for p in self.built(family).parameters()}) == 1:
                    ask(job)
                else:
                    self.assertRaisesRegex(Refused, "needs --master-weights fp32", ask, job)
                    ask(job + " --master-weights fp32")

    def test_ddp_looks_for_unused_parameters_where_there_are_some(self):
        for family in ["deepseek_v3", "deepseek_v32", "deepseek_v4", "glm_moe_dsa"]:
            model, (tokens, _) = self.built(family), tiny.tokens()
            model(tokens, labels=tokens, use_cache=False).loss.backward()
            unused = any(p.requires_grad and p.grad is None for p in model.parameters())
            plan = explain("transformers", tiny.config_of(family), "--gpus 2 --global-batch 4")
            words = launched(plan).training_script_args
            told = words[words.index("--ddp_find_unused_parameters") + 1]
            self.assertEqual(told, str(unused).lower(), family)


class Training(unittest.TestCase):
    def test_the_launch_script_trains_adapters(self):
        plan = search("transformers", TINY, JOB + "--lora 4 --top 1")[0]
        folder, _ = export(plan)
        given = dict(TRAIN_SCRIPT=fine_tune.__file__)
        given["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        own = "--max_steps 6 --learning_rate 0.02 --logging_steps 1 --use_cpu --disable_tqdm true"
        command = [folder / "launch.sh", "--model_name_or_path", written(TINY), *own.split()]
        printed = subprocess.check_output(command, env=os.environ | given, cwd=folder, timeout=600)
        losses = list(map(float, re.findall(rb"'loss': '?([\d.]+)", printed)))
        self.assertEqual(len(losses), 6)
        self.assertLess(losses[-1], losses[0] - 0.02)
        saved = json.loads(next(folder.glob("*/*/adapter_config.json")).read_text())
        self.assertEqual((saved["r"], len(saved["target_modules"])), (4, 2 * 7))

    def test_dpo_starts_at_the_loss_of_no_preference_and_falls(self):
        for flags in ("", "--lora 4"):
            plan = explain("transformers", TINY, JOB + "--method dpo " + flags)
            own = ["--model_name_or_path", written(TINY), "--output_dir", new_folder()]
            own += ["--max_steps", 3, "--learning_rate", 0.01, "--logging_steps", 1, "--use_cpu"]
            trainer = fine_tune.build_trainer(
                [*launched(plan).training_script_args, *map(str, own)]
            )
            trainer.train()
            first, _, last = (entry["loss"] for entry in trainer.state.log_history[:3])
            self.assertAlmostEqual(first, 0.6931, delta=1e-3)  # ln 2
            self.assertLess(last, first - 0.005)

    def test_trainable_parameters_are_peft_s(self):
        for name, targets in [
            ("llama-3.1-8b", "all"),
            ("qwen3-4b", "q_proj,v_proj"),
            ("gemma-2-9b", "gate_proj,down_proj,o_proj"),
            ("gpt2", "c_attn"),
            ("gpt2", "all"),
        ]:
            keys = json.loads((ROOT / f"profiles/models/{name}.json").read_text())
            with self.subTest(f"{name} {targets}"), torch.device("meta"):
                config = transformers.AutoConfig.for_model(**keys)
                modules = "all-linear" if targets == "all" else targets.split(",")
                model = peft.get_peft_model(
                    transformers.AutoModelForCausalLM.from_config(config),
                    peft.LoraConfig(r=16, target_modules=modules),
                )
                flags = ["--for", "transformers", "--lora", 16, "--lora-targets", targets]
                shown = stagecut("show", name, *flags)["trainable_parameters"]
                self.assertEqual(shown, model.get_nb_trainable_parameters()[0])


unittest.main()
