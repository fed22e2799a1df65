#!/usr/bin/env python3
"""Trains layouts of a profile in real PyTorch, and shows each beside its prediction.

    scripts/compare_training.py small.h5 --global-batch 8 -o runs \\
        --layout best --layout "--pp 2 --microbatch 1"

The profile is one made --for pytorch, on this machine. A layout is flags of 'stagecut explain', or
"best" for the first choice of 'stagecut plan'. Each is exported and started by its own launch.sh.
"""

import argparse
import json
import os
import shlex
import socket
import statistics
import subprocess
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

WARM_UP_STEPS = 2  # The first makes the optimizer's state, and the second DDP's final buckets.


@dataclass
class Row:
    """Bytes are those of tensors, without the reserve. A CPU does not count them."""

    layout: str
    predicted_s: float | None = None
    trained_s: float | None = None  # the median of steps_s
    predicted_bytes: int | None = None
    trained_bytes: int | None = None
    error: str | None = None
    steps_s: list[float] = field(default_factory=list)


class Failure(Exception):
    pass


def stagecut(args: argparse.Namespace, *words: str | Path) -> Any:
    done = subprocess.run([args.stagecut, *words, "--json"], capture_output=True, text=True)
    if done.returncode != 0:
        raise Failure(done.stderr.strip())
    return json.loads(done.stdout)


def describe(plan: Any) -> str:
    words = [f"{key} {plan[key]}" for key in ("dp", "pp", "chunks") if plan[key] > 1]
    words.append(f"microbatch {plan['microbatch']}")
    words += ["gpipe"] * (plan["pp"] > 1 and plan["schedule"] == "gpipe")
    words += ["recompute"] * (plan["recompute"] != "none")
    return ", ".join(words)


def predict(args: argparse.Namespace, row: Row, folder: Path) -> None:
    """Leaves the export in `folder`."""
    source = [args.profile, "--global-batch", str(args.global_batch)]
    if row.layout == "best":
        plan = stagecut(args, "plan", *source)["plans"][0]
        row.layout = f"best: {describe(plan)}"
    else:
        plan = stagecut(args, "explain", *source, *shlex.split(row.layout))
    if plan["job"]["target"] != "pytorch":
        raise Failure(f"{args.profile} is for {plan['job']['target']}; profile --for pytorch")
    row.predicted_s = plan["step_s"]
    row.predicted_bytes = plan["peak_bytes"] - plan["cluster"]["reserve_bytes"]
    saved = folder.with_suffix(".json")
    saved.write_text(json.dumps(plan))
    stagecut(args, "export", saved, "-o", folder)


def train(args: argparse.Namespace, row: Row, folder: Path) -> None:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {
        "TRAIN_SCRIPT": str(Path(__file__).resolve().with_name("train_pipeline.py")),
        "MASTER_PORT": str(port),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
    }
    results, log = folder / "steps.json", folder / "train.log"
    command = ["bash", str(folder / "launch.sh"), "--steps", str(WARM_UP_STEPS + args.steps)]
    command += ["--json", str(results), *(["--device", args.device] if args.device else [])]
    with log.open("w") as output:
        done = subprocess.run(command, env=environment, stdout=output, stderr=output)
    if done.returncode != 0:
        full = "out of memory" in log.read_text(errors="replace")
        raise Failure(f"training {'ran out of memory' if full else 'failed'}; see {log}")
    steps = json.loads(results.read_text())["steps"][WARM_UP_STEPS:]
    row.steps_s += [step["time_s"] for step in steps]
    row.trained_s = statistics.median(row.steps_s)
    row.trained_bytes = max(step["peak_bytes"] or 0 for step in steps) or None


def beside(predicted: float | None, trained: float | None, unit: float) -> str:
    if predicted is None or trained is None:
        return ""
    return f"{predicted / unit:13.3f} {trained / unit:8.3f} {predicted / trained - 1:+7.1%}"


def print_table(rows: list[Row]) -> None:
    width = max(len("layout"), *(len(row.layout) for row in rows))
    memory = "predicted GiB  trained   error" if any(row.trained_bytes for row in rows) else ""
    print(f"{'layout':{width}}   predicted s  trained   error  {memory}".rstrip())
    for row in rows:
        time = beside(row.predicted_s, row.trained_s, 1)
        size = beside(row.predicted_bytes, row.trained_bytes, 2**30)
        print(f"{row.layout:{width}} {row.error or f'{time}  {size}'}".rstrip())


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give 1 or more")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("profile", type=Path)
    parser.add_argument("--global-batch", type=positive, required=True)
    parser.add_argument("--layout", action="append", help="may be given several times (best)")
    parser.add_argument("-o", "--output", type=Path, required=True, help="for exports and logs")
    parser.add_argument("--steps", type=positive, default=5, help="timed ones in each round (5)")
    parser.add_argument(
        "--rounds", type=positive, default=1, help="turns for each layout, to even out drift (1)"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], help="(the plan's)")
    parser.add_argument("--stagecut", default="stagecut", help="the program (the one on the PATH)")
    args = parser.parse_args()

    rows = [Row(layout) for layout in args.layout or ["best"]]
    try:
        args.output.mkdir(parents=True, exist_ok=True)
        folders = [args.output / f"layout-{number}" for number in range(1, len(rows) + 1)]
        for action in [predict] + [train] * args.rounds:
            trained: dict[str, Row] = {}  # by their exports: "best" may be another layout again
            for row, folder in zip(rows, folders, strict=True):
                try:
                    if row.error:
                        continue
                    export = (folder / "stagecut_plan.py").read_text() if action is train else None
                    twin = trained.setdefault(export, row) if export else row
                    if twin is row:
                        action(args, row, folder)
                    else:
                        vars(row).update(vars(twin) | {"layout": row.layout})
                except Failure as failure:
                    row.error = str(failure)
                # Saved as it goes, since a time limit may end the run.
                document = json.dumps({"rows": [asdict(row) for row in rows]}, indent=1)
                (args.output / "comparison.json").write_text(document)
    except OSError as error:
        parser.error(f"{error.filename}: {error.strerror}; check --stagecut and -o")
    print_table(rows)
    return int(any(row.error for row in rows))


if __name__ == "__main__":
    sys.exit(main())
