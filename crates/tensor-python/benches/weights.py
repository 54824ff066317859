"""Checks the `weights` example bit for bit against PyTorch, and races the two. It needs Linux.

cargo build --release --example weights
python crates/tensor-python/benches/weights.py model.safetensors [STEP]...

The steps are check, list, convert, replace and heap.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).resolve().parents[3] / "target"))
EXAMPLE = TARGET / "release/examples/weights"
ROUNDS = 9


def weights(*args: object, data_limit: int | None = None) -> None:
    def limit() -> None:
        if data_limit is not None:
            resource.setrlimit(resource.RLIMIT_DATA, (data_limit, data_limit))

    command = [str(word) for word in (EXAMPLE, *args)]
    # A `preexec_fn` makes Python fork, which is slow with PyTorch loaded.
    before = None if data_limit is None else limit
    subprocess.run(command, capture_output=True, check=True, preexec_fn=before)


def converted(tensor: torch.Tensor, dtype: torch.dtype, transpose: bool) -> torch.Tensor:
    if transpose and tensor.dim() == 2:
        tensor = tensor.T
    dtype = dtype if tensor.is_floating_point() else tensor.dtype
    return tensor.to(dtype, memory_format=torch.contiguous_format).contiguous()


def bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.reshape(-1).view(torch.uint8)


def check(model: Path, out: Path) -> bool:
    source, is_same = load_file(model), True
    for dtype in (torch.bfloat16, torch.float16):
        for transpose in (False, True):
            weights(model, "--out", out, "--dtype", dtype, *["--transpose"] * transpose)
            found = load_file(out)
            wrong = list(found.keys() ^ source.keys())
            for name in found.keys() & source.keys():
                ours, theirs = found[name], converted(source[name], dtype, transpose)
                is_alike = (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
                if not (is_alike and torch.equal(bits(ours), bits(theirs))):
                    wrong.append(name)
            print(f"{dtype}, {transpose=}: {len(found)} tensors, {len(wrong)} differ", *wrong)
            is_same &= not wrong
    return is_same


def race(jobs: dict[str, Callable[[], object]], out: Path) -> list[float]:
    """The median times. The jobs take turns, and the first round only warms up."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(1 + ROUNDS):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(1000 * (time.perf_counter() - start))
            out.unlink(missing_ok=True)
    for name, (_, *runs) in times.items():
        print(f"  {name:32} {statistics.median(runs):7.1f} ms ({min(runs):.1f} to {max(runs):.1f})")
    return [statistics.median(runs[1:]) for runs in times.values()]


def listing(model: Path, out: Path) -> bool:
    def read() -> None:
        block = bytearray(1 << 20)
        with model.open("rb", buffering=0) as file:
            while file.readinto(block):
                pass

    ours, reading = race({"map and list": lambda: weights(model), "read the file": read}, out)
    print(f"listing takes {ours / reading:.3f} of the time of reading")
    return ours < reading / 10


def convert(model: Path, out: Path, is_replacing: bool) -> bool:
    """`weights` syncs a file that replaces another. safetensors never does, so it is done here."""

    def ours() -> None:
        if is_replacing:
            out.touch()
        weights(model, "--out", out, "--dtype", "bf16", "--threads", torch.get_num_threads())

    def pytorch() -> None:
        if is_replacing:
            out.touch()
        tensors = load_file(model).items()
        save_file({name: converted(t, torch.bfloat16, False) for name, t in tensors}, out)
        if is_replacing:
            with out.open("rb") as file:
                os.fsync(file.fileno())

    is_met = True
    for threads in sorted({1, len(os.sched_getaffinity(0))}):
        torch.set_num_threads(threads)
        mine, theirs = race({"weights": ours, "safetensors with PyTorch": pytorch}, out)
        print(f"{is_replacing=}, {threads=}: {mine / theirs:.2f} of PyTorch's time")
        is_met &= mine <= theirs
    return is_met


def heap(model: Path, out: Path) -> bool:
    """Finds the least RLIMIT_DATA that will do. It counts the heap, mapped blocks and stacks."""
    largest = max(tensor.nbytes for tensor in load_file(model).values())
    low, high = 0, 4 * largest
    weights(model, "--out", out, "--dtype", "bf16", data_limit=high)
    while high - low > 1_000_000:
        middle = (low + high) // 2
        try:
            weights(model, "--out", out, "--dtype", "bf16", data_limit=middle)
            high = middle
        except subprocess.CalledProcessError:
            low = middle
    print(f"the heap needs {high / 1e6:.0f} MB; the largest tensor is {largest / 1e6:.0f} MB")
    return high < 2 * largest


def main() -> None:
    steps: dict[str, Callable[[Path, Path], bool]] = {
        "check": check,
        "list": listing,
        "convert": partial(convert, is_replacing=False),
        "replace": partial(convert, is_replacing=True),
        "heap": heap,
    }
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("steps", nargs="*", help="those to run; all by default")
    parser.add_argument("--folder", type=Path, help="where the copies go; by default, $TMPDIR")
    args = parser.parse_args()
    if unknown := set(args.steps) - steps.keys():
        parser.error(f"no step is named {unknown.pop()}")
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        out = Path(folder) / "copy.safetensors"
        missed = [name for name in args.steps or steps if not steps[name](args.model, out)]
    if missed:
        sys.exit(f"missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
