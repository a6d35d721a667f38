"""Trains upscaler.onnx, a small FSRCNN-style network (Dong et al., 2016) that enlarges 3x.

The model maps luma [batch, 1, height, width] in [-1, 1] to [batch, 1, 3 height, 3 width].
README.md credits the pictures. Needs the packages of requirements/torch.txt.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image
from torch import Tensor, nn

SCALE = 3
PATCH = 32  # Side of a training patch, before enlarging.
BATCH = 16
LEARNING_RATE = 3e-3
# All CC0 or in the public domain. The demo's picture is not among them.
PICTURES = ("brick", "camera", "chelsea", "coffee", "rocket", "text")
# Shrunken copies are sharper than the originals, and show edges at more scales.
ZOOMS = (1.0, 0.8, 0.6)


class Upscaler(nn.Module):
    """Extracts features, shrinks, maps and expands them, then predicts 3x3 pixels for each one."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for cin, cout, kernel in [(1, 32, 5), (32, 16, 1), *[(16, 16, 3)] * 3, (16, 32, 1)]:
            conv = nn.Conv2d(cin, cout, kernel, padding=kernel // 2)
            nn.init.kaiming_normal_(conv.weight, a=0.5)
            layers += [conv, nn.PReLU(cout, init=0.5)]
        self.features = nn.Sequential(*layers)
        self.detail = nn.Conv2d(32, SCALE**2, 3, padding=1)
        # Training then starts from nearest-neighbour enlarging.
        nn.init.zeros_(self.detail.weight)

    def forward(self, luma: Tensor) -> Tensor:
        return nn.functional.pixel_shuffle(self.detail(self.features(luma)) + luma, SCALE)


def to_tensor(picture: Image.Image) -> Tensor:
    return torch.from_numpy(np.asarray(picture, np.float32) / 127.5 - 1)


def training_pairs() -> list[tuple[Tensor, Tensor]]:
    """Each picture at each zoom: its bicubic reduction, and itself."""
    pairs = []
    for name in PICTURES:
        picture = Image.fromarray(getattr(skimage.data, name)()).convert("L")
        for zoom in ZOOMS:
            width, height = (int(side * zoom) // SCALE for side in picture.size)
            large = picture.resize((width * SCALE, height * SCALE), Image.Resampling.LANCZOS)
            small = large.resize((width, height), Image.Resampling.BICUBIC)
            pairs.append((to_tensor(small), to_tensor(large)))
    return pairs


def draw_patch(pair: tuple[Tensor, Tensor], rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The same random patch of both sizes, randomly turned, mirrored and inverted."""
    top, left = (int(rng.integers(side - PATCH + 1)) for side in pair[0].shape)
    turns, mirrored, sign = int(rng.integers(4)), rng.random() < 0.5, float(rng.choice([-1, 1]))

    def cut(picture: Tensor, scale: int) -> Tensor:
        patch = picture.narrow(0, top * scale, PATCH * scale).narrow(1, left * scale, PATCH * scale)
        return sign * (patch.T if mirrored else patch).rot90(turns)[None]

    return cut(pair[0], 1), cut(pair[1], SCALE)


def fuse(model: Upscaler) -> Upscaler:
    """An upscaler with the same parameters, whose convolutions with PReLU are fusec's."""
    from fusec.torch import Conv2dPReLU

    fused, layers = Upscaler(), model.features
    fused.features = nn.Sequential(*map(Conv2dPReLU, layers[::2], layers[1::2]))
    fused.detail = model.detail
    return fused


def train(model: Upscaler, steps: int) -> Iterator[float]:
    """Yields each step's loss."""
    pairs, rng = training_pairs(), np.random.default_rng(0)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, total_steps=steps, pct_start=0.1
    )
    for _ in range(steps):
        patches = [draw_patch(pairs[index], rng) for index in rng.integers(len(pairs), size=BATCH)]
        small, large = (torch.stack(column) for column in zip(*patches, strict=True))
        loss = nn.functional.mse_loss(model(small), large)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.05)
        optimizer.step()
        schedule.step()
        yield loss.item()


def export(model: Upscaler, path: Path) -> None:
    warnings.filterwarnings("ignore", category=DeprecationWarning)
    torch.onnx.export(
        model.eval(),
        (torch.zeros(1, 1, PATCH, PATCH),),
        path,
        input_names=["luma"],
        output_names=["enlarged"],
        dynamic_axes={
            "luma": {0: "batch", 2: "height", 3: "width"},
            "enlarged": {0: "batch", 2: "enlarged_height", 3: "enlarged_width"},
        },
        opset_version=17,
        dynamo=False,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", type=Path, default=Path(__file__).with_name("upscaler.onnx"))
    parser.add_argument("--steps", type=int, default=6000)
    parser.add_argument("--fusec", action="store_true", help="train through fusec.torch")
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    model = Upscaler()
    for step, loss in enumerate(train(fuse(model) if args.fusec else model, args.steps), 1):
        if step % 500 == 0:
            print(f"step {step}: mean squared error {loss:.5f}", flush=True)
    export(model, args.o)


if __name__ == "__main__":
    main()
