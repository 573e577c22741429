"""Every op by each of its names: the table's own, unless a module adds NumPy's conventions."""

from typing import Any

from mindc.flow import _elementwise, _losses, _make, _random, _reduce, _sampled, _shape, _statistics
from mindc.flow._op import Op
from mindc.flow._schema import SCHEMAS
from mindc.flow._table import table_op

# The module that defines each such function.
WITH_CONVENTIONS = {
    name: module
    for module in (_elementwise, _losses, _make, _random, _reduce, _sampled, _shape, _statistics)
    for name, function in vars(module).items()
    if name in SCHEMAS and (type(function) is Op or function is _shape.split)
}

FUNCTIONS: dict[str, Any] = {
    name: getattr(WITH_CONVENTIONS[schema.name], schema.name)
    if schema.name in WITH_CONVENTIONS
    else table_op(schema.name)
    for schema in SCHEMAS.values()
    for name in schema.names
    if schema.family
}
