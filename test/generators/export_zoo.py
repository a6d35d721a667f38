"""Export published architectures, with seeded random weights, to ONNX.

    export_zoo.py OUT_DIR [NAME...]

Without names everything is exported. A plain NAME goes through
PyTorch's TorchScript exporter. NAME.dynamo is the same network with the same
weights through the dynamo exporter, which leaves them in NAME.dynamo.onnx.data.

Each model gets NAME.onnx and NAME.npz: a sample input and PyTorch's output for
it, keyed by the graph's input and output names. Where onnxruntime is installed
the file is run against that sample. A model with symbolic dimensions is traced
at one shape and sampled at another. A detector finds several things in its
sample, and has a second one, NAME.empty.npz, in which it finds nothing.
"""

from __future__ import annotations

import argparse
import importlib.util
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

SEED = 0
TORCHSCRIPT_OPSET = 17
DYNAMO_OPSET = 18
DYNAMO_SUFFIX = ".dynamo"
OUTPUT = "output"
TOLERANCE = 1e-4  # Largest error, relative to the largest output.
VOCABULARY = 30522

Shape = tuple[int, ...]


class Residual(nn.Module):
    """body(x) + shortcut(x)."""

    def __init__(self, body: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.body = body
        self.shortcut = nn.Identity() if shortcut is None else shortcut

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x) + self.shortcut(x)


def conv_bn(
    cin: int, cout: int, kernel: int, stride: int = 1, groups: int = 1, pad: bool = True
) -> list[nn.Module]:
    padding = kernel // 2 if pad else 0
    conv = nn.Conv2d(cin, cout, kernel, stride, padding, groups=groups, bias=False)
    return [conv, nn.BatchNorm2d(cout)]


def conv_bn_prelu(
    cin: int, cout: int, kernel: int, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    return [*conv_bn(cin, cout, kernel, stride, groups), nn.PReLU(cout)]


def iresnet(depths: Sequence[int]) -> nn.Module:
    """The ArcFace backbone (Deng et al., 2019), for 112x112 faces."""
    layers = conv_bn_prelu(3, 64, 3)
    cin = 64
    for width, depth in zip((64, 128, 256, 512), depths, strict=True):
        for stride in [2] + [1] * (depth - 1):
            body = nn.Sequential(
                nn.BatchNorm2d(cin),
                *conv_bn_prelu(cin, width, 3),
                *conv_bn(width, width, 3, stride),
            )
            shortcut = nn.Sequential(*conv_bn(cin, width, 1, 2)) if stride == 2 else None
            layers.append(Residual(body, shortcut))
            cin = width
    head = [nn.BatchNorm2d(512), nn.Flatten(), nn.Linear(512 * 7 * 7, 512), nn.BatchNorm1d(512)]
    return nn.Sequential(*layers, *head)


def mobilefacenet() -> nn.Module:
    """MobileFaceNet (Chen et al., 2018), for 112x112 faces."""
    layers = conv_bn_prelu(3, 64, 3, 2) + conv_bn_prelu(64, 64, 3, groups=64)
    cin = 64
    stages = [(2, 64, 5, 2), (4, 128, 1, 2), (2, 128, 6, 1), (4, 128, 1, 2), (2, 128, 2, 1)]
    for expansion, width, depth, first_stride in stages:
        for stride in [first_stride] + [1] * (depth - 1):
            hidden = cin * expansion
            body = nn.Sequential(
                *conv_bn_prelu(cin, hidden, 1),
                *conv_bn_prelu(hidden, hidden, 3, stride, groups=hidden),
                *conv_bn(hidden, width, 1),
            )
            layers.append(Residual(body) if stride == 1 else body)
            cin = width
    layers += conv_bn_prelu(cin, 512, 1)
    layers += conv_bn(512, 512, 7, groups=512, pad=False) + conv_bn(512, 128, 1)
    return nn.Sequential(*layers, nn.Flatten())


def srvgg_compact(features: int = 64, convs: int = 16, scale: int = 4) -> nn.Module:
    """SRVGGNetCompact, the small Real-ESRGAN generator (Wang et al., 2021)."""
    layers: list[nn.Module] = []
    for cin in [3] + [features] * convs:
        layers += [nn.Conv2d(cin, features, 3, padding=1), nn.PReLU(features)]
    layers += [nn.Conv2d(features, 3 * scale**2, 3, padding=1), nn.PixelShuffle(scale)]
    return Residual(nn.Sequential(*layers), nn.Upsample(scale_factor=scale, mode="nearest"))


def fsrcnn(scale: int = 3) -> nn.Module:
    """FSRCNN(56, 12, 4) (Dong et al., 2016), on the luma channel."""
    layers: list[nn.Module] = []
    for cin, cout, kernel in [(1, 56, 5), (56, 12, 1), *[(12, 12, 3)] * 4, (12, 56, 1)]:
        layers += [nn.Conv2d(cin, cout, kernel, padding=kernel // 2), nn.PReLU(cout)]
    upscale = nn.ConvTranspose2d(56, 1, 9, scale, padding=4, output_padding=scale - 1)
    return nn.Sequential(*layers, upscale)


def mlp_prelu() -> nn.Module:
    return nn.Sequential(
        nn.Linear(512, 1024),
        nn.PReLU(1024),
        nn.Linear(1024, 1024),
        nn.PReLU(1024),
        nn.Linear(1024, 256),
    )


def torchvision_model(name: str) -> nn.Module:
    import torchvision

    return torchvision.models.get_model(name, weights=None)


def vit_tiny() -> nn.Module:
    import timm

    return timm.create_model("vit_tiny_patch16_224", pretrained=False)


class MiniLM(nn.Module):
    """A BERT encoder the size of MiniLM-L6-H384; returns the last hidden state."""

    def __init__(self) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        config = BertConfig(
            vocab_size=VOCABULARY,
            hidden_size=384,
            num_hidden_layers=6,
            num_attention_heads=12,
            intermediate_size=1536,
            attn_implementation="eager",
        )
        self.bert = BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def normal_inputs(shape: Shape) -> dict[str, Tensor]:
    return {"input": torch.randn(shape)}


def token_inputs(shape: Shape) -> dict[str, Tensor]:
    mask = torch.ones(shape, dtype=torch.int64)
    mask[:, 3 * shape[1] // 4 :] = 0
    return {"input_ids": torch.randint(VOCABULARY, shape), "attention_mask": mask}


@dataclass(frozen=True)
class Spec:
    build: Callable[[], nn.Module]
    shape: Shape  # Of the saved sample.
    dynamic: dict[int, str] = field(default_factory=dict)  # Input axis -> symbol.
    inputs: Callable[[Shape], dict[str, Tensor]] = normal_inputs
    dynamo: bool = False  # Whether NAME.dynamo exists too.


BATCH = {0: "batch"}
FACE = (1, 3, 112, 112)
IMAGENET = (1, 3, 224, 224)
ZOO = {
    "iresnet50": Spec(lambda: iresnet((3, 4, 14, 3)), FACE, BATCH),
    "iresnet18": Spec(lambda: iresnet((2, 2, 2, 2)), FACE, BATCH, dynamo=True),
    "mobilefacenet": Spec(mobilefacenet, FACE, dynamo=True),
    "srvgg_compact": Spec(srvgg_compact, (1, 3, 128, 128), dynamo=True),
    "fsrcnn": Spec(fsrcnn, (1, 1, 128, 128), {2: "height", 3: "width"}),
    "mlp_prelu": Spec(mlp_prelu, (64, 512), BATCH, dynamo=True),
    "resnet50": Spec(lambda: torchvision_model("resnet50"), IMAGENET),
    "mobilenet_v2": Spec(lambda: torchvision_model("mobilenet_v2"), IMAGENET),
    "mobilenet_v3_small": Spec(lambda: torchvision_model("mobilenet_v3_small"), IMAGENET),
    "minilm_l6": Spec(MiniLM, (1, 128), inputs=token_inputs, dynamo=True),
    "minilm_l6_symbolic": Spec(MiniLM, (1, 128), {0: "batch", 1: "sequence"}, token_inputs),
    "vit_tiny": Spec(vit_tiny, IMAGENET),
}
DETECTORS = {"mask_rcnn": "maskrcnn_resnet50_fpn", "keypoint_rcnn": "keypointrcnn_resnet50_fpn"}
NAMES = [*ZOO, *(name + DYNAMO_SUFFIX for name, spec in ZOO.items() if spec.dynamo), *DETECTORS]

AFFINE = (nn.Conv2d, nn.ConvTranspose2d, nn.Linear)
BATCH_NORM = (nn.BatchNorm1d, nn.BatchNorm2d)


def rms(x: Tensor) -> Tensor:
    return x.square().mean().sqrt()


def initialize_layer(layer: nn.Module, args: tuple[Tensor, ...]) -> None:
    """Draws one layer's parameters, scaled to the activations that reach it."""
    x = args[0]
    if isinstance(layer, AFFINE):
        layer.weight.normal_()
        if layer.bias is not None:
            layer.bias.zero_()
        layer.weight.div_(rms(layer.forward(x)))
        if layer.bias is not None:
            layer.bias.normal_(std=0.1)
    elif isinstance(layer, BATCH_NORM):
        # Per-channel statistics of so small a batch are degenerate in the last
        # layers, so scatter them around the whole tensor's magnitude instead.
        magnitude = rms(x)
        layer.running_mean.normal_(std=0.2).mul_(magnitude)
        layer.running_var.uniform_(0.5, 1.5).mul_(magnitude**2)
        layer.weight.uniform_(0.5, 1.2)
        layer.bias.normal_(std=0.1)
    elif isinstance(layer, nn.LayerNorm):
        layer.weight.uniform_(0.8, 1.2)
        layer.bias.normal_(std=0.1)
    elif isinstance(layer, nn.PReLU):
        # Trained slopes do leave [0, 1], where max(x, slope * x) stops being PReLU.
        layer.weight.uniform_(-0.2, 0.5)
        layer.weight[::11].uniform_(1.0, 1.3)


@torch.no_grad()
def initialize(model: nn.Module, inputs: Mapping[str, object]) -> None:
    """Initializes the layers in execution order, in one forward pass."""
    kinds = (*AFFINE, *BATCH_NORM, nn.LayerNorm, nn.PReLU)
    layers = [layer for layer in model.modules() if isinstance(layer, kinds)]
    hooks = [layer.register_forward_pre_hook(initialize_layer) for layer in layers]
    model(*inputs.values())
    for hook in hooks:
        hook.remove()


def export(name: str, path: Path) -> None:
    """Writes the model to `path` and its sample next to it."""
    spec = ZOO[name.removesuffix(DYNAMO_SUFFIX)]
    torch.manual_seed(SEED)
    model = spec.build().eval()
    traced = spec.inputs(tuple(n + (axis in spec.dynamic) for axis, n in enumerate(spec.shape)))
    initialize(model, traced)

    sample = spec.inputs(spec.shape)
    with torch.no_grad():
        sample[OUTPUT] = model(*sample.values())
    np.savez(path.with_suffix(".npz"), **{key: value.numpy() for key, value in sample.items()})

    options: dict[str, object]
    if name.endswith(DYNAMO_SUFFIX):
        options = {"dynamo": True, "opset_version": DYNAMO_OPSET, "external_data": True}
        if spec.dynamic:
            options["dynamic_shapes"] = tuple(spec.dynamic for _ in traced)
    else:
        options = {"dynamo": False, "opset_version": TORCHSCRIPT_OPSET}
        if spec.dynamic:
            output_axes = {a: s if a == 0 else f"{OUTPUT}_{s}" for a, s in spec.dynamic.items()}
            options["dynamic_axes"] = dict.fromkeys(traced, spec.dynamic) | {OUTPUT: output_axes}
    torch.onnx.export(
        model,
        tuple(traced.values()),
        str(path),
        input_names=list(traced),
        output_names=[OUTPUT],
        verbose=False,
        **options,
    )


def rectangles(height: int, width: int) -> Tensor:
    """A picture of colored rectangles."""
    picture = torch.rand(3, height, width)
    for _ in range(12):
        top, left = int(torch.randint(height, ())), int(torch.randint(width, ()))
        picture[:, top : top + height // 3, left : left + width // 3] = torch.rand(3, 1, 1)
    return picture


@torch.no_grad()
def seeded_detector(name: str, busy: Tensor, blank: Tensor) -> nn.Module:
    """A detector that finds several things in one picture and nothing in the other."""
    import torchvision

    model = torchvision.models.get_model(
        DETECTORS[name],
        weights=None,
        weights_backbone=None,
        min_size=192,
        max_size=288,
        rpn_pre_nms_top_n_test=30,
        rpn_post_nms_top_n_test=50,
        box_score_thresh=0.0,
        box_detections_per_img=10,
    ).eval()
    initialize(model, {"images": [busy]})
    for head in (model.rpn.head, model.roi_heads.box_predictor):
        head.bbox_pred.weight.mul_(0.2)  # Or most boxes are slivers, or outside the picture.
    # The features are positive, so else one shape of anchor and one class would win everywhere.
    for layer in (model.rpn.head.cls_logits, model.roi_heads.box_predictor.cls_score):
        layer.weight.sub_(layer.weight.mean(1, keepdim=True))

    # The threshold goes into the widest gap, so that rounding moves no detection across it.
    scores = model([busy])[0]["scores"][2:]
    scores = scores[scores > model([blank])[0]["scores"].max()]
    gap = int((scores[:-1] - scores[1:]).argmax())
    model.roi_heads.score_thresh = float(scores[gap : gap + 2].mean())
    return model


def export_detector(name: str, path: Path) -> None:
    """Writes the model, with its post-processing, to `path` and its two samples next to it."""
    torch.manual_seed(SEED)
    busy, blank = rectangles(150, 200), torch.full((3, 230, 170), 0.45)
    model = seeded_detector(name, busy, blank)
    for suffix, image in ((".npz", busy), (".empty.npz", blank)):
        with torch.no_grad():
            (found,) = model([image])
        arrays = {key: value.numpy() for key, value in found.items()}
        np.savez(path.with_suffix(suffix), image=image.numpy(), **arrays)

    axes = {key: {0: "detections"} for key in found} | {"image": {1: "height", 2: "width"}}
    if "masks" in found:
        axes["masks"] |= {2: "height", 3: "width"}
    torch.onnx.export(
        model,
        ([busy],),
        str(path),
        input_names=["image"],
        output_names=list(found),
        dynamic_axes=axes,
        dynamo=False,
        opset_version=TORCHSCRIPT_OPSET,
    )


def onnxruntime_error(path: Path) -> float:
    """onnxruntime's largest error on the saved samples, relative to the largest output."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    errors = []
    for suffix in (".npz", ".empty.npz") if path.stem in DETECTORS else (".npz",):
        sample = dict(np.load(path.with_suffix(suffix)))
        expected = [sample.pop(output.name) for output in session.get_outputs()]
        for ours, theirs in zip(expected, session.run(None, sample), strict=True):
            if ours.shape != theirs.shape:
                return np.inf
            if ours.size:
                errors.append(np.abs(theirs - ours).max() / np.abs(ours).max())
    return float(max(errors))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="names:\n  " + "\n  ".join(NAMES),
    )
    parser.add_argument("out_dir", metavar="OUT_DIR", type=Path)
    parser.add_argument("names", metavar="NAME", nargs="*", default=NAMES)
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in NAMES]:
        parser.error(f"unknown model {', '.join(unknown)}; --help lists the names")

    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", category=DeprecationWarning)
    args.out_dir.mkdir(parents=True, exist_ok=True)
    can_check = importlib.util.find_spec("onnxruntime") is not None
    failed = False
    for name in args.names:
        path = args.out_dir / f"{name}.onnx"
        (export_detector if name in DETECTORS else export)(name, path)
        if not can_check:
            print(f"{path}: not checked, onnxruntime is not installed", flush=True)
            continue
        error = onnxruntime_error(path)
        agrees = error <= TOLERANCE
        failed |= not agrees
        print(f"{path}: {'ok' if agrees else 'MISMATCH'}, relative error {error:.1e}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
