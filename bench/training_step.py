"""Verifies and times forward and backward of conv + bias + PReLU on ArcFace's layers, on the CPU.

fusec.torch runs beside plain PyTorch, in both of its memory formats.
"""

import argparse
import copy
import sys
from functools import partial
from statistics import geometric_mean

import torch
from torch import Tensor, nn

import fusec.torch
from bench import arcface, timing
from bench.machine import describe_processor
from bench.prelu_backward import relative_error
from bench.report import table

LAYOUTS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}
TOLERANCE = 2e-4


def step(module: nn.Module, x: Tensor, dy: Tensor) -> list[Tensor]:
    y = module(x)
    return [y.detach(), *torch.autograd.grad(y, [x, *module.parameters()], dy)]


def measure(layer: tuple[int, ...], options: argparse.Namespace) -> dict[str, float]:
    """The error, and each contender's seconds."""
    side, before, after, stride = layer
    plain = nn.Sequential(nn.Conv2d(before, after, 3, stride, 1), nn.PReLU(after))
    x = torch.randn(options.batch, before, side, side)
    with torch.no_grad():
        # Near 0, rounding decides which slope applies, so no gradient is sent there.
        z = plain[0](x)
        dy = torch.randn_like(z) * (z.abs() > 1e-3)
    calls, error = {}, 0.0
    for name, layout in LAYOUTS.items():
        theirs = copy.deepcopy(plain).to(memory_format=layout)
        tensors = x.clone(memory_format=layout).requires_grad_(), dy.clone(memory_format=layout)
        ours = calls[f"fusec {name}"] = partial(step, fusec.torch.Conv2dPReLU(*theirs), *tensors)
        peer = calls[f"PyTorch {name}"] = partial(step, theirs, *tensors)
        error = max(error, *map(relative_error, ours(), peer()))
    return {"error": error, **timing.interleave(calls, options.seconds)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=8, help="(8)")
    parser.add_argument("--threads", type=int, default=1, help="(1)")
    parser.add_argument("--seconds", type=float, default=2, help="the least for each layer (2)")
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    print(f"{describe_processor()}; {options.threads} thread(s); PyTorch {torch.__version__}\n")

    contenders = [f"{engine} {name}" for name in LAYOUTS for engine in ("fusec", "PyTorch")]
    rows, all_ratios, wrong = [], [], 0
    for layer in arcface.LAYERS:
        result = measure(layer, options)
        wrong += result["error"] > TOLERANCE
        all_ratios.append([result[f"PyTorch {name}"] / result[f"fusec {name}"] for name in LAYOUTS])
        rows.append(
            [
                "{0}x{0}, {1} to {2}, stride {3}".format(*layer),
                f"{result['error']:.0e}" + (" WRONG" if result["error"] > TOLERANCE else ""),
                *(f"{result[name] * 1e3:.1f}" for name in contenders),
                *(f"{ratio:.2f}x" for ratio in all_ratios[-1]),
            ]
        )
    means = [f"{geometric_mean(column):.2f}x" for column in zip(*all_ratios, strict=True)]
    rows.append(["geometric mean", *[""] * 5, *means])
    header = [f"batch {options.batch}", "error", *(f"{name}, ms" for name in contenders)]
    print(table([*header, *(f"PyTorch / fusec, {name}" for name in LAYOUTS)], rows))
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
