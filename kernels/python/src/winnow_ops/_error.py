class Error(ValueError, RuntimeError):
    """A failure, whose message names the cause. Handlers written for NumPy or for torchvision both catch it."""

    def __init__(self, message: str, code: str = "INVALID_ARGUMENT") -> None:
        super().__init__(message)
        #: The name of the gRPC status that the server would give.
        self.code = code
        #: The frame or image at fault, and its row or anchor, where there is one.
        self.frame: int | None = None
        self.row: int | None = None
        #: The option that is wrong or that would mend the fault, or "".
        self.option = ""
        #: All of the message that follows the frame and the row.
        self.cause = message
