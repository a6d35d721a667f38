"""Times fusec beside ONNX Runtime, OpenVINO and ncnn, checks every output, and prints tables."""

import argparse
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from bench.chart import chart
from bench.compiler import Compiler
from bench.lineup import Engine, lineup, wasm_lineup
from bench.machine import FmaPeak, describe_processor
from bench.models import QUANTIZED_SUITE, ROOT, ZOO, Model, load_suite
from bench.report import report
from bench.results import FUSEC, ONNX_RUNTIME, OPENVINO, PEERS, Results, describe_threads
from bench.speed import measure_speed
from bench.startup import measure_start_up

OPTIONAL = ["openvino", "ncnn", "no-fuse", "shape", "start-up"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("-k", default="", metavar="REGEX", help="only the models that match")
    parser.add_argument("--suite", default="prelu", help="of models.toml (default: prelu)")
    parser.add_argument(
        "--threads", type=int, nargs="+", default=[1, 2], metavar="N", help="default: 1 2"
    )
    parser.add_argument(
        "--seconds", type=float, default=6, help="per model and thread count (default: 6)"
    )
    parser.add_argument(
        "--skip",
        nargs="+",
        default=[],
        choices=OPTIONAL,
        metavar="PART",
        help=f"leave out any of: {', '.join(OPTIONAL)}",
    )
    parser.add_argument(
        "--quick", action="store_const", dest="skip", const=OPTIONAL, help="leave out all of those"
    )
    parser.add_argument(
        "--wasm", action="store_true", help="on one thread, also time WebAssembly in Node"
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("build/bench"),
        metavar="FOLDER",
        help="for results.json and chart.svg, from the repository's root (default: build/bench)",
    )
    return parser.parse_args()


def available(models: Sequence[Model]) -> Iterator[Model]:
    """Exports the zoo models that are missing, and reports the models that cannot be had."""
    if missing := [m.source.name for m in models if m.source.zoo and m.why_unavailable()]:
        exporter = ROOT / "test/generators/export_zoo.py"
        command = [ROOT / "scripts/with-torch", exporter, ZOO]
        subprocess.run([*map(str, command), *missing], check=True, stdout=sys.stderr)
    for model in models:
        if reason := model.why_unavailable():
            print(f"Skipped {model.name}: {reason}.")
        else:
            yield model


def peer_versions(engines: Sequence[Engine]) -> dict[str, str]:
    try:
        return {engine.name: version(engine.package) for engine in engines if engine.name in PEERS}
    except PackageNotFoundError as error:
        sys.exit(f"error: {error.name} is missing; use scripts/bench, or --skip {error.name}")


def main() -> None:
    args = parse_arguments()
    models = list(available([m for m in load_suite(args.suite) if re.search(args.k, m.name)]))
    if not models:
        sys.exit("error: no model to time")
    args.output.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as folder:
        compiler = Compiler(Path(folder, "fused"))
        # ncnn has a quantizer of its own, and no use for ONNX's quantized operators.
        skip = [*args.skip, "ncnn"] if args.suite == QUANTIZED_SUITE else args.skip
        engines = lineup(compiler, skip)
        wasm = wasm_lineup(Path(folder, "wasm")) if args.wasm else []
        results = Results(describe_processor(), peer_versions(engines), compiling=compiler.costs)
        peak = FmaPeak(Path(folder))
        for model in models:
            for threads in args.threads:
                print(f"timing {model.name}, {describe_threads(threads)}", file=sys.stderr)
                timed = engines + wasm if threads == 1 else engines
                speed = measure_speed(model, timed, peak, threads, args.seconds)
                results.speeds.append(speed)
                if not (model.zoo or model.quantize) and "start-up" not in args.skip:
                    names = {FUSEC, ONNX_RUNTIME, OPENVINO} & speed.seconds.keys()
                    starters = [engine for engine in engines if engine.name in names]
                    results.start_ups.extend(measure_start_up(model, starters, threads))
                results.save(args.output / "results.json")  # An interrupted run keeps its figures.

    (args.output / "chart.svg").write_text(chart(results))
    print(report(results))
    print(f"wrote results.json and chart.svg in {args.output}", file=sys.stderr)


if __name__ == "__main__":
    main()
