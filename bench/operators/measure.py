"""What one case costs ONNX Runtime, and fusec in each form, and whether fusec gets it right."""

import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

import numpy as np

from bench.engines import Arrays, Job, fusec, onnxruntime
from bench.operators.graphs import Array, Builder, Op
from bench.operators.probe import SLOW_SECONDS
from bench.timing import BURST_SECONDS, MIN_ROUNDS, interleave
from fusec._tools import PREFIX

# The package's own, so that PYTHONPATH chooses both the compiler and the runtime.
COMPILER = PREFIX / "bin/fusec"
REFERENCE, FIXED, SYMBOLIC = "onnxruntime", "fixed", "symbolic"
FORMS = FIXED, SYMBOLIC
FLOAT_TOLERANCE = 2e-4
RANDOM_TOLERANCE = 0.05  # In standard deviations. The error of 30,000 samples' mean is 0.006.
TIMEOUT_SECONDS = 60


class StepError(Exception):
    """Its arguments are a word for the table, and the cause."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # How far opening and running the model raise the peak resident size.


@dataclass(frozen=True)
class Result:
    case: str
    costs: dict[str, Cost]  # Of REFERENCE, and of each form that works.
    failures: dict[str, str]  # A word for each other form.


def run(command: list[str | Path], failure: str, message: bytes = b"") -> str:
    try:
        result = subprocess.run(
            command,
            input=message,
            capture_output=True,
            cwd=Path(__file__).parents[2],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # NumPy's workers spin after import.
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise StepError("too slow", str(error)) from None
    if result.returncode:
        raise StepError(failure, f"status {result.returncode}\n{result.stderr.decode().strip()}")
    return result.stdout.decode()


def compile_model(model: Path) -> Path:
    """Ahead of time: a session would hide a refusal of symbolic shapes, by fixing them."""
    artifact = model.with_name("artifact")
    run([COMPILER, model, "-o", artifact, "--quiet"], "refused")
    return artifact


def probe(engine: ModuleType, job: Job) -> Cost:
    message = pickle.dumps((engine.__name__, job))
    figures = run([sys.executable, "-m", "bench.operators.probe"], "fails", message)
    return Cost(*map(float, figures.split()))


def difference(case: Op, got: Array, want: Array) -> str | None:
    """What is wrong with one output, if anything."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{list(got.shape)}, expected {want.dtype}{list(want.shape)}"
    tolerance = case.tolerance or (FLOAT_TOLERANCE if want.dtype.kind == "f" else 0)
    got, want = got.astype(np.float64), want.astype(np.float64)
    allowed = tolerance * np.abs(want).max(initial=0)
    if case.random:
        allowed = RANDOM_TOLERANCE * want.std()
        got, want = (np.array([values.mean(), values.std()]) for values in (got, want))
    error = np.abs(got - want).max(initial=0)
    return None if error <= allowed else f"is off by {error:.3g}, where {allowed:.3g} is allowed"


def check(case: Op, actual: Arrays, expected: Arrays) -> None:
    for number, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if problem := difference(case, got, want):
            raise StepError("wrong", f"output {number} {problem}")


def measure(name: str, case: Op, threads: int, seconds: float) -> Result:
    """Raises StepError if ONNX Runtime can't run the case."""
    with tempfile.TemporaryDirectory() as folder:
        builders = {form: Builder(case, symbolic=form == SYMBOLIC) for form in FORMS}
        models = {form: builder.save(Path(folder, form)) for form, builder in builders.items()}
        job = Job(models[FIXED], builders[FIXED].inputs, {}, threads)
        # Each probe comes first, so that a crash or an endless run ends only that process.
        costs, failures = {REFERENCE: probe(onnxruntime, job)}, {}
        runs = {REFERENCE: onnxruntime.load(job)[0].run}
        expected = runs[REFERENCE]()
        for form in FORMS:
            try:
                compiled = replace(job, path=compile_model(models[form]))
                cost = probe(fusec, compiled)
                (setup,) = fusec.load(compiled)
                check(case, setup.run(), expected)
            except StepError as error:
                failures[form], cause = error.args
                print(f"{name}, {form}: {failures[form]}: {cause}", file=sys.stderr)
                continue
            costs[form] = cost
            if cost.seconds < SLOW_SECONDS:
                runs[form] = setup.run
        burst_seconds = min(BURST_SECONDS, seconds / (MIN_ROUNDS * len(runs)))
        for key, time in interleave(runs, seconds, burst_seconds).items():
            costs[key] = replace(costs[key], seconds=time)
    return Result(name, costs, failures)
