"""The `prelu-*` cases: PReLU's backward, on tensors too large to pack.

The batch repeats a few random images, so NumPy computes the expected results on the spot.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from .cases import TOLERANCES, Array, Case, MismatchError, draw
from .native import BFLOAT16, Card, Session

PERIOD = 3  # Odd, so that an index that is wrong by a power of two finds another image.
DY_SCALE = 2**-10  # Keeps a sum over 400 million elements within the range of f16.


def encode(values: Array, precision: str) -> Array:
    if precision == "bf16":
        return (values.view(np.uint32) >> 16).astype(np.uint16).view(BFLOAT16)
    return values.astype({"f32": np.float32, "f16": np.float16}[precision])


def decode(values: Array) -> Array:
    if values.dtype == BFLOAT16:
        values = (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float64)


class Backward:
    """One case in one precision."""

    def __init__(self, case: Case, precision: str) -> None:
        self.shape, slopes = (spec["shape"] for spec in case.runs[0]["inputs"])
        images = [PERIOD, *self.shape[1:]]
        self.x = encode(draw(images, -1, 1, 0), precision)
        self.weights = encode(draw(slopes, -0.5, 1.5, 1), precision)
        self.dy = encode(draw(images, -DY_SCALE / 2, DY_SCALE, 2), precision)
        self.precision, self.error = precision, np.inf

    @contextmanager
    def on_card(self, card: Card, session: Session) -> Iterator[Callable[[], None]]:
        """Gives a call that runs it. At the end the results are judged, and `error` is set."""
        whole = np.broadcast_to(self.x[0], self.shape)  # It takes no memory.
        inputs, outputs = [whole, self.weights, whole], [whole, self.weights]
        with card.mirror([*inputs, *outputs]) as addresses:
            x, weights, dy, dx, dweights = addresses
            card.copy("HtoD", [self.weights], [weights])
            for count, offset in self._periods():
                card.copy("HtoD", [self.x[:count], self.dy[:count]], [x + offset, dy + offset])
            arguments = session.bind(inputs, outputs, addresses)

            def run() -> None:
                session.start(arguments, card.stream)
                session.wait()

            yield run
            first, later, sums = (np.empty_like(each) for each in (self.x, self.x, self.weights))
            card.copy("DtoH", [first, sums], [dx, dweights])
            for count, offset in self._periods():
                card.copy("DtoH", [later[:count]], [dx + offset])
                if later[:count].tobytes() != first[:count].tobytes():
                    raise MismatchError("dx differs between equal images")
        self._judge(decode(first), decode(sums))

    def _periods(self) -> Iterator[tuple[int, int]]:
        """The images of each, and its offset in bytes."""
        for start in range(0, self.shape[0], PERIOD):
            yield min(PERIOD, self.shape[0] - start), start * self.x[0].nbytes

    def _judge(self, dx: Array, dweights: Array) -> None:
        x, weights, dy = map(decode, (self.x, self.weights, self.dy))
        repeats = np.bincount(np.arange(self.shape[0]) % PERIOD)
        sums = repeats @ (np.minimum(x, 0) * dy).sum((2, 3))
        errors = [
            np.abs(got - want).max() / np.abs(want).max()
            for got, want in (
                (dx, np.where(x > 0, dy, weights * dy)),
                (dweights.ravel(), sums if weights.size > 1 else sums.sum()),
            )
        ]
        self.error = float(np.max(errors))
        if not self.error <= TOLERANCES[self.precision]:
            raise MismatchError(f"error {self.error:.1e}, over {TOLERANCES[self.precision]:.0e}")
