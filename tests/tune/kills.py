"""Kills `stagecut tune` or `stagecut profile` at seeded moments, and checks what is left.

    python3 tests/tune/kills.py BUILD tune|profile COUNT

A kill is SIGKILL, SIGTERM, SIGINT or SIGHUP, to the process or to its whole group. Its moment is
drawn evenly from the time that an undisturbed run takes. A run that ends before its kill does not
count. Afterwards the same command must finish the job.
"""

import csv
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

PARAMS = '{ "mbs":  0, "lr": 0.001 }\n'
JOB = {
    "model_cfg": {
        "global_batch_size": 8,
        "num_layers": 2,
        "hidden_size": 64,
        "seq_length": 32,
        "num_attention_heads": 2,
        "vocab_size": 64,
    },
    "metric_cfg": {"name": "ips", "OptimizationDirection": "Maximize"},
    "micro_batch_size": "auto",
    "run_cmd": {"micro_batch_size": ["params.json", "mbs"]},
}
# As Paddle's launcher: its worker has a session of its own. In one trial it also ignores SIGTERM.
# The metric is the microbatch size that it finds in the file.
TRAINER = """
[ {microbatch} = 2 ] && trap "" TERM
setsid sleep 100 &
trap - TERM
sleep 0.03
sed -n 's/.*"mbs": */ips: /p' params.json
kill -KILL $!
"""


def processes_in(folder):
    """The live processes that work in the folder, which only this run has used."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            if link.readlink() == folder:
                found.append(int(link.parent.name))
    return found


class Tune:
    def __init__(self, build):
        self.command = [f"{build}/stagecut", "tune", "job.json", "--gpus", "1", "--order", "grid"]
        self.command += ["--json", "--", "sh", "-c", TRAINER]

    def prepare(self, folder):
        (folder / "job.json").write_text(json.dumps(JOB))
        (folder / "params.json").write_text(PARAMS)

    def progress(self, folder):
        """The trials in the history, each of which must be right."""
        assert (folder / "params.json").read_text() == PARAMS
        assert not [*folder.glob("*stagecut-*")]
        if not (folder / "job_history.csv").exists():
            return 0
        rows = list(csv.DictReader((folder / "job_history.csv").read_text().splitlines()))
        assert all(row["ips"] == row["micro_batch_size"] for row in rows), rows
        return len(rows)


class Profile:
    """Adds to a profile that has rows already, on the scripted backend."""

    def __init__(self, build):
        model = Path(__file__).resolve().parent.parent / "mpi/products.json"
        self.stagecut = f"{build}/stagecut"
        self.command = [self.stagecut, "profile", str(model), "--tp", "1", "-o", "p.h5"]
        self.command += ["--device", f"{build}/tests/mpi/scripted.so", "--add-to-existing"]
        self.first = None
        os.environ.update(STAGECUT_SCRIPT="pace_s=0.05", OMPI_MCA_pml="ob1", OMPI_MCA_btl="self")
        os.environ.update(OMPI_MCA_ess_singleton_isolated="1")  # no daemon

    def prepare(self, folder):
        if not self.first:
            run([*self.command, "--microbatch", "1"], folder)
            self.first = (folder / "p.h5").read_bytes()
            self.kept = self.layers(folder)
        (folder / "p.h5").write_bytes(self.first)

    def layers(self, folder):
        return json.loads(run([self.stagecut, "show", "p.h5", "--json"], folder))["layers"]

    def progress(self, folder):
        """The timed layers, among which the earlier ones must be."""
        layers = self.layers(folder)
        assert all(layer in layers for layer in self.kept)
        return len(layers)


def run(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def kill_once(job, folder, delay_s, name, to_group):
    """The seconds until its last process was gone, or None if it had ended by itself."""
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(
        job.command, cwd=folder, stdout=quiet, stderr=quiet, start_new_session=True
    )
    with suppress(subprocess.TimeoutExpired):
        assert process.wait(delay_s) == 0
        return None
    (os.killpg if to_group else os.kill)(process.pid, signal.Signals[name])
    start = time.monotonic()
    process.wait()
    while (left := processes_in(folder)) and time.monotonic() < start + 20:
        time.sleep(0.01)
    for pid in left:
        os.kill(pid, signal.SIGKILL)
    assert not left, f"{name} after {delay_s:.3f} s left {left}"
    return time.monotonic() - start


def main(build, kind, count):
    job = {"tune": Tune, "profile": Profile}[kind](Path(build).resolve())
    seeded = random.Random(1)
    kills, kept, lingered_s = Counter(), Counter(), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        folders = (Path(tempfile.mkdtemp(dir=scratch)).resolve() for _ in iter(int, 1))
        os.environ["TMPDIR"] = scratch  # for what a killed MPI leaves
        job.prepare(folder := next(folders))
        start = time.monotonic()
        run(job.command, folder)
        whole_s, whole = time.monotonic() - start, job.progress(folder)
        while kills.total() < int(count):
            job.prepare(folder := next(folders))
            name = seeded.choice(["SIGKILL"] * 5 + ["SIGTERM", "SIGINT", "SIGHUP"])
            took_s = kill_once(job, folder, seeded.random() * whole_s, name, seeded.random() < 0.5)
            if took_s is None:
                continue
            kills[name] += 1
            lingered_s[name] = max(lingered_s[name], took_s)
            kept[job.progress(folder)] += 1
            run(job.command, folder)
            assert job.progress(folder) == whole
            assert not [*folder.glob("*.h5.lock")]
    for name, n in kills.most_common():
        print(f"{n} {name}: no process left after at most {lingered_s[name]:.2f} s")
    print(f"kills by the results that were saved, of {whole}: {dict(sorted(kept.items()))}")


if __name__ == "__main__":
    main(*sys.argv[1:])
