"""fusec, given a compiled artifact."""

from bench.engines import Job, Setup
from fusec import InferenceSession  # Here, since its first use imports most of the package.


def load(job: Job) -> list[Setup]:
    session = InferenceSession(job.path, threads=job.threads)
    return [Setup(lambda: session.run(None, job.inputs), label=session.placement.processor)]
