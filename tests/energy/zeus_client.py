"""Trains for two steps with Zeus's PipelineFrequencyOptimizer, with a process for each rank.

Zeus's code runs as it is. What it calls in NVML and PyTorch is doubled, as are two modules that it
imports only for its server.
usage: zeus_client.py URL FREQUENCY-FILE
"""

import ast
import itertools
import multiprocessing
import sys
from pathlib import Path
from typing import Any
from unittest import mock

DP, PP, TOP_MHZ = 2, 2, 1410
ORDERS = [  # of 1F1B with two microbatches
    ["forward", "forward", "backward", "backward"],
    ["forward", "backward", "forward", "backward"],
]

torch = mock.MagicMock()
sys.modules.update({"torch": torch, "torch.distributed": torch.distributed})
sys.modules.update({name: mock.MagicMock() for name in ("pynvml", "pandas", "aiofiles")})
processes = multiprocessing.get_context("fork")
job_ids = processes.Queue()


def train(zeus: Any, rank: int, url: str, expected: list[tuple[str, int]]) -> None:
    def broadcast(objects: list[Any], src: int) -> None:
        for _ in range(DP * PP - 1 if rank == src else 0):
            job_ids.put(objects[0])
        if rank != src:
            objects[0] = job_ids.get(timeout=200)

    locked = processes.Queue()
    gpus = mock.MagicMock()
    gpus.get_supported_memory_clocks.return_value = [1593]
    gpus.get_supported_graphics_clocks.return_value = list(range(210, TOP_MHZ + 1, 15))
    gpus.set_gpu_locked_clocks.side_effect = lambda _gpu, least, _most: locked.put(least)
    gpus.reset_gpu_locked_clocks.side_effect = lambda _gpu: locked.put(None)
    gpus.reset_power_management_limit.side_effect = lambda _gpu: locked.put("default power limit")
    zeus.optimizer.get_gpus = zeus.frequency_controller.get_gpus = lambda: gpus
    torch.distributed.broadcast_object_list = broadcast

    client = zeus.PipelineFrequencyOptimizer(
        rank, rank // PP, rank % PP, 0, 0, DP, PP, 1, DP * PP, url, job_metadata="test"
    )
    try:
        for _ in range(2):
            client.on_step_begin()
            for name in ORDERS[rank % PP]:
                client.on_instruction_begin(name)
                client.on_instruction_end(name)
            client.on_step_end()
    finally:
        client.frequency_controller.end()
    clocks = ["default power limit", TOP_MHZ] + [mhz for _, mhz in expected] * 2
    assert list(iter(locked.get, None)) == [mhz for mhz, _ in itertools.groupby(clocks)]


def main() -> None:
    from zeus.optimizer import pipeline_frequency

    lists = ast.literal_eval(Path(sys.argv[2]).read_text())
    ranks = [
        processes.Process(
            target=train, args=(pipeline_frequency, rank, sys.argv[1], lists[rank % PP])
        )
        for rank in range(DP * PP)
    ]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    assert [process.exitcode for process in ranks] == [0] * len(ranks)


if __name__ == "__main__":
    main()
