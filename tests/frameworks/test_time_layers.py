"""The layer table of a PyTorch model, against closed forms and stagecut's own count."""

import csv
import io
import sys
import unittest
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import toy_model
from exports import ROOT, new_folder, stagecut, written
from toy_model import TOKENS, VOCAB, WIDTH

sys.path.insert(0, str(ROOT / "scripts"))
import time_layers  # noqa: E402

TOY = "toy_model:Model toy_model:batch --device cpu --samples 1 --loss toy_model:loss"
CUTPOINTS = " --cutpoints embed blocks.* head"
LLAMA = dict(model_type="llama", num_hidden_layers=3, hidden_size=32, num_attention_heads=2)
LLAMA.update(intermediate_size=48, vocab_size=64, use_cache=False)
FACTORIES = f"""
import torch, transformers

def model():
    config = transformers.AutoConfig.for_model(**{LLAMA})
    return transformers.AutoModelForCausalLM.from_config(config)

def batch(size):
    tokens = torch.randint(64, (size, 16))
    return dict(input_ids=tokens, labels=tokens)
"""


def run(words):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors:
        status = time_layers.main(words.split())
    return status, out.getvalue(), errors.getvalue()


def columns_of(text):
    rows = list(csv.DictReader(text.splitlines()))
    return {name: [float(row[name]) for row in rows] for name in rows[0]}


class TimeLayers(unittest.TestCase):
    def test_time_goes_to_the_cutpoint_that_spent_it(self):
        with patch.object(time_layers.Clock, "mark", lambda _: toy_model.Ticks.now):
            table = columns_of(run(TOY + CUTPOINTS + " --microbatch 2,1")[1])
        self.assertEqual(table["forward_s"], [1, 2, 3, 4, 9, 1, 4, 6, 8, 9])
        self.assertEqual(table["backward_s"], [100 * ticks for ticks in table["forward_s"]])

    def test_sizes(self):
        table = columns_of(run(TOY + CUTPOINTS + " --microbatch 2 --repeat blocks.1=2")[1])
        stream = 2 * TOKENS * WIDTH * 4
        self.assertEqual(table["cutpoint"], [0, 1, 2, 3, 4, 5])
        ends, block = [VOCAB * WIDTH], [WIDTH * WIDTH + WIDTH]
        self.assertEqual(table["parameters"], ends + 4 * block + ends)
        self.assertEqual(table["output_bytes"], 5 * [stream] + [0])
        # The ids; each linear's input; and the head's input with the logits that are squared.
        saved = [2 * TOKENS * 8] + 4 * [stream] + [stream + 2 * TOKENS * VOCAB * 4]
        self.assertEqual(table["saved_bytes"], saved)

    def test_a_hugging_face_model_is_imported_and_planned(self):
        folder = new_folder()
        (folder / "mine.py").write_text(FACTORIES)
        status, _, errors = run(
            f"{folder}/mine.py:model {folder}/mine.py:batch --microbatch 2 --samples 2 "
            f"--cutpoints model.embed_tokens model.layers.* model.norm -o {folder}/layers.csv"
        )
        self.assertEqual(status, 0, errors)
        table = columns_of((folder / "layers.csv").read_text())
        flags = ["--for", "pytorch", "--precision", "fp32", "--seq-len", "16", "--microbatch", "2"]
        counted = stagecut("show", written(LLAMA), *flags)["cutpoints"]
        self.assertEqual(table["parameters"], [cutpoint["parameters"] for cutpoint in counted])
        # Only the first block is charged for the rotary tables that all of them save.
        rotary = 2 * 16 * 16 * 4
        self.assertEqual(table["saved_bytes"][1] - rotary, table["saved_bytes"][2])
        self.assertIn(counted[1]["saved_bytes"], table["saved_bytes"][1:3])
        self.assertGreater(min(table["forward_s"] + table["backward_s"] + table["update_s"]), 0)

        stagecut("import", folder / "layers.csv", "-o", folder / "mine.h5")
        flags = ["--gpus", "1", "--global-batch", "6", "--microbatch", "2", "--memory", "1GB"]
        passes_s = sum(table["forward_s"] + table["backward_s"])
        step_s = stagecut("explain", folder / "mine.h5", *flags)["step_s"]
        self.assertAlmostEqual(step_s, 3 * passes_s + sum(table["update_s"]))

    def test_sizes_that_fit_are_kept(self):
        status, text, errors = run(TOY + CUTPOINTS + " --microbatch 4,8")
        self.assertEqual((status, set(columns_of(text)["microbatch"])), (0, {4}))
        self.assertIn("above microbatch 4", errors)

    def test_bad_input_names_its_remedy(self):
        for words, remedy in [
            (TOY + " --cutpoints embed layers.*", "some are embed, blocks, head"),
            (TOY + " --cutpoints embed head blocks.0", "ran as embed, blocks.0, head"),
            (TOY + " --cutpoints embed blocks", "each called once"),
            (TOY + " --cutpoints embed embed", "each called once"),
            (TOY.replace("--loss toy_model:loss", "") + CUTPOINTS, "give --loss"),
            (TOY.replace(":Model", ":Nothing") + CUTPOINTS, "FILE.py:FUNCTION"),
            (TOY.replace("toy_model:batch", "no_such:batch") + CUTPOINTS, "FILE.py:FUNCTION"),
            (TOY + CUTPOINTS + " --repeat blocks=3", "is no cutpoint"),
            (TOY + CUTPOINTS + " --repeat head=0", "whole number"),
            (TOY + CUTPOINTS + " --microbatch 8", "use --repeat"),
            (TOY + CUTPOINTS + f" -o {__file__}", "exists"),
            (TOY + CUTPOINTS + f" -o {new_folder()}/a/b.csv", "missing"),
        ]:
            status, text, errors = run(words)
            self.assertEqual((status, text), (2, ""), words)
            self.assertIn(remedy, errors)

    def test_the_table_is_saved_through_a_link_and_is_as_private_as_the_model(self):
        folder = Path(new_folder())
        model, link = folder / "mine.py", folder / "link.csv"
        model.write_text("from toy_model import Model")
        model.chmod(0o600)
        link.symlink_to("table.csv")
        words = TOY.replace("toy_model:Model", f"{model}:Model") + CUTPOINTS
        self.assertEqual(run(f"{words} --microbatch 1 -o {link}")[0], 0)
        self.assertEqual(columns_of(link.read_text())["cutpoint"], [0, 1, 2, 3, 4])
        self.assertEqual((folder / "table.csv").stat().st_mode & 0o777, 0o600)

    def test_a_failed_save_leaves_no_file_and_loses_no_figure(self):
        folder = Path(new_folder())
        with patch("os.rename", side_effect=OSError("no room")):
            status, text, _ = run(TOY + CUTPOINTS + f" --microbatch 1 -o {folder}/table.csv")
        self.assertEqual((status, list(folder.iterdir())), (1, []))
        self.assertEqual(columns_of(text)["cutpoint"], [0, 1, 2, 3, 4])


unittest.main()
