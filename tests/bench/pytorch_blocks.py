"""Times stand-in blocks `--for pytorch` against the real Hugging Face blocks, on the same BLAS.

usage: "$(scripts/python-env)" tests/bench/pytorch_blocks.py [BUILD]

The two take turns on one core, and each ratio is the median over those rounds, in CPU time. The
stand-in preloads the MKL that this PyTorch uses. malloc keeps its pages, as a caching allocator
does: otherwise page faults add up to a quarter to PyTorch's time, depending on the heap's history.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SETTINGS = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 34),
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "HF_HUB_OFFLINE": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}
if SETTINGS.items() - os.environ.items():
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | SETTINGS)

import torch  # noqa: E402
import transformers  # noqa: E402

ROUNDS = 9
COMMON = {"num_hidden_layers": 1, "vocab_size": 64, "use_cache": False}
MODELS = [
    {"model_type": "gpt2", "attn_pdrop": 0.0, "resid_pdrop": 0.0},
    {
        "model_type": "llama",
        "hidden_size": 576,
        "intermediate_size": 1536,
        "num_attention_heads": 9,
        "num_key_value_heads": 3,
    },
]
SHAPES = [(128, 1, "flash"), (256, 1, "flash"), (256, 4, "flash"), (1024, 1, "flash")]
SHAPES += [(256, 1, "standard"), (1024, 1, "standard")]


def real_block(config, seq_len, microbatch, attention):
    """A function that times the model's block, on the arguments that the model gives it."""
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(**config),
        attn_implementation="sdpa" if attention == "flash" else "eager",
    ).train()
    (block,) = next(m for m in model.modules() if isinstance(m, torch.nn.ModuleList))
    calls = []
    with block.register_forward_pre_hook(lambda _, *call: calls.append(call), with_kwargs=True):
        model(torch.randint(config["vocab_size"], (microbatch, seq_len)))
    (x, *arguments), keywords = calls[0]
    x, gradient = torch.randn_like(x).requires_grad_(), torch.randn_like(x)

    def run():
        x.grad = None
        start = time.process_time()
        y = block(x, *arguments, **keywords)
        turn = time.process_time()
        y.backward(gradient)
        return turn - start, time.process_time() - turn

    return run


def compare(program, config, shape):
    mkl = Path(sys.prefix, "lib", "libmkl_rt.so")
    if not (torch.backends.mkl.is_available() and mkl.exists()):
        sys.exit("This PyTorch has no MKL to share; use the one that scripts/python-env builds.")
    real = real_block(config, *shape)
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        print(json.dumps(config), file=file, flush=True)
        with subprocess.Popen(
            [program, file.name, *map(str, shape)],
            env=os.environ | {"LD_PRELOAD": str(mkl), "MKL_THREADING_LAYER": "SEQUENTIAL"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as stand_in:

            def ours():
                print(file=stand_in.stdin, flush=True)
                return [float(word) for word in stand_in.stdout.readline().split()]

            library = stand_in.stdout.readline().strip()
            rounds = [(real(), ours()) for _ in range(2 + ROUNDS)][2:]
    parts = (slice(0, 1), slice(1, 2), slice(0, 2))
    ratios = [statistics.median(sum(b[p]) / sum(a[p]) for a, b in rounds) for p in parts]
    milliseconds = 1e3 * statistics.median(sum(a) for a, _ in rounds)
    print(
        f"{config['model_type']:6}{shape[0]:8}{shape[1]:12}  {shape[2]:9}{milliseconds:12.0f}",
        end="",
    )
    print("".join(f"{ratio:10.2f}" for ratio in ratios), "", library, flush=True)


def main(build="build"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print(f"torch {torch.__version__}, transformers {transformers.__version__}; stand-in / PyTorch")
    print("model  seq-len  microbatch  attention  PyTorch ms   forward  backward      both  BLAS")
    for model in MODELS:
        for shape in SHAPES:
            compare(Path(build, "tests", "bench", "bench_stand_in"), model | COMMON, shape)


if __name__ == "__main__":
    main(*sys.argv[1:])
