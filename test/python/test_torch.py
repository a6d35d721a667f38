"""fusec.torch and `fusec --grad` against PyTorch. `scripts/test --torch` runs these."""

import copy
import importlib
import itertools
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import fusec
from helpers import ROOT, assert_close
from operator_cases import draw_slopes

torch = pytest.importorskip("torch", reason="PyTorch is not installed: run scripts/test --torch")
nn = torch.nn


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def prelu(count):
    layer = nn.PReLU(count)
    layer.weight.data[:] = torch.from_numpy(draw_slopes(np.random.default_rng(0), count))
    return layer


def fused(plain):
    """fusec's module in the place of a PReLU or of a pair, with a copy of its state."""
    plain = copy.deepcopy(plain)
    if isinstance(plain, nn.PReLU):
        module = fusec.torch.PReLU(plain.num_parameters).to(plain.weight.dtype)
    elif isinstance(plain[0], nn.Conv2d):
        module = fusec.torch.Conv2dPReLU(*plain)
    else:
        module = fusec.torch.LinearPReLU(*plain)
    module.load_state_dict(plain.state_dict())
    return module


def arrays(tensors):
    return [tensor.detach().float().numpy() for tensor in tensors]


def results(module, x):
    y = module(x)
    dy = torch.linspace(-1, 2, y.numel()).reshape(y.shape).to(y.dtype)
    return [y, *torch.autograd.grad(y, [x, *module.parameters()], dy)]


MODULES = {
    "prelu": (lambda: prelu(5), (3, 5, 4, 6)),
    "prelu-one": (lambda: prelu(1), (7,)),
    "conv": (
        lambda: nn.Sequential(nn.Conv2d(4, 6, 3, 2, (1, 2), groups=2), prelu(6)),
        (2, 4, 7, 8),
    ),
    "conv-same": (
        lambda: nn.Sequential(nn.Conv2d(3, 5, 3, 1, "same", 2, bias=False), prelu(1)),
        (2, 3, 6, 5),
    ),
    "linear": (lambda: nn.Sequential(nn.Linear(7, 9), prelu(9)), (4, 7)),
    "linear-3d": (lambda: nn.Sequential(nn.Linear(7, 9), prelu(4)), (2, 4, 7)),
}


@pytest.mark.filterwarnings("error:.*unfused")
@pytest.mark.parametrize("name", MODULES)
def test_modules_match_pytorch_in_its_memory_formats(name):
    build, shape = MODULES[name]
    for layout in [torch.contiguous_format, torch.channels_last][: 1 + (len(shape) == 4)]:
        plain = build().to(memory_format=layout)
        x = torch.randn(shape).relu() - torch.randn(shape).relu()  # A quarter of it is 0.
        x = x.contiguous(memory_format=layout).requires_grad_()
        actual, expected = results(fused(plain), x), results(plain, x)
        assert_close(arrays(actual), arrays(expected), 1e-5)
        assert actual[0].stride() == expected[0].stride()


@pytest.mark.parametrize("name", ["prelu", "conv", "linear"])
def test_gradient_penalty_matches_pytorch(name):
    build, shape = MODULES[name]
    plain, x = build().double(), torch.randn(shape, dtype=torch.float64, requires_grad=True)

    def penalty_gradients(module):
        inputs = [x, *module.parameters()]
        first = torch.autograd.grad(module(x).sin().sum(), inputs, create_graph=True)
        return torch.autograd.grad(sum(each.square().sum() for each in first), inputs)

    torch.testing.assert_close(penalty_gradients(fused(plain)), penalty_gradients(plain))


def test_frozen_weights_in_place_results_inference_and_autocast():
    build, shape = MODULES["linear"]
    plain, x = build(), torch.randn(shape)
    plain[0].weight.requires_grad_(False)
    module = fused(plain)
    for each in (plain, module):
        each(x).mul_(2).sum().backward()
    assert module[0].weight.grad is None
    torch.testing.assert_close(module[1].weight.grad, plain[1].weight.grad)
    with torch.inference_mode():
        torch.testing.assert_close(module(x), plain(x))
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(module(x), plain(x), atol=0.03, rtol=0.03)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_ops_take_and_give_pytorchs_tensors(dtype):
    plain, x = prelu(8).to(dtype), torch.randn(64, 8).to(dtype).requires_grad_()
    dy = torch.randn(64, 8).to(dtype)
    dx, _ = torch.autograd.grad(plain(x), [x, plain.weight], dy)
    dweights = (x.double().clamp(max=0) * dy).sum(0).to(dtype)
    for device in ("cpu", "reference"):
        actual = fusec.ops.prelu_backward(x.detach(), plain.weight.detach(), dy, device=device)
        torch.testing.assert_close(actual, (dx, dweights))


class Doubled(nn.Conv2d):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    "build", [lambda: Doubled(3, 4, 3), lambda: nn.utils.spectral_norm(nn.Conv2d(3, 4, 3)).eval()]
)
def test_a_layer_with_code_of_its_own_is_called(build):
    plain, x = nn.Sequential(build(), prelu(4)), torch.randn(2, 3, 5, 5, requires_grad=True)
    module = fusec.torch.Conv2dPReLU(*plain)
    with pytest.warns(RuntimeWarning, match="runs unfused"):
        torch.testing.assert_close(results(module, x), results(plain, x))
    assert module[:1][0] is module[0] is plain[0]


def test_errors_name_the_argument():
    x = torch.ones(1, 6, 5, 5)
    with pytest.raises(fusec.InputError, match=r"^weights .* requires a gradient"):
        fusec.ops.prelu(x, nn.PReLU().weight)
    with pytest.raises(fusec.InputError, match=r"^weights is \[4,1,1\]"):
        fusec.torch.PReLU(4)(x)
    with pytest.raises(fusec.InputError, match=r"^input is \[1, 6, 5, 5\], but must be \[N, 3,"):
        fusec.torch.Conv2dPReLU(nn.Conv2d(3, 4, 1), nn.PReLU())(x)
    with pytest.raises(fusec.InputError, match=r"^padding_mode is 'reflect'"):
        fusec.torch.Conv2dPReLU(nn.Conv2d(3, 4, 1, padding_mode="reflect"), nn.PReLU())
    with pytest.raises(fusec.InputError, match=r"^linear is a Conv2d"):
        fusec.torch.LinearPReLU(nn.Conv2d(3, 4, 1), nn.PReLU())


@torch.no_grad()
def move_off_the_kinks(model, x):
    """Shifts biases until no pre-activation is so near 0 that rounding decides its slope."""
    shifts = torch.linspace(-0.01, 0.01, 17)

    def shift(layer, _, z):
        clearances = torch.stack([(z + each).abs().amin((0, 2, 3)) for each in shifts])
        best = shifts[clearances.argmax(0)]
        layer.bias += best
        return z + best[:, None, None]

    pairs = itertools.pairwise(model.modules())
    hooks = [layer.register_forward_hook(shift) for layer, b in pairs if isinstance(b, nn.PReLU)]
    model(x)
    for hook in hooks:
        hook.remove()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "shape"), [("fsrcnn", (2, 1, 24, 20)), ("mobilefacenet", (1, 3, 112, 112))]
)
def test_grad_matches_pytorch_on_a_whole_model(name, shape, tools, tmp_path):
    zoo = importlib.import_module("export_zoo")
    model, x = zoo.ZOO[name].build().eval(), torch.randn(shape, requires_grad=True)
    zoo.initialize(model, {"input": x})
    move_off_the_kinks(model, x)
    # Without folding, the file's weights are the module's parameters.
    path, names = tmp_path / "model.onnx", {"input_names": ["x"], "output_names": ["y"]}
    torch.onnx.export(model, (x,), path, do_constant_folding=False, dynamo=False, **names)
    feed = {w.name: onnx.numpy_helper.to_array(w) for w in onnx.load(path).graph.initializer}

    session = fusec.InferenceSession(tools.compile(path, "--grad"), threads=1)
    y = model(x)
    dy, inputs = torch.randn_like(y), {"x": x, **dict(model.named_parameters())}
    feed |= {"x": x.detach().numpy(), "grad_y": dy.numpy()}
    actual = session.run(["y", *(f"grad_{name}" for name in inputs)], feed)
    assert_close(actual, arrays([y, *torch.autograd.grad(y, list(inputs.values()), dy)]))


def test_the_upscaler_trains_along_pytorchs_loss_curve(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/upscale")
    example = importlib.import_module("train")
    plain = example.Upscaler()
    ours = example.fuse(copy.deepcopy(plain))
    expected, actual = (list(example.train(model, 30)) for model in (plain, ours))
    assert np.mean(expected[-10:]) < 0.9 * np.mean(expected[:10])
    np.testing.assert_allclose(actual, expected, rtol=1e-3)


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="Linux has no huge pages"
)
def test_large_results_ask_for_huge_pages():
    y = fusec.ops.prelu(torch.ones(1 << 21), torch.ones(1))
    middle = y.data_ptr() + y.nbytes // 2
    mappings = re.findall(
        r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$", Path("/proc/self/smaps").read_text(), re.M | re.S
    )
    (flags,) = (flags for low, high, flags in mappings if int(low, 16) <= middle < int(high, 16))
    assert "hg" in flags.split()
