"""JSON Schema checks for tools and their calls. A remote `$ref` is never fetched."""

import json
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from paladin_nb.core.errors import InvalidArguments
from paladin_nb.core.tools import Armament, shorten

if TYPE_CHECKING:
    from jsonschema_rs import Validator


def check_armament(armament: Armament) -> None:
    """Raises `InvalidArguments` for a blank name or a schema that cannot be used."""
    if not armament.name.strip():
        raise InvalidArguments("A tool's name cannot be blank.")
    _validator_of(armament)


def check_arguments(armament: Armament, arguments: dict[str, Any]) -> None:
    """Raises `InvalidArguments`, saying what is wrong, unless the arguments fit the tool."""
    if missing := [name for name in armament.required_params if name not in arguments]:
        raise InvalidArguments(f"{armament.name} needs a value for {', '.join(missing)}.")
    validator = _validator_of(armament)
    try:
        faults = [
            f"{'.'.join(map(str, error.instance_path)) or 'arguments'}: {error.message}"
            for error in islice(validator.iter_errors(arguments), 3)
        ]
    except ValueError as error:
        faults = [str(error)]
    if faults:
        reasons = "; ".join(shorten(fault, 400) for fault in faults)
        raise InvalidArguments(f"Wrong arguments for {armament.name}. {reasons}")


def _validator_of(armament: Armament) -> "Validator":
    try:
        return _compile(json.dumps(armament.parameters))
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise InvalidArguments(f"The schema of {armament.name} is invalid: {reason}") from None


@lru_cache(maxsize=4096)
def _compile(schema: str) -> "Validator":
    import jsonschema_rs

    return jsonschema_rs.validator_for(json.loads(schema), offline=True)
