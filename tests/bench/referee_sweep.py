#!/usr/bin/env python3
"""Memory against the frameworks themselves, which run seeded exports on fake tensors.

Layouts are drawn at random, and give the error of a plan's peak without the reserve. Jobs are
planned, and the first plan of each must launch and fit. It fails if a framework misses a target.

    tests/bench/referee_sweep.py --seed 2
    tests/bench/referee_sweep.py deepspeed --layers 8 --hardware rtx-4090,a100-40gb
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "referee"))
import judge  # noqa: E402

MEAN_ERROR, WORST_LOW = 0.015, -0.03
ATTEMPTS = 1000  # to draw what stagecut accepts

MODELS = ["llama-3.2-1b", "qwen3-4b", "llama-2-7b", "llama-3.1-8b", "qwen3-8b", "llama-3-70b"]
MODELS += ["mistral-7b", "gemma-2-9b", "gpt2-xl", "qwen3-30b-a3b", "mixtral-8x7b"]
HARDWARE = ["h100-sxm", "h100-sxm", "a100-80gb", "a100-40gb", "l40s", "h200"]

# Each flag's values; one that is listed twice is drawn twice as often, and None leaves it out.
COMMON = {
    "seq-len": [1024, 2048, 4096, 4096, 8192],
    "dp": [1, 2, 4, 8, 16],
    "pp": [1, 1, 1, 2, 4, 8],
    "microbatch": [1, 1, 2, 4],
    "recompute": ["none", "full"],
}
MODEL_PARALLEL = {
    "seq-len": [2048, 4096, 4096, 8192, 16384, 32768],
    "tp": [1, 1, 2, 4, 8],
    "cp": [1, 1, 1, 2, 4],
    "ep": [1, 1, 2, 4, 8],
    "schedule": ["1f1b", "1f1b", "interleaved"],
}
FLAGS = {
    "megatron": COMMON
    | MODEL_PARALLEL
    | {
        "zero": [0, 1, 1],
        "recompute": ["none", "none", "selective", "full", "block:2"],
        "grad-precision": [None, None, "bf16"],
    },
    "torchtitan": COMMON
    | MODEL_PARALLEL
    | {"zero": [0, 3, 3, 3], "recompute": ["none", "selective", "full"]},
    "deepspeed": COMMON
    | {
        "zero": [0, 1, 2, 2, 3, 3],
        "precision": ["bf16"] * 5 + ["fp16", "fp32"],
        "optimizer": ["adamw"] * 7 + ["sgd"],
        "grad-precision": [None, None, None, "fp32"],
        "master-weights": [None] * 5 + ["none"],
        "loss": [None, None, None, "fused"],
    },
    "transformers": COMMON
    | {
        "pp": [1],
        "dp": [1, 1, 2, 4, 8],
        "zero": [0, 0, 0, 1, 2, 3, 3, 3],
        "master-weights": [None, None, "fp32"],
        "loss": [None, None, "fused"],
        "lora": [None, None, 16, 64],
        "lora-targets": [None, None, "q_proj,v_proj"],
        "quantize": [None, None, None, "nf4"],
        "method": [None, None, None, "dpo"],
    },
    "pytorch": COMMON
    | {
        "dp": [1, 2, 4],
        "schedule": ["1f1b", "1f1b", "gpipe", "interleaved"],
        "precision": ["bf16"] * 5 + ["fp32"],
        "attention": ["flash"] * 5 + ["standard"],
    },
}
# With --settings these are drawn too. Most are left out, or few layouts would keep all rules.
SETTINGS = {
    "megatron": {
        "etp": [None, None, 2],
        "dispatcher": [None, None, "allgather"],
        "cp-kind": [None, "alltoall", "allgather"],
        "tp-overlap": [None, "yes"],
        "recompute-modules": [None] * 4 + ["moe", "mlp", "layernorm,moe_act"],
    },
    "torchtitan": {
        "hardware": ["b200"],
        "framework-version": ["0.4", "0.4", "0.4", "0.3", "0.2"],
        "schedule": ["1f1b", "1f1b", "interleaved", "zb-v", "dualpipe-v"],
        "precision": [None, None, None, "fp8"],
        "compile": [None, None, "yes", "no"],
        "tp-overlap": [None, "yes"],
        "cp-kind": [None, "alltoall"],
        "cuda-graphs": [None, None, None, "yes"],
        "lora": [None, None, None, 16],
    },
    "deepspeed": {"zero": [3], "shard-size": [2, 4, 8]},
    "pytorch": {"pp": [2, 4], "schedule": ["zb-v", "dualpipe-v"]},
}


def model_source(name, layers, folder):
    """A built-in model, or a file for one with at most so many layers."""
    config = json.loads((judge.ROOT / f"profiles/models/{name}.json").read_text())
    key = "n_layer" if "n_layer" in config else "num_hidden_layers"
    if not layers or config[key] <= layers:
        return name
    config[key] = layers
    path = Path(folder, f"{name}-{layers}.json")
    path.write_text(json.dumps(config))
    return path


def words(model, flags):
    return f"{model} " + " ".join(f"--{k} {v}" for k, v in flags.items() if v is not None)


def draw_layout(draw, framework, model):
    """One that is not far too large, since nobody asks whether those fit."""
    flags = {flag: draw.choice(values) for flag, values in FLAGS[framework].items()}
    flags["chunks"] = 2 if flags.get("schedule") == "interleaved" else None
    flags["global-batch"] = flags["dp"] * flags["microbatch"] * flags["pp"] * draw.choice([1, 2, 4])
    plan = judge.ask("explain", framework, words(model, flags))
    if plan["peak_bytes"] > 1.5 * plan["cluster"]["memory_bytes"]:
        raise judge.Refused("too large")
    return words(model, flags), plan


def draw_job(draw, framework, model, hardware):
    gpus = draw.choice([1, 2, 4, 8, 8, 16, 32, 64])
    flags = {"hardware": draw.choice(hardware), "gpus": gpus}
    flags["seq-len"] = draw.choice(FLAGS[framework]["seq-len"])
    flags["global-batch"] = gpus * draw.choice([1, 2, 4, 8])
    first = judge.ask("plan", framework, words(model, flags) + " --top 1 --no-advice")["plans"][0]
    return words(model, flags), first


def samples(draw_one, count, framework, models, seed, *more):
    """Goes round the models, and leaves out those that the framework lacks. Each sample has a seed
    of its own, so that a change of stagecut that affects one leaves the others as they were."""
    order = random.Random(f"{seed} {framework} {draw_one.__name__}").sample(models, len(models))
    for i in range(count):
        draw = random.Random(f"{seed} {framework} {draw_one.__name__} {i}")
        for attempt in range(ATTEMPTS):
            model = order[i % len(order)] if attempt < 60 else draw.choice(order)
            try:
                yield draw_one(draw, framework, model, *more)
                break
            except judge.Refused as refusal:
                last = refusal
        else:
            sys.exit(f"found nothing that {framework} runs: {last}")


def peaks(label, plan):
    """Ours and the framework's, of the fullest rank; None if it does not launch."""
    ranks = judge.ranks_that_matter(plan)
    try:
        answers = [judge.run(plan, rank) for rank in ranks]
        failure = next((answer["error"] for answer in answers if "error" in answer), None)
    except judge.Refused as refusal:
        failure = str(refusal)
    if failure:
        print(f"{'FAILS':>23}  {label}: {failure.strip().splitlines()[0][:200]}", flush=True)
        return None
    ours = max(judge.our_bytes(plan, rank) for rank in ranks)
    theirs = max(answer["peak_bytes"] for answer in answers)
    cpu_s = sum(answer.get("cpu_s", 0) for answer in answers)
    print(
        f"{theirs / judge.GIB:6.2f} GiB {ours / theirs - 1:+7.2%} {cpu_s:3.0f}s  {label}",
        flush=True,
    )
    return ours, theirs


def judge_framework(framework, models, args):
    """Gives its row of the table, and whether it meets the targets."""
    print(f"{framework}: its peak, our error, and the CPU time", flush=True)
    hardware = args.hardware.split(",")
    errors, seen, failures, fitting = [], set(), 0, 0
    for label, plan in samples(draw_layout, args.layouts, framework, models, args.seed):
        if found := peaks(label, plan):
            errors.append(found[0] / found[1] - 1)
            seen.add(plan["model"]["name"])
        failures += not found
    for label, plan in samples(draw_job, args.jobs, framework, models, args.seed, hardware):
        chosen = ", ".join(f"{key} {plan[key]}" for key in judge.LAYOUT if plan[key] != 1)
        if found := peaks(f"{label} ({chosen})", plan):
            cluster = plan["cluster"]
            fitting += found[1] + cluster["reserve_bytes"] <= cluster["memory_bytes"]
    mean = sum(map(abs, errors)) / max(len(errors), 1)
    low, high = min(errors, default=0), max(errors, default=0)
    row = f"| {framework} | {len(errors)} | {len(seen)} | {mean:.1%} | {low:+.1%} | {high:+.1%} |"
    meets = mean <= MEAN_ERROR and low >= WORST_LOW and not failures and fitting == args.jobs
    return f"{row} {fitting} of {args.jobs} |", meets


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("frameworks", nargs="*", help=f"({', '.join(FLAGS)})")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--layouts", type=int, default=22, help="for each framework (22)")
    parser.add_argument("--jobs", type=int, default=30, help="for each framework (30)")
    parser.add_argument("--layers", type=int, help="cuts the models down to so many, to save time")
    parser.add_argument("--models", default=",".join(MODELS), help="built-in names")
    parser.add_argument("--hardware", default=",".join(HARDWARE), help="for the jobs")
    parser.add_argument("--settings", action="store_true", help="also draws rarer settings")
    args = parser.parse_args()
    for name, flags in SETTINGS.items() if args.settings else ():
        FLAGS[name] |= flags
    with tempfile.TemporaryDirectory() as folder:
        models = [model_source(name, args.layers, folder) for name in args.models.split(",")]
        rows = {name: judge_framework(name, models, args) for name in args.frameworks or FLAGS}
    print(
        "\n| Framework | Layouts | Models | Mean error | Lowest | Highest | First plans that fit |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|", *(row for row, _ in rows.values()), sep="\n")
    if missed := [name for name, (_, meets) in rows.items() if not meets]:
        sys.exit(f"missed a target: {', '.join(missed)}")


if __name__ == "__main__":
    main()
