"""ONNX Runtime's exceptions. Each that mindc raises has mindc's own error as its cause."""


class Fail(Exception):
    """A model cannot be opened or run, for a reason that has no class of its own."""


class InvalidArgument(Exception):
    """An input, an index or a name does not fit the model."""


class InvalidGraph(Exception):
    """A model breaks ONNX's rules."""


class InvalidProtobuf(Exception):
    """A file is damaged, or is not an ONNX model."""


class NoSuchFile(Exception):
    """A file is not there."""


class NotImplemented(Exception):
    """A model or an option asks for what mindc does not have."""


class RuntimeException(Exception):
    """Memory ran out, or a check in the model failed."""


class EPFail(Exception):
    """Never raised, since there is one execution provider."""
