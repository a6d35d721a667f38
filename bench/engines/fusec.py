"""fusec, given a compiled artifact."""

import fusec
from bench.engines import Job, Setup


def load(job: Job) -> list[Setup]:
    session = fusec.InferenceSession(job.path, threads=job.threads)
    return [Setup(lambda: session.run(None, job.inputs), label=session.placement.processor)]
