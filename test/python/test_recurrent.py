"""RNN, GRU and LSTM against ONNX Runtime."""

import numpy as np
import pytest

from flow_cases import check, normal, refusal
from helpers import assert_close, run_onnxruntime
from onnx_cases import ENGINES, In, node, runner, weights

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FEATURES = 3


def states_of(op_type):
    return 2 if op_type == "LSTM" else 1


def layer(op_type, x, hidden, *, bare=False, lengths=False, peepholes=False, **attributes):
    """Its inputs are X and, unless it is `bare`, any lengths and the initial states."""
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    width = GATES[op_type] * hidden
    inputs = [x, weights(directions, width, FEATURES), weights(directions, width, hidden) / 2]
    if not bare:
        shape = ("N", directions) if attributes.get("layout") else (directions, "N")
        inputs += [weights(directions, 2 * width), In("N", dtype=np.int32) if lengths else None]
        inputs += [In(*shape, hidden)] * states_of(op_type)
    if peepholes:
        inputs.append(weights(directions, 3 * hidden))
    outputs = 1 + states_of(op_type)
    return node(op_type, *inputs, outputs=outputs, hidden_size=hidden, **attributes)


BOTH = {"direction": "bidirectional"}
LAYERS = {
    "rnn": ("RNN", 5, {}),
    "rnn_lengths": ("RNN", 4, {**BOTH, "lengths": True, "activations": ["Relu", "Softsign"]}),
    "gru": ("GRU", 19, {"direction": "reverse", "clip": 0.7}),
    "gru_reset_after": ("GRU", 4, {**BOTH, "linear_before_reset": 1, "lengths": True}),
    "lstm": ("LSTM", 16, BOTH),
    "lstm_peepholes": ("LSTM", 3, {**BOTH, "peepholes": True, "lengths": True, "clip": 0.4}),
    "lstm_coupled": (
        "LSTM",
        6,
        {
            "input_forget": 1,
            "activations": ["HardSigmoid", "Elu", "ScaledTanh"],
            "activation_alpha": [0.3, 0.5, 1.5],
            "activation_beta": [0.4, 0.8],
        },
    ),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", LAYERS)
def test_layer(tools, engine, name):
    op_type, hidden, options = LAYERS[name]
    directions = 2 if options.get("direction") == "bidirectional" else 1

    def inputs(steps, lengths):
        batch = len(lengths)
        given = [np.int32(lengths)] if options.get("lengths") else []
        states = [normal(directions, batch, hidden) / k for k in (1, 2)]
        return [normal(steps, batch, FEATURES), *given, *states[: states_of(op_type)]]

    model = layer(op_type, In("T", "N", FEATURES), hidden, **options)
    check(tools, engine, model, inputs(5, [5, 2, 0, 4]), inputs(1, [1]), inputs(2, [2] * 7))


@pytest.mark.parametrize("activation", ["Softplus", "LeakyRelu", "ThresholdedRelu", "Affine"])
def test_activation(tools, activation):
    options = {"activation_alpha": [0.3], "activation_beta": [0.2], "activations": [activation]}
    model = layer("RNN", In(4, 2, FEATURES), 3, bare=True, **options)
    check(tools, "interpreted", model, [normal(4, 2, FEATURES)])


@pytest.mark.parametrize("op_type", GATES)
def test_batch_first(tools, op_type):
    """ONNX Runtime has only the other layout."""
    inputs = [normal(4, 3, FEATURES), *[normal(2, 3, 5)] * states_of(op_type)]
    y, *states = run_onnxruntime(layer(op_type, In("T", "N", FEATURES), 5, **BOTH), inputs)
    model = layer(op_type, In("N", "T", FEATURES), 5, layout=1, **BOTH)
    assert_close(
        tools.interpret(model, [value.swapaxes(0, 1) for value in inputs]),
        [y.transpose(2, 0, 1, 3), *[state.swapaxes(0, 1) for state in states]],
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_no_steps_leave_the_state(tools, engine):
    run = runner(tools, engine, layer("GRU", In("T", "N", FEATURES), 4))
    state = normal(1, 2, 4)
    assert_close(run([normal(0, 2, FEATURES), state]), [normal(0, 1, 2, 4), state])


@pytest.mark.parametrize(
    ("op_type", "options", "kernels"),
    [("RNN", {}, 1), ("GRU", {"linear_before_reset": 1}, 2), ("LSTM", {}, 2)],
)
def test_a_step_is_a_product_and_at_most_one_map(tools, op_type, options, kernels):
    model = tools.save(layer(op_type, In("T", "N", FEATURES), 16, **options))
    _, body = tools.call("fusec", model, "--emit=fused").stdout.split("func.func private")
    assert body.count("fc.fused") == kernels
    assert body.count("fc.contract") == body.count("fc.unpack") == 1


def test_one_step_needs_no_loop(tools):
    model = layer("LSTM", In(1, 2, FEATURES), 4, bare=True)
    assert "fc.loop" not in tools.call("fusec", tools.save(model), "--emit=graph").stdout
    check(tools, "compiled", model, [normal(1, 2, FEATURES)])


@pytest.mark.parametrize("engine", ENGINES)
def test_symbols_that_meet_fixed_extents(tools, engine):
    fixed = [weights(1, 6, FEATURES), weights(1, 12), None, weights(1, 4, 2)]
    model = node("GRU", In(3, "N", "F"), fixed[0], In(1, "G", "H"), *fixed[1:], hidden_size=2)
    check(tools, engine, model, [normal(3, 4, FEATURES), normal(1, 6, 2)])


def test_refusals(tools):
    x = In(2, 1, FEATURES)
    unknown = layer("RNN", x, 2, bare=True, activations=["Gelu"])
    assert "the activation 'Gelu' is not supported" in refusal(tools, unknown)
    narrow = node("GRU", x, weights(1, 4, FEATURES), weights(1, 6, 2), hidden_size=2)
    assert "node 'n' (GRU): input 'W' is [1,4,3], which is not [1,6,3]" in refusal(tools, narrow)
