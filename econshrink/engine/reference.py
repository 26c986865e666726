"""Lets compiled functions pass a named tuple of arrays by address.

numba spreads such a tuple over some nine arguments for each array. With the engine's workspaces
that is hundreds at every call, and half of the compile time. Its own StructRef would need
reference counting, which kernels turn off.

A reference lives as long as the function that made it, so never return one. A field is loaded
wherever it is named: give it a local name before a loop that should vectorize.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference: _Reference) -> None:
        pointer = manager.lookup(reference.target).get_value_type().as_pointer()
        super().__init__(manager, reference, pointer)


class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return reference.target[reference.target.fields.index(name)]


def _load(context: Any, builder: Any, reference: _Reference, address: Any, name: str) -> Any:
    field = reference.target.fields.index(name)
    return builder.load(cgutils.gep_inbounds(builder, address, 0, field))


def by_reference[Tuple](target: Tuple) -> Tuple:
    """In Python, everything is."""
    return target


def _take_address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return cgutils.alloca_once_value(builder, arguments[0])


register_model(_Reference)(_Model)
infer_getattr(_Fields)
lower_getattr_generic(_Reference)(_load)
type_callable(by_reference)(lambda context: lambda target: _Reference(target))
lower_builtin(by_reference, types.BaseNamedTuple)(_take_address)
