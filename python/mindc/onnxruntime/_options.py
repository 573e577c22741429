"""ONNX Runtime's options. Those that change neither a result nor a file are accepted and unused."""

import enum
import operator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from mindc.onnxruntime.capi import onnxruntime_pybind11_state as errors


class GraphOptimizationLevel(enum.IntEnum):
    """No level changes mindc's results, so it always optimises."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """mindc runs one kernel at a time in either mode."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """mindc chooses its own order."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def refuse(what: str) -> NoReturn:
    raise errors.NotImplemented(f"mindc.onnxruntime does not support {what}")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"the options have no entry {key!r}")
    return entries[key]


@dataclass(slots=True)
class SessionOptions:
    """`intra_op_num_threads` is the most threads that a call uses, or 0 for all."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _extents: dict[str, int] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Keeps an entry. One that asks for a file to be written or found is refused on opening."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        """An entry that was added."""
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, extent: int) -> None:
        """Fixes the open axis of this name."""
        self._extents[name] = operator.index(extent)

    def add_free_dimension_override_by_denotation(self, denotation: str, extent: int) -> None:
        """Not supported."""
        refuse("fixing an axis by its denotation; fix it by its name")

    def add_initializer(self, *args: Any) -> None:
        """Not supported."""
        refuse("initializers from outside the model")

    add_external_initializers = add_external_initializers_from_files_in_memory = add_initializer

    def register_custom_ops_library(self, path: str) -> None:
        """Not supported."""
        refuse("libraries of custom operators")

    def _check(self) -> None:
        if self.enable_profiling:
            refuse("enable_profiling; use mindc.Profiler")
        if self.optimized_model_filepath:
            refuse("optimized_model_filepath, since mindc compiles on the spot")
        if self._entries.get("session.load_model_format") == "ORT":
            refuse("the ORT format; give the ONNX file that it was made from")
        if self._entries.get("ep.context_enable") == "1":
            refuse("ep.context_enable")


@dataclass(slots=True)
class RunOptions:
    """`terminate` is read before a run starts."""

    terminate: bool = False
    only_execute_path_to_fetches: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Keeps an entry, which has no effect."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        """An entry that was added."""
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: Any) -> None:
        """Not supported."""
        refuse("LoRA adapters")
