"""What a session carries from one run to the next."""

import threading
from contextlib import AbstractContextManager

from . import _runtime
from ._errors import Error


class State:
    """It is in one context at a time, and follows the runs to code compiled for other shapes."""

    def __init__(self, home: _runtime.Context) -> None:
        self._home = self._holder = home  # The first takes all the shapes that the others do.
        self._lock = threading.Lock()

    def claim(self) -> AbstractContextManager[object]:
        """For `with`. A second user is refused, since the order of the two would be chance."""
        if self._lock.locked():
            raise Error(
                "the session's state is in use: a session with state is one stream, "
                "so give each thread or stream its own"
            )
        return self._lock  # Ctrl-C can come between `acquire` and `try`, but not within `with`.

    def move_to(self, context: _runtime.Context) -> None:
        """For a run, which has claimed it."""
        if context is not self._holder:
            self._put(self._holder.save_state(), context)

    def reset(self) -> None:
        with self.claim():
            self._holder.reset_state()

    def save(self) -> bytes:
        with self.claim():
            return self._holder.save_state()

    def restore(self, saved: bytes) -> None:
        with self.claim():
            self._put(saved, self._home)

    def _put(self, saved: bytes, context: _runtime.Context) -> None:
        context.restore_state(saved)
        former, self._holder = self._holder, context
        if former is not context:
            former.reset_state()
