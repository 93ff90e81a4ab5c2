"""The package's exceptions. The native module raises them by name."""


class Error(ValueError):
    """An event, a stream or a response was refused."""

    def __init__(self, message: str, path: str = "") -> None:
        super().__init__(message)
        self.path = path
        """Where in the event the fault is, as a JSON Pointer. Empty for the event as a whole."""


class UnrepresentableError(Error):
    """Standard protobuf cannot carry a part of the event, such as most 64-bit integers."""


class UnknownEventError(Error):
    """The event is sound, but of a type that this version does not know."""


class TruncatedError(Error):
    """The input ended inside an event or a run. What came before was sound."""


class RunFailedError(Error):
    """The last run ended with `RUN_ERROR`, whose `message` and `code` these are."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class ResponseError(Error):
    """The server answered with an error status, or with something other than events."""

    def __init__(self, message: str, status: int = 0, body: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.body = body
        """The start of the response's body."""
