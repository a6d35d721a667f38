"""Verifies and times fusec.ops.prelu_backward, beside PyTorch and beside a plain sweep.

The sweep reads two tensors and writes a third, with one integer operation: the least that any
implementation must do. Without --shape, the cases are ArcFace's 48.
"""

import argparse
import math
import os
import sys
from collections.abc import Callable, Sequence
from statistics import geometric_mean
from typing import Any

import torch
from torch import Tensor

from bench import arcface, timing
from bench.machine import describe_processor
from bench.report import table
from fusec import ops

TYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16, "f64": torch.float64}
LIVE_TENSORS = 7  # x, dy, the output that is reused, and what PyTorch allocates.
CHECKED_AT_ONCE = 1 << 22  # Elements, which are checked in f64.
# Keeps the sum over 400 million elements within the range of f16.
DY_SCALE = 2**-10
RATIOS = [("fusec", "sweep"), ("PyTorch", "fusec"), ("PyTorch", "allocating")]

Shape = tuple[int, ...]


def draw(shape: Shape, low: float, high: float, like: dict[str, Any]) -> Tensor:
    """Random values, which repeat after a prime number of elements, since drawing is slow."""
    count = math.prod(shape)
    period = torch.empty(min(count, 1_000_003)).uniform_(low, high).to(**like)
    return period.repeat(math.ceil(count / len(period)))[:count].view(shape)


def error_of(x: Tensor, weights: Tensor, dy: Tensor, dx: Tensor, dweights: Tensor) -> float:
    """The larger of the results' errors, each relative to its largest magnitude."""
    slopes = weights.double().reshape((1,) * (x.ndim - weights.ndim) + weights.shape)
    sums, worst = torch.zeros_like(slopes), 0.0
    step = max(CHECKED_AT_ONCE // x[0].numel(), 1)
    for rows in (slice(start, start + step) for start in range(0, len(x), step)):
        own = rows if len(slopes) > 1 else slice(None)
        x64, dy64 = x[rows].double(), dy[rows].double()
        exact = torch.where(x64 > 0, dy64, slopes[own] * dy64)
        worst = max(worst, relative_error(dx[rows], exact))
        sums[own] += (x64.clamp_(max=0) * dy64).sum_to_size(sums[own].shape)
    return max(worst, relative_error(dweights, sums.view(weights.shape)))


def relative_error(actual: Tensor, exact: Tensor) -> float:
    scale = exact.abs().max().clamp(min=torch.finfo(actual.dtype).tiny)
    return float(((actual - exact).abs().max() / scale).nan_to_num(math.inf))


def contenders_of(options: argparse.Namespace) -> tuple[str, ...]:
    """A round with PyTorch takes so long that few are timed, which blurs a close ratio."""
    return ("fusec", "sweep", *(() if options.sweep_only else ("allocating", "PyTorch")))


def measure(
    shape: Shape, slopes: Shape, kind: str, options: argparse.Namespace
) -> dict[str, float]:
    """The error, and each contender's seconds."""
    like = {"dtype": TYPES[kind], "device": options.device}
    x, dy = draw(shape, -1, 1, like), draw(shape, -DY_SCALE / 2, DY_SCALE, like)
    weights = draw(slopes, -0.5, 1.5, like)
    out = torch.empty_like(x), torch.empty_like(weights)
    where = {"device": options.device, "threads": options.threads}
    error = error_of(x, weights, dy, *ops.prelu_backward(x, weights, dy, out=out, **where))

    def pytorch() -> tuple[Tensor, Tensor]:
        """What autograd does for nn.PReLU."""
        dx, terms = torch.ops.aten._prelu_kernel_backward(dy, x, weights)
        return dx, terms.sum_to_size(slopes)

    words = [tensor.view(getattr(torch, f"int{8 * x.itemsize}")) for tensor in (x, dy, out[0])]
    calls: dict[str, Callable[[], object]] = {
        "fusec": lambda: ops.prelu_backward(x, weights, dy, out=out, **where),
        "allocating": lambda: ops.prelu_backward(x, weights, dy, **where),
        "sweep": lambda: torch.bitwise_xor(words[0], words[1], out=words[2]),
        "PyTorch": pytorch,
    }

    def and_wait(call: Callable[[], object]) -> Callable[[], object]:
        return (lambda: (call(), torch.cuda.synchronize())) if x.is_cuda else call

    waited = {name: and_wait(calls[name]) for name in contenders_of(options)}
    return {"error": error, **timing.interleave(waited, options.seconds)}


def arcface_cases(kind: str, options: argparse.Namespace) -> list[tuple[Shape, Shape]]:
    cases: list[tuple[Shape, Shape]] = []
    for channels, side in arcface.PRELUS:
        batch, each = options.batch, channels * side * side * TYPES[kind].itemsize * LIVE_TENSORS
        while batch > 1 and batch * each > options.memory * 2**30:
            batch //= 2
        shape, slopes = (batch, channels, side, side), (channels, 1, 1)
        if options.channels_last:
            shape, slopes = (batch, side, side, channels), (1, 1, channels)
        cases += [(shape, (1,)), (shape, slopes)]
    return cases


def parse_shape(text: str) -> Shape:
    shape = tuple(map(int, text.split("x")))
    if min(shape) < 1:
        raise ValueError(text)
    return shape


def parse_options() -> argparse.Namespace:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--shape", type=parse_shape, metavar="8x64x56x56", help="the shape of x, for one case")
    add("--weights", type=parse_shape, default=(1,), metavar="64x1x1", help="of its slopes (1)")
    add("--type", choices=TYPES, action="append", help="may be repeated (f32, f16 and bf16)")
    add("--device", default="cpu", help="cpu (default), cuda or cuda:N")
    add("--threads", type=int, default=1, help="(1)")
    add("--batch", type=int, default=arcface.TRAINING_BATCH, help="of ArcFace's cases (512)")
    add("--channels-last", action="store_true", help="ArcFace's cases in NHWC")
    add("--memory", type=float, default=memory / 3, metavar="GIB", help="halve a batch to fit this")
    add("--seconds", type=float, default=0.5, help="the least time for each case (0.5)")
    add("--sweep-only", action="store_true", help="time only fusec and the sweep")
    return parser.parse_args()


def spell(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def main() -> int:
    options = parse_options()
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    on_cpu = options.device == "cpu"
    machine = describe_processor() if on_cpu else torch.cuda.get_device_name(options.device)
    print(f"{machine}; {options.threads} thread(s); PyTorch {torch.__version__}")

    wrong, contenders = 0, contenders_of(options)
    pairs = [pair for pair in RATIOS if set(pair) <= set(contenders)]
    for kind in options.type or ("f32", "f16", "bf16"):
        cases = (
            [(options.shape, options.weights)] if options.shape else arcface_cases(kind, options)
        )
        rows, all_ratios = [], []
        for shape, slopes in cases:
            result = measure(shape, slopes, kind, options)
            is_right = result["error"] <= max(torch.finfo(TYPES[kind]).eps, 1e-5)
            wrong += not is_right
            all_ratios.append([result[first] / result[second] for first, second in pairs])
            rows.append(
                [
                    *(spell(shape), spell(slopes)),
                    f"{result['error']:.0e}" + ("" if is_right else " WRONG"),
                    *(f"{result[name] * 1e3:.2f}" for name in contenders),
                    *(f"{ratio:.2f}x" for ratio in all_ratios[-1]),
                ]
            )
        means = [f"{geometric_mean(column):.2f}x" for column in zip(*all_ratios, strict=True)]
        rows.append(["geometric mean", *[""] * (2 + len(contenders)), *means])
        header = [kind, "weights", "error", *(f"{name}, ms" for name in contenders)]
        header += [" / ".join(pair) for pair in pairs]
        print(f"\n{table(header, rows)}", flush=True)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
