"""Arguments that cannot change once a constraint is made."""

from typing import Any

from handrail.errors import InputError


class Fixed:
    """Other numbers are derived from it, so a new value would go unheeded. A user's own `__init__` may use the name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        try:
            return instance.__dict__[self.name]
        except (KeyError, AttributeError):
            raise AttributeError(f"a {owner.__name__} does not keep its {self.name}") from None

    def __set__(self, instance: Any, value: Any) -> None:
        if type(instance).__init__.__module__.startswith("handrail."):
            raise InputError(f"a {instance.kind}'s {self.name} cannot change: put a new one in the scene in its place")
        instance.__dict__[self.name] = value
