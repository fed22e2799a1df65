#!/usr/bin/env python3
"""Holds the results of compare_training.py against the targets, for the check of a GPU.

It prints a verdict, a tab and a finding, and then the table.
"""

import argparse
import json
from pathlib import Path
from typing import Any

TIME_LIMIT, MEMORY_LIMIT = 0.08, 0.03


def error_of(row: Any, unit: str) -> float | None:
    predicted, trained = row[f"predicted_{unit}"], row[f"trained_{unit}"]
    return float(predicted / trained - 1) if predicted and trained else None


def cells(row: Any, unit: str, scale: float) -> str:
    error = error_of(row, unit)
    if error is None:
        return f"{'-':>14} {'-':>8} {'-':>7}"
    predicted, trained = row[f"predicted_{unit}"] / scale, row[f"trained_{unit}"] / scale
    return f"{predicted:14.3f} {trained:8.3f} {error:+7.1%}"


def judge(rows: list[Any], on_cpu: bool) -> tuple[str, str]:
    times = [abs(error) for row in rows if (error := error_of(row, "s")) is not None]
    sizes = [abs(error) for row in rows if (error := error_of(row, "bytes")) is not None]
    trained = len(times) if on_cpu else min(len(times), len(sizes))
    if trained < len(rows):
        return "FAIL", f"only {trained} of {len(rows)} layouts were trained"
    if on_cpu:
        return "pass", "PyTorch cannot run on mocks: a tiny model trained on the CPU, unjudged"
    return (
        "pass" if max(times) <= TIME_LIMIT and max(sizes) <= MEMORY_LIMIT else "MISS",
        f"time is up to {max(times):.1%} off, and memory {max(sizes):.1%}; "
        f"the limits are {TIME_LIMIT:.0%} and {MEMORY_LIMIT:.0%}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("comparison", type=Path)
    parser.add_argument("--device", choices=["cuda", "cpu"], required=True)
    options = parser.parse_args()
    rows = json.loads(options.comparison.read_text())["rows"]
    print(*judge(rows, options.device == "cpu"), sep="\t")
    width = max(len(row["layout"]) for row in rows)
    print(f"  {'layout':{width}}    predicted s  trained   error  predicted GiB  trained   error")
    for row in rows:
        figures = f"{cells(row, 's', 1)} {cells(row, 'bytes', 2**30)}"
        print(f"  {row['layout']:{width}} {' '.join((row['error'] or '').split()) or figures}")


if __name__ == "__main__":
    main()
