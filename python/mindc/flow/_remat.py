"""Gradients that compute part of the forward pass again, in place of keeping its values."""

import functools
from collections.abc import Callable
from typing import Any

from mindc.flow import _tree
from mindc.flow._trace import Traced, current_trace, is_tracing


def remat(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same function, whose gradient runs it again and so keeps only its arguments in memory.

    This is rematerialisation, or gradient checkpointing. Random numbers are drawn only once, and
    arrays are changed in place only once.
    """

    @functools.wraps(function, updated=())
    def run(*args: Any, **kwargs: Any) -> Any:
        if not is_tracing():
            return function(*args, **kwargs)
        trace = current_trace()
        first = trace.builder.mark()
        result = function(*args, **kwargs)
        # Whatever else read the first run would keep its values alive.
        captured = [traced for _, traced, _ in trace.captured.values()]
        leaves = [*_tree.tree_leaves((result, args, kwargs)), *captured]
        owners = {id(x._memory): x._memory for x in leaves if type(x) is Traced}
        made = [
            x
            for x in owners.values()
            if x._trace is trace and trace.builder.is_since(first, x._node)
        ]
        for x, node in zip(
            made, trace.here().rematerialized(first, trace.nodes(made)), strict=True
        ):
            x._node, x._made_of = node, None
        return result

    return run
