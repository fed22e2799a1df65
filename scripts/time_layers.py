#!/usr/bin/env python3
"""Times the real modules of any PyTorch model, and writes a layer table for `stagecut import`.

    time_layers.py mine.py:make_model mine.py:make_batch \\
        --cutpoints embed 'blocks.*' norm --microbatch 1,2,4 -o layers.csv

make_model() gives a torch.nn.Module, and make_batch(size) its arguments: a dict, a tuple or a
tensor. The model gives its loss, alone, first in a tuple or as "loss"; or else see --loss.

The whole model runs as it is. A cutpoint lasts from the start of its module to the start of the
next one's, so whatever runs between the modules is counted too.
"""

import argparse
import importlib
import os
import re
import runpy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

COLUMNS = "cutpoint microbatch forward_s backward_s update_s parameters saved_bytes output_bytes"
WARM_UP = 2
OPTIMIZERS = {"adamw": torch.optim.AdamW, "sgd": partial(torch.optim.SGD, momentum=0.9)}


class BadInput(Exception):
    pass


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class Clock:
    """Marks moments in a device's own work, without waiting for it."""

    def __init__(self, device: torch.device) -> None:
        self.on_gpu = device.type == "cuda"

    def mark(self) -> Any:
        if not self.on_gpu:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def gaps_s(self, marks: list[Any]) -> list[float]:
        if not self.on_gpu:
            return [end - start for start, end in pairwise(marks)]
        torch.cuda.synchronize()
        return [start.elapsed_time(end) / 1e3 for start, end in pairwise(marks)]


@dataclass
class Job:
    model: torch.nn.Module
    cutpoints: list[str]
    loss_of: Callable[[Any, Any], Any] | None
    clock: Clock

    def forward(self, batch: Any, on_start: Callable[[list[torch.Tensor]], None]) -> torch.Tensor:
        """Gives the loss. Each cutpoint after the first calls `on_start` with its activations."""
        started: list[str] = []

        def start(name: str, inputs: Any) -> None:
            started.append(name)
            if name != self.cutpoints[0]:
                on_start([tensor for tensor in tensors_in(inputs) if tensor.grad_fn])

        with ExitStack() as hooks:
            for name in self.cutpoints:
                hook = self.model.get_submodule(name).register_forward_pre_hook(
                    lambda _, *inputs, name=name: start(name, inputs), with_kwargs=True
                )
                hooks.enter_context(hook)
            if isinstance(batch, Mapping):
                output = self.model(**batch)
            else:
                output = self.model(*batch if isinstance(batch, tuple | list) else [batch])
        if started != self.cutpoints:
            raise BadInput(
                f"the cutpoints ran as {', '.join(started) or 'none'}; name modules that are each "
                "called once, in the order that they run"
            )
        return self.loss_in(self.loss_of(output, batch) if self.loss_of else output)

    @staticmethod
    def loss_in(output: Any) -> torch.Tensor:
        if isinstance(output, Mapping):
            output = output.get("loss")
        elif isinstance(output, tuple | list):
            output = output[0]
        if not isinstance(output, torch.Tensor) or output.numel() != 1 or not output.requires_grad:
            raise BadInput("the model gives no loss; put labels in the batch, or give --loss")
        return output


@dataclass
class Holdings:
    """Of one cutpoint. A storage that several ops save counts once."""

    parameters: dict[int, torch.Tensor] = field(default_factory=dict)
    saved_bytes: dict[int, int] = field(default_factory=dict)
    output_bytes: int = 0


class ParameterWatch(TorchFunctionMode):  # type: ignore[misc]
    """A parameter belongs where it is used, which need not be in the module that owns it."""

    def __init__(self, holdings: list[Holdings]) -> None:
        super().__init__()
        self.holdings = holdings

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if tensors_in(result):  # Asking for a weight's dtype is no use of it.
            for tensor in tensors_in((args, kwargs)):
                if isinstance(tensor, torch.nn.Parameter):
                    self.holdings[-1].parameters[id(tensor)] = tensor
        return result


def count_holdings(job: Job, batch: Any) -> list[Holdings]:
    holdings = [Holdings()]
    state = [*job.model.parameters(), *job.model.buffers()]
    seen = {tensor.untyped_storage().data_ptr() for tensor in state}

    def start(activations: list[torch.Tensor]) -> None:
        if not activations:
            raise BadInput(
                f"no gradient flows into {job.cutpoints[len(holdings)]}; leave it out of "
                "--cutpoints, and turn off the model's own recomputation"
            )
        holdings[-1].output_bytes = sum({id(t): t.nbytes for t in activations}.values())
        holdings.append(Holdings())

    def save(tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in seen:
            seen.add(storage.data_ptr())
            holdings[-1].saved_bytes[storage.data_ptr()] = storage.nbytes()
            kept.append(storage)
        return tensor.detach()

    kept: list[Any] = []  # or a later tensor could take a freed one's address
    with ParameterWatch(holdings), torch.autograd.graph.saved_tensors_hooks(save, lambda t: t):
        job.forward(batch, start)
    return holdings


def time_passes(job: Job, batch: Any) -> tuple[list[float], list[float]]:
    """Each cutpoint's forward and backward seconds. Gradients accumulate, as in training."""
    forward, backward = [job.clock.mark()], []

    def start(activations: list[torch.Tensor]) -> None:
        # Autograd undoes the newest op first, so the cutpoint is done when it comes to an input's.
        torch.autograd.graph.register_multi_grad_hook(
            activations, lambda _: backward.append(job.clock.mark()), mode="any"
        )
        forward.append(job.clock.mark())

    loss = job.forward(batch, start)
    forward.append(job.clock.mark())
    backward.append(job.clock.mark())
    loss.backward()
    backward.append(job.clock.mark())
    if len(backward) != len(forward):
        raise BadInput("the loss does not depend on every cutpoint; leave out those that it skips")
    return job.clock.gaps_s(forward), job.clock.gaps_s(backward)[::-1]


def time_update(clock: Clock, held: Holdings, optimizer: str, samples: int) -> float:
    """On copies, so that the model stays as it is and one cutpoint's state is alive at a time."""
    copies = [p.detach().clone() for p in held.parameters.values() if p.requires_grad]
    if not copies:
        return 0
    for parameter in copies:
        parameter.grad = torch.randn_like(parameter)
    update = OPTIMIZERS[optimizer](copies)
    marks = [clock.mark()]
    for _ in range(WARM_UP + samples):
        update.step()
        marks.append(clock.mark())
    return statistics.median(clock.gaps_s(marks)[WARM_UP:])


def measure(
    job: Job, make_batch: Callable[[int], Any], args: argparse.Namespace
) -> Iterator[list[Any]]:
    """Gives the table's rows, a microbatch size at a time."""
    updates_s: list[float] = []
    for size in args.microbatch:
        batch = make_batch(size)
        batch = dict(batch) if isinstance(batch, Mapping) else batch
        batch = tree_map_only(torch.Tensor, lambda tensor: tensor.to(args.device), batch)
        holdings = count_holdings(job, batch)
        samples = [time_passes(job, batch) for _ in range(WARM_UP + args.samples)][WARM_UP:]
        updates_s = updates_s or [
            time_update(job.clock, h, args.optimizer, args.samples) for h in holdings
        ]
        index = 0
        for i, (name, held) in enumerate(zip(job.cutpoints, holdings, strict=True)):
            times_s = [statistics.median(sample[way][i] for sample in samples) for way in (0, 1)]
            figures = [
                *(f"{time_s:.6g}" for time_s in (*times_s, updates_s[i])),
                sum(parameter.numel() for parameter in held.parameters.values()),
                sum(held.saved_bytes.values()),
                held.output_bytes,
            ]
            for _ in range(args.copies.get(name, 1)):
                yield [index, size, *figures]
                index += 1


def load_function(reference: str) -> Any:
    source, _, name = reference.rpartition(":")
    if source.endswith(".py") and os.path.isfile(source):
        sys.path.insert(0, os.path.dirname(os.path.abspath(source)))
        function = runpy.run_path(source).get(name)
    elif re.fullmatch(r"\w[\w.]*", source) and not source.endswith(".py"):
        sys.path.insert(0, os.getcwd())
        try:
            function = getattr(importlib.import_module(source), name, None)
        except ModuleNotFoundError as error:
            raise BadInput(f"{reference}: {error}; install it, or give FILE.py:FUNCTION") from error
    else:
        function = None
    if not callable(function):
        raise BadInput(f"{reference} is not there; give FILE.py:FUNCTION or MODULE:FUNCTION")
    return function


def expand(model: torch.nn.Module, patterns: list[str]) -> list[str]:
    """A * stands for one part of a module's path."""
    names = [name for name, _ in model.named_modules() if name]
    found = []
    for pattern in patterns:
        expression = re.escape(pattern).replace(r"\*", "[^.]*")
        matches = [name for name in names if re.fullmatch(expression, name)]
        if not matches:
            shallow = sorted(names, key=lambda name: name.count("."))[:12]
            raise BadInput(f"the model has no module {pattern}; some are {', '.join(shallow)}")
        found += matches
    if len(set(found)) < len(found):
        raise BadInput("--cutpoints has a module twice; name modules that are each called once")
    return found


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' should be a whole number from 1")
    return int(text)


def counts(text: str) -> list[int]:
    return sorted(set(map(count, text.split(","))))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", help="FILE.py:FUNCTION or MODULE:FUNCTION, which makes the model")
    add("batch", help="the same, for the function that makes a batch")
    add("--cutpoints", nargs="+", required=True, metavar="MODULE", help="in the order they run")
    add("--loss", metavar="FUNCTION", help="gives the loss from the model's output and the batch")
    add("--microbatch", type=counts, default=[1, 2, 4], help="(1,2,4)")
    add("--repeat", action="append", default=[], metavar="MODULE=N", help="it stands for N blocks")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto", help="(auto)")
    add("--threads", type=count, default=1, help="on a CPU, as each rank will have (1)")
    add("--optimizer", choices=OPTIMIZERS, default="adamw", help="(adamw)")
    add("--samples", type=count, default=5, help="timed passes of each size (5)")
    add("-o", "--output", metavar="FILE.csv", help="a new file (standard output)")
    return parser


def prepare(args: argparse.Namespace) -> Job:
    if args.output and os.path.exists(args.output):
        raise BadInput(f"{args.output} exists; remove it, or choose another with -o")
    if args.output and not os.access(os.path.dirname(os.path.realpath(args.output)), os.W_OK):
        raise BadInput(
            f"the folder of {args.output} is missing or read-only; choose another with -o"
        )
    if args.device == "auto":
        args.device = "cuda" if torch.cuda.is_available() else "cpu"
    if args.device == "cuda" and not torch.cuda.is_available():
        raise BadInput("this PyTorch finds no GPU; use --device cpu")
    torch.set_num_threads(args.threads)
    model = load_function(args.model)()
    if not isinstance(model, torch.nn.Module):
        raise BadInput(f"{args.model} should give a torch.nn.Module")
    cutpoints = expand(model, args.cutpoints)
    args.copies = {}
    for name, _, copies in (text.rpartition("=") for text in args.repeat):
        if name not in cutpoints:
            raise BadInput(f"--repeat: '{name}' is no cutpoint; give MODULE=N for one that is")
        args.copies[name] = count(copies)
    loss_of = load_function(args.loss) if args.loss else None
    return Job(model.to(args.device).train(), cutpoints, loss_of, Clock(torch.device(args.device)))


def measure_what_fits(args: argparse.Namespace) -> list[list[Any]]:
    rows: list[list[Any]] = []
    try:
        for row in measure(prepare(args), load_function(args.batch), args):
            rows.append(row)
    except torch.OutOfMemoryError as error:
        if not rows:
            raise BadInput(
                "the model does not fit; build fewer blocks, and use --repeat"
            ) from error
        print(
            f"Out of memory above microbatch {rows[-1][1]}; the table ends there.", file=sys.stderr
        )
    return rows


def save(text: str, path: str, source: str) -> None:
    """Whole or not at all, through a link, and private if the model's file is."""
    path = os.path.realpath(path)
    private = os.path.isfile(source) and not os.stat(source).st_mode & 0o004
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as folder:
        draft = os.path.join(folder, "draft")
        with open(draft, "x", opener=partial(os.open, mode=0o600 if private else 0o666)) as file:
            file.write(text)
        if os.path.exists(path):
            raise FileExistsError("it has appeared meanwhile")
        os.rename(draft, path)


def main(argv: list[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    try:
        with redirect_stdout(sys.stderr):  # The model's own printing must not get into the table.
            rows = measure_what_fits(args)
    except (BadInput, argparse.ArgumentTypeError) as error:
        print(f"time_layers.py: {error}", file=sys.stderr)
        return 2
    text = "".join(",".join(map(str, row)) + "\n" for row in [COLUMNS.split(), *rows])
    if args.output:
        try:
            save(text, args.output, args.model.rpartition(":")[0])
            return 0
        except OSError as error:
            print(f"time_layers.py: {args.output}: {error}; the table follows", file=sys.stderr)
    print(text, end="")
    return 1 if args.output else 0


if __name__ == "__main__":
    sys.exit(main())
