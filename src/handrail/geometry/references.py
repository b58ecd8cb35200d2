"""Passes a named tuple of arrays between compiled functions by its address.

Numba would copy every field of every array at each call. For a `World` that is over a hundred numbers, which makes
both the compiler and the code several times slower.
"""

from typing import Any, TypeVar

from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import intrinsic, lower_getattr_generic, models, register_model

Fields = TypeVar("Fields")


class Reference(types.Type):
    """The address of a named tuple, whose fields read as the tuple's own do."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


@register_model(Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:  # type: ignore[override]
        fields = reference.target.fields
        return reference.target[fields.index(name)] if name in fields else None


@lower_getattr_generic(Reference)
def _field(context: Any, builder: Any, reference: Reference, address: Any, name: str) -> Any:
    index = reference.target.fields.index(name)
    value = builder.load(cgutils.gep_inbounds(builder, address, 0, index))
    return impl_ret_borrowed(context, builder, reference.target[index], value)


def _by_reference(typing: Any, target: Any) -> Any:
    def address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return Reference(target)(target), address


def by_reference(fields: Fields) -> Fields:
    """In compiled code, a reference that is valid until the calling function returns.

    It keeps no array alive. So call it only on an argument of a `helper`, whose own caller does.
    """
    raise NotImplementedError


by_reference = intrinsic(_by_reference)  # type: ignore[assignment]  # noqa: F811
