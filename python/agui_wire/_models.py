"""Plans how the native module writes a pydantic class, with the result that pydantic would give.

The official SDK's models run a Python function each time they are serialised, to leave out absent
members. Reading their attributes is many times faster, and is right for any class that customises
nothing else. pydantic is imported only once one of its models has come.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import partial
from operator import methodcaller
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

_SDK_SERIALIZER = "_omit_fields_without_value"
_SETTINGS_THAT_CHANGE_JSON = ("ser_json_", "json_encoders", "polymorphic_serialization")


@dataclass(frozen=True)
class Field:
    name: str
    key: str
    omits_none: bool
    models: list[type]
    """The models in its type."""


@dataclass(frozen=True)
class Plan:
    fields: list[Field] | None
    """`None` if only pydantic can write the class."""
    extra: Field
    """Stands for each member that the class does not declare."""
    dump_model: Callable[[Any], str | bytes]
    dump_value: Callable[[Any], bytes]


class _CustomisedError(Exception):
    """The class has something that a plan cannot express."""


def plan(cls: Any) -> Plan | None:
    """The plan for a class, if the official encoder would take it for a model."""
    if not hasattr(cls, "model_dump_json"):
        return None
    if not hasattr(cls, "__pydantic_serializer__"):
        dump = methodcaller("model_dump_json", by_alias=True)
        return Plan(None, Field("", "", False, []), dump, dump)
    from pydantic import BaseModel
    from pydantic_core import SchemaSerializer, core_schema

    options = {"by_alias": True} | ({"exclude_none": True} if _excludes_none(cls) else {})
    is_overridden = cls.model_dump_json is not BaseModel.model_dump_json
    try:
        fields = None if is_overridden else _fields(cls)
    except _CustomisedError:
        fields = None
    dump_model = cls.model_dump_json if is_overridden else cls.__pydantic_serializer__.to_json
    dump_value: Any = SchemaSerializer(core_schema.any_schema()).to_json
    extra = Field("", "", _excludes_none(cls), [])
    return Plan(fields, extra, partial(dump_model, **options), partial(dump_value, **options))


def _excludes_none(cls: Any) -> bool:
    """Before 1.0 the SDK's models had no serialiser, and its encoder left out every `None`."""
    return not cls.__pydantic_decorators__.model_serializers


def _fields(cls: Any) -> list[Field]:
    decorators = cls.__pydantic_decorators__
    serializers = [each.func for each in decorators.model_serializers.values()]
    if (
        cls.__pydantic_root_model__
        or decorators.field_serializers
        or decorators.computed_fields
        or any(setting.startswith(_SETTINGS_THAT_CHANGE_JSON) for setting in cls.model_config)
        or any(
            each.__name__ != _SDK_SERIALIZER or not each.__module__.startswith("ag_ui.")
            for each in serializers
        )
        or any(
            "__get_pydantic_core_schema__" in vars(base)
            or "__pydantic_extra__" in getattr(base, "__annotations__", ())
            for base in cls.__mro__
            if not base.__module__.startswith("pydantic.")
        )
    ):
        raise _CustomisedError
    return [_field(cls, name, info) for name, info in cls.model_fields.items()]


def _field(cls: Any, name: str, info: Any) -> Field:
    key = info.serialization_alias or name
    models = _models_in(info.annotation)
    _check_metadata([info])
    # One setting of `exclude_none` holds for all depths.
    if any(_excludes_none(it) != _excludes_none(cls) for it in models):
        raise _CustomisedError
    is_omittable = not info.is_required() and info.default is None
    return Field(name, key, is_omittable or _excludes_none(cls), models)


def _models_in(annotation: Any) -> list[type]:
    """The models in a type that has nothing else but JSON's own types."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal or annotation in (Any, None, NoneType, bool, int, float, str, list, dict):
        return []
    if origin is Annotated:
        _check_metadata(arguments[1:])
        return _models_in(arguments[0])
    if origin in (Union, UnionType, list, dict):
        return [model for argument in arguments for model in _models_in(argument)]
    if origin is None and isinstance(annotation, type):
        if issubclass(annotation, Enum) and issubclass(annotation, str):
            return []
        if hasattr(annotation, "__pydantic_decorators__"):
            return [annotation]
    raise _CustomisedError


def _check_metadata(metadata: Any) -> None:
    """Lets pass only constraints, which take no part in serialising."""
    from pydantic.fields import FieldInfo

    for each in metadata:
        if isinstance(each, FieldInfo):
            if each.exclude or getattr(each, "exclude_if", None):
                raise _CustomisedError
            _check_metadata(each.metadata)
        elif hasattr(each, "__get_pydantic_core_schema__"):
            raise _CustomisedError
