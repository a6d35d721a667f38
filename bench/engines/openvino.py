"""OpenVINO: floats in f32, static shapes, the latency hint, and no copies of inputs or outputs."""

import openvino  # type: ignore[import-not-found]

from bench.engines import Job, Setup, UnsupportedError

CORE = openvino.Core()
CORE.get_versions("CPU")  # Loads the plugin, which is no part of loading a model.

SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
    "NUM_STREAMS": "1",
    "INFERENCE_PRECISION_HINT": "f32",  # The default is bf16 or f16 where the processor has it.
    "CPU_DENORMALS_OPTIMIZATION": "YES",
    "ENABLE_HYPER_THREADING": "YES",  # Or it may use fewer threads than it is given.
    "ENABLE_CPU_PINNING": "NO",  # timing.py places every engine's threads.
}


def load(job: Job) -> list[Setup]:
    try:
        model = CORE.read_model(job.path)
        if model.is_dynamic():
            model.reshape({name: list(array.shape) for name, array in job.inputs.items()})
        settings = SETTINGS | {"INFERENCE_NUM_THREADS": str(job.threads)}
        request = CORE.compile_model(model, "CPU", settings).create_infer_request()
    except RuntimeError as error:
        raise UnsupportedError(str(error).strip().splitlines()[-1].strip("-. ")) from error
    for name, array in job.inputs.items():
        request.get_tensor(name).data[...] = array
    return [Setup(lambda: request.infer(share_outputs=True), lambda result: result.to_tuple())]
