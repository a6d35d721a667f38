"""Times each family of operators beside ONNX Runtime, with fixed shapes and with symbolic ones.

The table gives fusec's time over ONNX Runtime's, and how far each raises a new process's peak
memory. The exit status is 1 if fusec refuses a case, fails to run it or gets it wrong.
"""

import argparse
import json
import re
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np

from bench.machine import describe_processor
from bench.operators import report
from bench.operators.cases import CASES
from bench.operators.graphs import Builder, Op
from bench.operators.measure import Result, StepError, measure
from bench.results import describe_threads


def save(cases: Mapping[str, Op], folder: Path) -> None:
    for name, case in cases.items():
        for symbolic, suffix in (False, ""), (True, "_symbolic"):
            builder = Builder(case, symbolic)
            model = builder.save(folder / f"{name}{suffix}")
            for input_name, values in builder.inputs.items():
                np.save(model.with_name(f"{input_name}.npy"), values)


def survey(cases: Mapping[str, Op], threads: int, seconds: float) -> list[Result]:
    width, results = max(map(len, ["Case", *cases])), []
    print(f"{describe_processor()}; {describe_threads(threads)}\n")
    print(report.header(width), flush=True)
    for name, case in cases.items():
        try:
            results.append(measure(name, case, threads, seconds))
        except StepError as error:
            print(
                f"{name}: dropped, as ONNX Runtime can't run it: {error.args[1]}", file=sys.stderr
            )
            continue
        print(report.row(results[-1], width), flush=True)
    print(f"\n{report.summary(results)}")
    return results


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.operators", description=__doc__)
    parser.add_argument("-k", metavar="REGEX", default="", help="only cases whose names match")
    parser.add_argument("--threads", type=int, default=1, help="(1)")
    parser.add_argument("--seconds", type=float, default=1, help="of timing for each case (1)")
    parser.add_argument("--output", type=Path, metavar="FILE.json", help="also write the results")
    parser.add_argument(
        "--save",
        type=Path,
        metavar="FOLDER",
        help="only write each case's models and inputs, to FOLDER/NAME and FOLDER/NAME_symbolic",
    )
    options = parser.parse_args()
    if options.threads < 1 or not options.seconds > 0:
        parser.error("--threads and --seconds must be positive")
    try:
        cases = {name: case for name, case in CASES.items() if re.search(options.k, name)}
    except re.error as error:
        parser.error(f"-k: {error}")
    if not cases:
        parser.error(f"no case matches '{options.k}'; the cases are: {' '.join(CASES)}")
    if options.save:
        save(cases, options.save)
        return
    results = survey(cases, options.threads, options.seconds)
    if options.output:
        options.output.write_text(json.dumps(list(map(asdict, results)), indent=1) + "\n")
    if not results or any(result.failures for result in results):
        sys.exit(1)


if __name__ == "__main__":
    main()
