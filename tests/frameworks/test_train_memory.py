"""A plan's memory is what scripts/train_pipeline.py holds, at full size, on fake tensors."""

import runpy
import sys
import unittest
from types import SimpleNamespace
from unittest.mock import patch

import torch
from exports import ROOT, explain, export
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed._tools.mem_tracker import MemTracker

sys.path.insert(0, str(ROOT / "scripts"))
import train_pipeline  # noqa: E402


def peak_bytes(settings):
    """Of a step that starts with its gradients and the optimizer's state in place."""
    # On fake tensors transformers cannot see that no mask is needed, and builds one.
    masks = dict(
        find_packed_sequence_indices=lambda *_, **__: None,
        _ignore_causal_mask_sdpa=lambda *_, **__: True,
    )
    with patch.multiple("transformers.masking_utils", **masks), FakeTensorMode():
        stage = train_pipeline.Stage(settings, train_pipeline.build_model(settings), 0)
        optimizer = train_pipeline.build_optimizer(settings, list(stage.parameters()), 1e-3)
        tokens = torch.zeros(settings.MICROBATCH, settings.SEQ_LEN, dtype=torch.long)
        run_passes = train_pipeline.accumulation(settings, stage)
        tracker = MemTracker()
        tracker.track_external(stage, optimizer)
        with tracker:
            for _ in range(2):
                tracker.reset_mod_stats()
                optimizer.zero_grad(set_to_none=False)
                run_passes(tokens)
                optimizer.step()
    return tracker.get_tracker_snapshot("peak")[torch.device("cpu")]["Total"]


class Memory(unittest.TestCase):
    def test_llama_3_2_1b_is_within_3_percent(self):
        flags = "--dp 1 --microbatch 2 --global-batch 2 --reserve 0"
        plan = explain("pytorch", "llama-3.2-1b", flags)
        settings = SimpleNamespace(**runpy.run_path(export(plan)[0] / "stagecut_plan.py"))
        self.assertAlmostEqual(plan["peak_bytes"] / peak_bytes(settings), 1, delta=0.03)


unittest.main()
