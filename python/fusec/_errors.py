"""The package's exceptions."""


class Error(RuntimeError):
    """fusec could not compile, load or run a model."""


class CompileError(Error):
    """The compiler refused the model. The message is its diagnostic."""

    needs_constant: str | None = None
    """The input that `constants` must bind, if that is the cause."""


class NoDeviceError(Error):
    """There is no such GPU, or no driver that is new enough."""


class InputError(Error, ValueError):
    """The model does not accept a run's names, types or shapes."""


class CancelledError(Error):
    """`RunOptions.terminate` stopped the run, or kept it from starting."""
