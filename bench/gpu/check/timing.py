"""Times one run of fusec beside PyTorch."""

import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from .cases import Case, Json, MismatchError
from .native import Card, Session
from .prelu import PERIOD, Backward, decode
from .torch_model import HALF_TYPES, TorchModel, capture

ROUNDS = 5
BURST_SECONDS = 0.01
LAYOUTS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}

Call = Callable[[], object]


def interleave(calls: Mapping[str, Call], rounds: int) -> dict[str, float]:
    """Each call's median seconds, over alternating bursts."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            call()  # The others have evicted its data.
            stamps = [time.perf_counter()]
            while stamps[-1] - stamps[0] < BURST_SECONDS:
                call()
                stamps.append(time.perf_counter())
                samples[name].append(stamps[-1] - stamps[-2])
    return {name: statistics.median(times) for name, times in samples.items()}


def and_wait(launch: Call, model: object) -> Call:
    wait = torch.cuda.current_stream().synchronize
    return lambda: (launch(), wait(), model)  # A graph does not keep its weights alive.


def torch_calls(folder: Path, case: Case, run: int, precision: str, card: Card) -> dict[str, Call]:
    """PyTorch's ways to do the run, each checked, and each waiting for its result."""
    assert case.graph
    arrays = case.arrays(folder)
    values = {name: arrays[key] for name, key in case.graph["weights"].items()}
    values.update(zip(case.graph["inputs"], case.inputs(folder, run), strict=True))
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    if not card.simulated:
        torch.cuda.set_device(card.index)

    def check(outputs: list[Any]) -> None:
        try:
            case.judge(folder, run, precision, [x.float().cpu().numpy() for x in outputs])
        except MismatchError as mismatch:
            raise MismatchError(f"PyTorch's {mismatch}") from None

    calls = {}
    for name, layout in LAYOUTS.items():
        device = "cpu" if card.simulated else "cuda"
        model = TorchModel(case.graph, values, device, precision, layout)
        check(model())
        if not card.simulated:
            graph, outputs = capture(model)
            graph.replay()
            check(outputs)
            calls[f"eager {name}"] = and_wait(model, model)
            calls[f"graph {name}"] = and_wait(graph.replay, model)
    return calls


def time_run(
    folder: Path, case: Case, run: int, precision: str, card: Card, session: Session
) -> Json:
    """Seconds for "fusec", "eager" and "graph"; none of them on the simulator."""
    inputs = case.inputs(folder, run)
    outputs = case.blank_outputs(folder, run)
    with card.mirror([*inputs, *outputs]) as addresses, torch.no_grad():
        card.copy("HtoD", inputs, addresses[: len(inputs)])
        arguments = session.bind(inputs, outputs, addresses)

        def fusec() -> None:
            session.start(arguments, card.stream)
            session.wait()

        calls = {"fusec": fusec, **torch_calls(folder, case, run, precision, card)}
        times = interleave(calls, 1 if card.simulated else ROUNDS)
        card.copy("DtoH", outputs, addresses[len(inputs) :])
    case.judge(folder, run, precision, outputs)
    if card.simulated:
        return {}
    best = {way: min(times[f"{way} {name}"] for name in LAYOUTS) for way in ("eager", "graph")}
    return {"fusec": times["fusec"], **best, "torch": torch.__version__}


def time_prelu(backward: Backward, card: Card, session: Session) -> Json:
    """As time_run. PyTorch does what autograd does for nn.PReLU.

    "copy" is the time in which a plain copy on the card would move as many bytes.
    """
    device = "cpu" if card.simulated else f"cuda:{card.index}"
    dtype = HALF_TYPES.get(backward.precision, torch.float32)
    x, weights, dy = (
        torch.from_numpy(decode(each)).to(device, dtype)
        for each in (backward.x, backward.weights, backward.dy)
    )
    images = torch.arange(backward.shape[0], device=device) % PERIOD
    x, dy = x[images], dy[images]

    def pytorch() -> list[Any]:
        dx, terms = torch.ops.aten._prelu_kernel_backward(dy, x, weights)
        return [dx, terms.sum_to_size(weights.shape)]

    pytorch()
    calls = {}
    if not card.simulated:
        torch.cuda.set_device(card.index)
        graph, outputs = capture(pytorch)
        calls = {"eager": and_wait(pytorch, None), "graph": and_wait(graph.replay, outputs)}
        target = torch.empty_like(x)
        calls["copy"] = and_wait(lambda: target.copy_(x), None)
        torch.cuda.empty_cache()  # fusec's tensors come from the driver.
    with backward.on_card(card, session) as run:
        times = interleave({"fusec": run, **calls}, 1 if card.simulated else ROUNDS)
    if card.simulated:
        return {}
    return times | {"copy": times["copy"] * 3 / 2, "torch": torch.__version__}
