"""Profiles three small models on two CPU ranks, and trains layouts of each in real PyTorch.

usage: "$(scripts/python-env)" tests/bench/training.py [--build FOLDER] [CONFIG.json...]

Both cores must be idle. It takes about five minutes for each model.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BATCH = 8
LAYOUTS = [
    "--dp 2 --microbatch 4",
    "--dp 2 --microbatch 1",
    "--pp 2 --microbatch 1",
    "--pp 2 --microbatch 1 --chunks 2",
    "--pp 2 --microbatch 4",
]


def sizes(family, hidden, mlp, heads, blocks, vocab, **more):
    config = dict(model_type=family, hidden_size=hidden, num_attention_heads=heads, **more)
    return config | dict(intermediate_size=mlp, num_hidden_layers=blocks, vocab_size=vocab)


# Each with its sequence length. The second is tied, and the third has many small ops.
MODELS = {
    "llama": (sizes("llama", 512, 1408, 8, 8, 16000, num_key_value_heads=4), 128),
    "gpt2": (dict(model_type="gpt2", n_embd=384, n_head=6, n_layer=6, vocab_size=8192), 256),
    "qwen3": (sizes("qwen3", 256, 768, 4, 16, 4096, num_key_value_heads=2, head_dim=64), 128),
}


def compare(args, config, seq_len, folder):
    """Gives the rows of compare_training.py, the first choice last."""
    stagecut, profile = args.build / "stagecut", folder / "profile.h5"
    # gloo uses TCP, also inside a host.
    command = ["mpirun", "--mca", "btl", "tcp,self", "-np", "2", stagecut, "profile", config]
    command += ["--device", "cpu", "--for", "pytorch", "--seq-len", str(seq_len), "-o", profile]
    as_root = dict(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    done = subprocess.run(command, env=os.environ | as_root, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    command = [sys.executable, ROOT / "scripts/compare_training.py", profile, "-o", folder]
    command += ["--stagecut", stagecut, "--global-batch", str(BATCH), "--steps", str(args.steps)]
    command += ["--rounds", str(args.rounds), *(f"--layout={x}" for x in [*LAYOUTS, "best"])]
    subprocess.run(command, check=True)
    return json.loads((folder / "comparison.json").read_text())["rows"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", default=list(MODELS), help="those names, or configs")
    parser.add_argument("--build", type=Path, default=ROOT / "build")
    parser.add_argument("--seq-len", type=int, default=128, help="for a config (128)")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a new folder for the profiles and logs")
    args = parser.parse_args()
    errors, behind = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for number, name in enumerate(args.models):
            folder = (args.keep or Path(scratch)) / str(number)
            folder.mkdir(parents=True)
            config, seq_len = name, args.seq_len
            if name in MODELS:
                config, seq_len = folder / f"{name}.json", MODELS[name][1]
                config.write_text(json.dumps(MODELS[name][0]))
            print(f"{name}, {BATCH} sequences of {seq_len} tokens", flush=True)
            rows = compare(args, config, seq_len, folder)
            errors += [abs(row["predicted_s"] / row["trained_s"] - 1) for row in rows[:-1]]
            behind.append(rows[-1]["trained_s"] / min(row["trained_s"] for row in rows) - 1)
            print(f"The first choice is {behind[-1]:.1%} behind the quickest.\n", flush=True)
    print(f"Error: {statistics.mean(errors):.1%} on average, and {max(errors):.1%} at worst.")
    print(f"First choices: at most {max(behind):.1%} behind.")


main()
