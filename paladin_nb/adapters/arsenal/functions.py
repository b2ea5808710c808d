"""Python functions as tools. A schema comes from the signature and docstring, never the source."""

from __future__ import annotations

import asyncio
import inspect
import json
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Annotated, Any, cast

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo

from paladin_nb.adapters.arsenal.capture import (
    Capture,
    capturing_prints,
    describe_error,
    keeping_error,
    open_capture,
)
from paladin_nb.adapters.arsenal.determinism import keeping_order
from paladin_nb.adapters.arsenal.figures import capturing_all
from paladin_nb.adapters.arsenal.toolbox import DEFAULT_TOOL_TIMEOUT, Replay, Tool
from paladin_nb.adapters.bodies import body_of
from paladin_nb.adapters.secrets import MASK, guard_variables, mask, secrets_of
from paladin_nb.adapters.variables import as_json, is_drawing
from paladin_nb.core.agent import unbound
from paladin_nb.core.errors import ConfigurationError, InvalidArguments
from paladin_nb.core.members import INPUT, Function
from paladin_nb.core.output_types import PlainSchema, explain
from paladin_nb.core.tools import Armament, ArmamentCall, ArmamentResult, ToolRunner

FUNCTION = "function"
OPTIONS_ATTRIBUTE = "__paladin_tool__"


@dataclass(frozen=True)
class ToolOptions:
    """The options of `@pal.tool`."""

    timeout: float = DEFAULT_TOOL_TIMEOUT
    approve: bool = False
    threaded: bool = False
    replay: Replay = "run"

    def __post_init__(self) -> None:
        if not self.timeout > 0:
            raise ConfigurationError("A tool's timeout must be more than 0 seconds.")
        if self.replay not in ("run", "record"):
            raise ConfigurationError(f'replay must be "run" or "record", not {self.replay!r}.')


_DEFAULTS = ToolOptions()
# From a call's arguments to a function's positional and named ones.
Convert = Callable[[dict[str, Any]], tuple[list[Any], dict[str, Any]]]


def function_tool(function: Callable[..., Any], runner: ToolRunner) -> Tool:
    """A tool that runs on the caller's thread, unless the function is async or `threaded`."""
    signature = signature_of(function)
    return _tool(function, signature.armament, signature.convert, _options(function), runner)


def member_tool(member: Function, runner: ToolRunner, keep: Callable[[Any], object]) -> Tool:
    """The same for a team's function, which takes its input. `keep` is given what it returns."""
    armament = Armament(name=member.name, source=FUNCTION)
    options = _options(member.function, ToolOptions(timeout=math.inf))
    return _tool(member.function, armament, lambda a: ([a[INPUT]], {}), options, runner, keep)


def _tool(
    function: Callable[..., Any],
    armament: Armament,
    convert: Convert,
    options: ToolOptions,
    runner: ToolRunner,
    keep: Callable[[Any], object] = lambda value: None,
) -> Tool:
    async def run(call: ArmamentCall) -> ArmamentResult:
        with open_capture(call.call_id) as capture:
            begun = _Call(function, convert, call.arguments, capture, keep)
            if inspect.iscoroutinefunction(function):
                return await runner.on_loop(begun.awaited)
            if options.threaded:
                result = await runner.on_thread(partial(begun.called, capturing_prints))
            else:
                result = await runner.on_caller(partial(begun.called, capturing_all))
            return result or await runner.on_loop(begun.awaited)

    in_order = not (options.threaded or inspect.iscoroutinefunction(inspect.unwrap(function)))
    tool = Tool(armament, run, options.timeout, options.approve, options.replay, in_order)
    if options.replay == "run":
        return tool
    bound = _without_secrets(as_json(dict(_bindings(function))))
    return replace(tool, bound=bound, body=body_of(function))


def _options(function: Callable[..., Any], default: ToolOptions = _DEFAULTS) -> ToolOptions:
    """Binding an argument keeps a function's options, and so its need for approval."""
    if options := getattr(function, OPTIONS_ATTRIBUTE, None):
        return cast(ToolOptions, options)
    return _options(function.func, default) if isinstance(function, partial) else default


@dataclass
class _Call:
    """One call. Even its arguments are converted off the I/O loop, since validators are code."""

    function: Callable[..., Any]
    convert: Convert
    arguments: dict[str, Any]
    capture: Capture
    keep: Callable[[Any], object]
    pending: Any = None
    output: Any = None
    error: str | None = None

    def called(
        self, capturing: Callable[[Capture], AbstractContextManager[None]]
    ) -> ArmamentResult | None:
        """None if the function returned something that is still to be `awaited`."""
        positional, named = self.convert(self.arguments)
        with capturing(self.capture), keeping_order(), keeping_error(self._keep_error):
            if inspect.isawaitable(value := self.function(*positional, **named)):
                self.pending = value
                return None
            self._keep_output(value)
        return self.capture.finish(self.output, self.error)

    async def awaited(self) -> ArmamentResult:
        if self.pending is None and (result := self.called(capturing_prints)):
            return result
        value = self.pending
        with capturing_prints(self.capture), keeping_order(), keeping_error(self._keep_error):
            try:
                while inspect.isawaitable(value):
                    value = await value
                self._keep_output(value)
            except asyncio.CancelledError as raised:
                # What the function waits for may be cancelled while the call itself is not.
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                self._keep_error(raised)
        return self.capture.finish(self.output, self.error)

    def _keep_output(self, value: Any) -> None:
        output = None if is_drawing(value) else as_json(value)
        self.capture.note_shape(value, output)
        self.output = output
        self.keep(value)

    def _keep_error(self, raised: BaseException) -> None:
        self.error = describe_error(raised)


class Signature:
    """A function's armament, and the conversion of JSON arguments to its parameters' types.

    `bound` is what a `partial` binds, by name. A model is not told of it, and cannot change it.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        import docstring_parser

        self.bound = dict(_bindings(function))
        for values in (self.bound, *(v for v in self.bound.values() if isinstance(v, dict))):
            guard_variables(values)
        named = unbound(function)
        name = getattr(named, "__name__", type(named).__name__)
        if not name.isidentifier():
            raise ConfigurationError("A tool needs a name. Write it with def, not lambda.")
        docstring = docstring_parser.parse(inspect.getdoc(named) or "")
        try:
            schema = self._read(function, {p.arg_name: p.description for p in docstring.params})
        except (PydanticUserError, NameError, ValueError) as error:
            reason = str(error).partition("\n")[0].partition(". ")[0]
            raise ConfigurationError(
                f"{name} cannot be a tool, because a model can only pass JSON values. {reason}."
            ) from None
        summary = "\n\n".join(
            filter(None, [docstring.short_description, docstring.long_description])
        )
        self.armament = Armament(name=name, description=summary, parameters=schema, source=FUNCTION)

    def _read(self, function: Callable[..., Any], notes: dict[str, str | None]) -> dict[str, Any]:
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        self._parameters = {
            _key(each.name): each
            for each in parameters
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            and each.name not in self.bound
        }
        fields: dict[str, Any] = {
            key: _field(each, notes.get(each.name)) for key, each in self._parameters.items()
        }
        takes_more = any(each.kind is each.VAR_KEYWORD for each in parameters)
        config = ConfigDict(extra="allow" if takes_more else "forbid")
        self._model = create_model("Arguments", __config__=config, **fields)
        schema: dict[str, Any] = self._model.model_json_schema(schema_generator=_Schema)
        del schema["title"]
        for part in (schema, *schema.get("$defs", {}).values()):
            for name, field in part.get("properties", {}).items():
                if "default" in field:
                    field["default"] = _without_secrets(field["default"], name)
        return schema

    def convert(self, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The positional and the named arguments. What the model left out gets its default."""
        if fixed := arguments.keys() & self.bound.keys():
            raise InvalidArguments(f"{self.armament.name} takes no {min(fixed)}. Leave it out.")
        arguments = {
            name: value for name, value in arguments.items() if not self._is_masked(name, value)
        }
        try:
            values = self._model.model_validate_json(json.dumps(arguments))
        except ValidationError as error:
            reasons = explain(error)
            raise InvalidArguments(f"Wrong arguments for {self.armament.name}. {reasons}") from None
        positional, named = [], dict(values.model_extra or {})
        for key, parameter in self._parameters.items():
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(getattr(values, key))
            elif key in values.model_fields_set or not _has_plain_default(parameter):
                named[parameter.name] = getattr(values, key)
        return positional, named

    def _is_masked(self, name: str, value: Any) -> bool:
        """Whether a call only repeats a default in its masked form."""
        default = self.armament.parameters["properties"].get(name, {}).get("default")
        return MASK in str(default) and value == default


signature_of = lru_cache(maxsize=1024)(Signature)


class _Schema(PlainSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012


def _bindings(function: Any) -> Iterator[tuple[str, Any]]:
    """What each `partial` binds, through any decorators, innermost first."""
    if isinstance(function, partial):
        yield from _bindings(function.func)
        with suppress(TypeError, ValueError):  # It has no signature, or the values do not fit it.
            yield from (
                inspect.signature(function.func).bind_partial(*function.args).arguments.items()
            )
        yield from function.keywords.items()
    elif hasattr(function, "__wrapped__") and not inspect.ismethod(function):
        yield from _bindings(function.__wrapped__)


def _key(name: str) -> str:
    """The name by which a `default_factory` knows a parameter, unless pydantic reserves it."""
    is_reserved = name.startswith(("_", "model_")) or name == "Config" or hasattr(BaseModel, name)
    return f"the {name}" if is_reserved else name


def _field(parameter: inspect.Parameter, note: str | None) -> tuple[Any, Any]:
    """A `Field` that stands as the default says more than the docstring's `note` does."""
    annotation: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
    if note:
        annotation = Annotated[annotation, Field(description=note)]
    if isinstance(parameter.default, FieldInfo):
        annotation = Annotated[annotation, parameter.default]
    alias = FieldInfo.from_annotation(annotation).validation_alias or parameter.name
    default = parameter.default if _has_plain_default(parameter) else ...
    return annotation, Field(default, validation_alias=alias)


def _has_plain_default(parameter: inspect.Parameter) -> bool:
    """Whether Python itself fills the parameter in. It would pass a `Field` on as the value."""
    return not (parameter.default is parameter.empty or isinstance(parameter.default, FieldInfo))


def _without_secrets(value: Any, name: str = "") -> Any:
    """A JSON value in which a secret is hidden by its name too. It is masked from now on."""
    if isinstance(value, dict):
        return {key: _without_secrets(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_secrets(item, name) for item in value]
    if not isinstance(value, str):
        return value
    guard_variables({name: value})
    hidden = mask(value)
    return MASK if hidden == value and secrets_of(name, value) else hidden
