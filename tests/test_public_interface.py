"""Users' notebooks depend on every line of `public_interface.txt`. Add lines; do not change them.

`python -m tests.test_public_interface` prints the lines that the package has now.
"""

import inspect
import re
from pathlib import Path

from pydantic import BaseModel

import paladin_nb
from paladin_nb import testing
from paladin_nb.adapters import stores
from tests.support.magics import FORMS

PROMISED = Path(__file__).with_name("public_interface.txt").read_text("utf-8").splitlines()
MODULES = {
    "pal": (paladin_nb, paladin_nb.__all__),
    "testing": (testing, testing.__all__),
    "stores": (stores, ["open_garrison", "open_registry"]),
}


def parameters(function):
    """Names, order and kinds, with `=` after one that may be left out."""
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else 0)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return str(inspect.Signature(bare)).replace("=0", "=")


def class_lines(name, cls):
    """Its constructor, and the attributes that our own classes give it."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("paladin_nb")]
    is_ours = cls.__init__.__qualname__.partition(".")[0] in {base.__name__ for base in ours}
    taken = parameters(cls.__init__) if is_ours else ""
    if issubclass(cls, Exception):
        bases = [base.__name__ for base in ours[1:] if hasattr(paladin_nb, base.__name__)]
        yield " < ".join([name + taken, *bases])
    else:
        yield name + taken
    members = {member for base in ours for member in (*vars(base), *inspect.get_annotations(base))}
    for member in sorted(members - {*dir(BaseModel), *re.findall(r"\w+", taken)}):
        if not member.startswith("_"):
            yield from lines(f"{name}.{member}", getattr(cls, member, None))


def lines(name, value):
    if inspect.isclass(value):
        yield from class_lines(name, value)
    elif callable(value):
        yield name + parameters(value) + " async" * inspect.iscoroutinefunction(value)
    else:
        yield name


def interface():
    for prefix, (module, names) in MODULES.items():
        for name in names:
            yield from lines(f"{prefix}.{name}", getattr(module, name))
    for form in FORMS:
        yield " ".join(form.help().partition("\n\n")[0].removeprefix("usage:").split())


def test_every_promised_name_parameter_and_flag_is_still_there():
    assert sorted(set(PROMISED) - set(interface())) == []


def test_every_exported_name_and_every_form_is_promised():
    """A class may have attributes beyond those promised, for the package's own use."""
    outer = {line for line in interface() if not re.match(r"\w+\.\w+\.", line)}
    assert sorted(outer - set(PROMISED)) == []


if __name__ == "__main__":
    print(*interface(), sep="\n")
