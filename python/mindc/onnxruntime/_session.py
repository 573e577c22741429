"""`InferenceSession`, over a `mindc.Model`."""

import contextlib
import operator
import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import mindc
from mindc import _core
from mindc._errors import InputError, MissingFileError
from mindc._model import ONNX_FIRST_BYTE
from mindc._ports import Declared
from mindc.onnxruntime._binding import IOBinding, OrtValue
from mindc.onnxruntime._options import RunOptions, SessionOptions
from mindc.onnxruntime.capi import onnxruntime_pybind11_state as errors

_CPU = "CPUExecutionProvider"
_NO_VERSION = 2**63 - 1
_BY_CODE: dict[int, type[Exception]] = {
    1102: errors.NotImplemented,
    6001: errors.InvalidArgument,
    6004: errors.RuntimeException,
    6101: errors.RuntimeException,
    6102: errors.InvalidArgument,
    6104: errors.InvalidProtobuf,
}

Providers = Sequence[str | tuple[str, Mapping[str, Any]]] | None

_seed = 0


def set_seed(seed: int) -> None:
    """Seeds the random operators of the sessions that are made afterwards."""
    global _seed
    _seed = seed


def get_available_providers() -> list[str]:
    """The CPU's alone."""
    return [_CPU]


def _translated(error: mindc.Error) -> Exception:
    kinds = {MissingFileError: errors.NoSuchFile, InputError: errors.InvalidArgument}
    return (kinds.get(type(error)) or _BY_CODE.get(error.code, errors.Fail))(str(error))


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. An extent is a number, a name or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What the file says of itself."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _as_numpy(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_numpy(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.astype(object)
    return np.asarray(value) if isinstance(value, mindc.flow.Bunch) else value


def _converter(output: Declared) -> Callable[[Any], Any]:
    keys = output.keys
    if keys:
        return lambda x: [
            dict(zip(keys, row, strict=True))
            for row in np.asarray(x).reshape(-1, len(keys)).tolist()
        ]
    return (
        np.asarray
        if output.type.startswith("tensor") and "string" not in output.type
        else _as_numpy
    )


def _opened(source: Any, options: SessionOptions) -> mindc.Model:
    if not isinstance(source, str | bytes | bytearray | os.PathLike):
        raise TypeError(f"a model is a path or bytes, not a {type(source).__name__}")
    wanted = options.intra_op_num_threads
    threads = min(wanted, len(os.sched_getaffinity(0)), _core.max_threads) if wanted > 0 else None
    if isinstance(source, bytes | bytearray):
        source = memoryview(source)  # Plain bytes could be taken for a path.
    elif (path := Path(source)).suffix != ".onnx" and path.is_file():
        with path.open("rb") as file:  # mindc would read any other file as a program.
            if file.read(1) != ONNX_FIRST_BYTE:
                raise errors.InvalidProtobuf(f"{path} is not an ONNX model")
    try:
        model = mindc.load(source, num_threads=threads)
        axes = {extent for spec in model.inputs for extent in spec.shape}
        if fixed := {name: n for name, n in options._extents.items() if name in axes}:
            model = mindc.load(source, num_threads=threads, shapes=fixed)
    except mindc.Error as error:
        raise _translated(error) from error
    model.seed(_seed)
    return model


class InferenceSession:
    """An ONNX model from a path or from bytes. Several threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: Any = None,
        **kwargs: Any,
    ) -> None:
        self._options = sess_options or SessionOptions()
        self._options._check()
        self.set_providers(providers)
        self._model = _opened(path_or_bytes, self._options)
        declarations = self._model._declarations
        if declarations is None:
            raise errors.InvalidProtobuf("the file is not an ONNX model")
        self._declarations = declarations
        self._model_path = (
            None if isinstance(path_or_bytes, bytes | bytearray) else os.fspath(path_or_bytes)
        )
        self._required = list(self._model._whole_inputs)
        self._positions = {output.name: i for i, output in enumerate(declarations.outputs)}
        self._converters = [_converter(output) for output in declarations.outputs]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The outputs that are named, or else all of them."""
        if run_options is not None and run_options.terminate:
            raise errors.Fail("the run's terminate flag is set")
        try:
            results = self._call(input_feed)
        except mindc.Error as error:
            results = self._call_with_unnamed_axes(input_feed, error)
        converters = self._converters
        if len(converters) == 1:
            results = (results,)
        if not output_names:
            return list(map(operator.call, converters, results))
        if unknown := [name for name in output_names if name not in self._positions]:
            raise errors.InvalidArgument(
                f"the model has no output {unknown[0]!r}; it has {list(self._positions)}"
            )
        return [converters[i](results[i]) for i in map(self._positions.__getitem__, output_names)]

    def _call(self, feed: Mapping[str, Any]) -> Any:
        arguments = [*map(feed.get, self._required)]
        if len(feed) == len(arguments):
            for argument in arguments:
                if type(argument) is not np.ndarray:
                    break
            else:
                return self._model(*arguments)
        given = {
            name: x.numpy() if isinstance(x, OrtValue) else x
            for name, x in feed.items()
            if x is not None
        }
        if missing := [name for name in self._required if name not in given]:
            raise ValueError(
                f"Required inputs ({missing}) are missing from the input feed ({list(feed)})"
            )
        return self._model(**given)

    def _call_with_unnamed_axes(self, feed: Mapping[str, Any], error: mindc.Error) -> Any:
        """Exporters give one name to axes that differ, and ONNX Runtime lets that pass."""
        named = self._model
        if isinstance(error, InputError) and " in input " in str(error):
            self._model = mindc.Model(named._model.with_unnamed_axes(), named.options)
            self._model._whole_inputs = named._whole_inputs
            with contextlib.suppress(mindc.Error):
                return self._call(feed)
            self._model = named
            raise errors.Fail(str(error)) from error
        raise _translated(error) from error

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which then calls `callback(results, user_data, error_text)`."""

        def work() -> None:
            try:
                results, failure = self.run(output_names, input_feed, run_options), ""
            except Exception as error:
                results, failure = [], str(error)
            callback(results, user_data, failure)

        threading.Thread(target=work).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """Like `run`, with an `OrtValue` for each array."""
        return [OrtValue(x) for x in self.run(output_names, input_dict_ort_values, run_options)]

    def io_binding(self) -> IOBinding:
        """An empty binding."""
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Runs on the bound inputs, and writes the bound outputs."""
        if not iobinding._targets:
            raise errors.InvalidArgument("no output is bound")
        iobinding._deliver(self.run(list(iobinding._targets), iobinding._inputs, run_options))

    def _described(self, ports: Sequence[Declared]) -> list[NodeArg]:
        fixed: dict[Any, int] = self._options._extents
        return [
            NodeArg(port.name, port.type, [fixed.get(n, n) for n in port.shape or ()])
            for port in ports
        ]

    def _has_default(self, port: Declared) -> bool:
        return port.name not in self._required and not port.type.startswith("optional")

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no initializer."""
        return self._described([x for x in self._declarations.inputs if not self._has_default(x)])

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have one."""
        return self._described([x for x in self._declarations.inputs if self._has_default(x)])

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, as the file declares them."""
        return self._described(self._declarations.outputs)

    def get_modelmeta(self) -> ModelMetadata:
        """The file's names, descriptions and custom metadata."""
        remarks = dict(self._declarations.remarks)
        version = int(remarks.pop("version") or _NO_VERSION)
        return ModelMetadata(
            version=version, custom_metadata_map=dict(self._declarations.properties), **remarks
        )

    def get_session_options(self) -> SessionOptions:
        """The options that it was made with."""
        return self._options

    def get_providers(self) -> list[str]:
        """The CPU's alone."""
        return [_CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """The CPU's provider has none."""
        return {_CPU: {}}

    def set_providers(self, providers: Providers = None, provider_options: Any = None) -> None:
        """Warns of any provider but the CPU's, as a build of ONNX Runtime for the CPU does."""
        for provider in providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name != _CPU:
                warnings.warn(
                    f"the provider {name!r} is not available, so {_CPU} runs the model",
                    stacklevel=3,
                )

    def disable_fallback(self) -> None:
        """Has no effect, since there is one provider."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """No file's name, since profiling is never on."""
        return ""
