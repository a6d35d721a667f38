"""Enlarges a folder of pictures 3x, in grey, on every CPU of a Ray cluster.

The model is compiled once, here. The workers get the session as a pickle, which holds its code.
"""

import argparse
import io
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import ray
from PIL import Image
from ray.util import ActorPool

import fusec

GREY = fusec.ImageFormat("gray", mean=127.5, std=127.5)  # The network's range is -1 to 1.


class Upscaler:
    """One worker. Pictures travel as bytes, so that it needs no shared disk."""

    def __init__(self, session: fusec.InferenceSession) -> None:
        self.session = session

    def enlarge(self, picture: bytes) -> tuple[bytes, str]:
        """The result as a PNG, and the node that made it."""
        luma = np.asarray(Image.open(io.BytesIO(picture)).convert("L"))
        (large,) = self.session.run(None, {"luma": luma[None, :, :, None]})
        file = io.BytesIO()
        Image.fromarray(large[0, :, :, 0]).save(file, "PNG")
        return file.getvalue(), ray.get_runtime_context().get_node_id()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="upscaler.onnx, or the folder it was compiled to")
    parser.add_argument("pictures", type=Path, help="a folder of PNG files")
    parser.add_argument("results", type=Path, help="the folder to write")
    args = parser.parse_args()

    ray.init()  # Joins the cluster at RAY_ADDRESS, or else starts one on this machine.
    images = None if args.model.is_dir() else {"luma": GREY, "enlarged": GREY}
    session = ray.put(fusec.InferenceSession(args.model, threads=1, images=images))
    worker: Any = ray.remote(num_cpus=1)(Upscaler)
    cpus = int(ray.cluster_resources()["CPU"])
    pool = ActorPool([worker.remote(session) for _ in range(cpus)])

    paths = sorted(args.pictures.glob("*.png"))
    results = pool.map(lambda actor, path: actor.enlarge.remote(path.read_bytes()), paths)
    args.results.mkdir(parents=True, exist_ok=True)
    nodes: Counter[str] = Counter()
    for path, (png, node) in zip(paths, results, strict=True):
        (args.results / path.name).write_bytes(png)
        nodes[node] += 1
    print(f"Enlarged {nodes.total()} pictures on {len(nodes)} nodes")


if __name__ == "__main__":
    main()
