"""Users' notebooks depend on every line of `public_interface.txt`. Add lines; do not change them.

A line is kept as long as all that it allows is still allowed, so optional additions pass.
`python -m tests.test_public_interface` prints the package's names and forms as they are now.
"""

import asyncio
import dataclasses
import inspect
import json
import re
from pathlib import Path
from typing import NamedTuple

import pytest
from pydantic import BaseModel

import paladin_nb as pal
from paladin_nb import testing
from paladin_nb.adapters import stores
from paladin_nb.testing import ScriptedLlm, call
from tests.support.agents import results_seen, scripted
from tests.support.kernel import Kernel
from tests.support.manual import magic_help
from tests.support.maps import texts
from tests.support.provider_servers import SERVERS
from tests.support.teams import member

PROMISED = Path(__file__).with_name("public_interface.txt").read_text("utf-8").splitlines()
# Lines that begin like this are seen in a run, and not in a signature.
OBSERVED = ("commander_result.", "map_error.", "metadata.", "event.", "environment.")
HOSTED = ("openai", "anthropic", "deepseek", "gemini", "openrouter")
AGENT = pal.Paladin(system_prompt="Be brief.")
KEY = "key-from-the-environment"
MODULES = {
    "pal": (pal, pal.__all__),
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
        bases = [base.__name__ for base in ours[1:] if hasattr(pal, base.__name__)]
        yield " < ".join([name + taken, *bases])
    else:
        yield name + taken
    members = {each for base in ours for each in (*vars(base), *inspect.get_annotations(base))}
    for each in sorted(members - {*dir(BaseModel)}):
        if not each.startswith("_"):
            yield from lines(f"{name}.{each}", getattr(cls, each, None))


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
    for text in magic_help().values():
        yield " ".join(text.partition("\n\n")[0].removeprefix("usage:").split())


class Parameter(NamedTuple):
    """A parameter or a flag. `position` is None if it must be named."""

    position: int | None
    is_named: bool
    is_optional: bool
    values: frozenset = frozenset()

    def allows_all_of(self, old):
        return (
            old.position in (None, self.position)
            and self.is_named >= old.is_named
            and self.is_optional >= old.is_optional
            and self.values >= old.values
            and bool(self.values) == bool(old.values)
        )


def key_of(line):
    return re.match(r"%+paladin(?: [a-z]+)*|[\w.]+", line)[0]


def python_parameters(text):
    words, found, position = text.split(", ") if text else [], {}, 0
    for index, word in enumerate(words):
        if word.startswith("**"):
            found["**"] = Parameter(None, True, True)
        elif word.startswith("*"):
            found |= {} if word == "*" else {"*": Parameter(position, False, True)}
            position = None
        elif word != "/":
            found[word.rstrip("=")] = Parameter(position, "/" not in words[index:], "=" in word)
            position = None if position is None else position + 1
    return found


def magic_parameters(text):
    found, position = {}, 0
    for word in re.findall(r"\[(?:[^][]|\[[^]]*\])*\]|--\S+(?: [^-[]\S*)?|\S+", text):
        is_optional = word.startswith("[")
        bare = word[1:-1] if is_optional else word
        if bare.startswith("--"):
            flag, _, value = bare.partition(" ")
            found[flag] = Parameter(None, True, is_optional, frozenset(re.findall("[^|]+", value)))
        else:
            found[position] = Parameter(position, False, is_optional, frozenset(bare.split("|")))
            position += 1
    return found


def parts(line):
    """A line's parameters, and what follows them: its bases, or `async`."""
    rest = line.removeprefix(key_of(line))
    if line.startswith("%"):
        return magic_parameters(rest), set()
    taken, _, traits = rest.rpartition(")")
    return python_parameters(taken[1:]), {*re.findall(r"\w+", traits), *taken[:1]}


def keeps(promised, line):
    """Whether `line` allows every use that `promised` does."""
    (old, old_traits), (new, new_traits) = parts(promised), parts(line)
    return (
        key_of(line) == key_of(promised)
        and new_traits >= old_traits
        and ("async" in new_traits) == ("async" in old_traits)
        and all(name in new and new[name].allows_all_of(each) for name, each in old.items())
        and all(each.is_optional for name, each in new.items() if name not in old)
    )


@pytest.mark.parametrize(
    ("promised", "line", "is_kept"),
    [
        ("f(a, b=)", "f(a, b=, c=, *, d=, **more)", True),
        ("f(a, /, *, b, c=)", "f(a=, c=, *, b)", True),
        ("E < A", "E(note=) < B < A", True),
        ("f(a)", "g(a)", False),
        ("f(a, b=)", "f(a)", False),
        ("f(a, b=)", "f(a, c=)", False),
        ("f(a, b=)", "f(a, b)", False),
        ("f(a, b=)", "f(a, c=, b=)", False),
        ("f(a, b=)", "f(a, *, b=)", False),
        ("f(a)", "f(a, /)", False),
        ("f(a)", "f(a, *, b)", False),
        ("f(*steps)", "f(a=, *steps)", False),
        ("f(**options)", "f()", False),
        ("f()", "f", False),
        ("f()", "f() async", False),
        ("f() async", "f()", False),
        ("E < B < A", "E < A", False),
        ("%paladin x [--a N] NAME", "%paladin x [--b] [--a N] NAME [MORE]", True),
        ("%paladin x [--a on|off] [ask]", "%paladin x [--a on|auto|off] [ask|deny]", True),
        ("%paladin x [--env NAME[=VALUE]] [--b]", "%paladin x [--env NAME[=VALUE]]", False),
        ("%paladin x [--a on|off]", "%paladin x [--a on]", False),
        ("%paladin x [--a]", "%paladin x [--a N]", False),
        ("%paladin x [--a N]", "%paladin x --a N", False),
        ("%paladin x", "%paladin x --a N", False),
        ("%paladin x [NAME]", "%paladin x NAME", False),
        ("%paladin x NAME", "%paladin x NAME FRAME", False),
        ("%paladin x NAME FRAME", "%paladin x FRAME NAME", False),
    ],
)
def test_only_an_optional_addition_keeps_a_promise(promised, line, is_kept):
    assert keeps(promised, line) is is_kept


def promised(prefix):
    """The rest of each line that begins with `prefix`."""
    found = {line.removeprefix(prefix) for line in PROMISED if line.startswith(prefix)}
    assert found, prefix
    return found


def test_every_promised_name_parameter_and_flag_is_still_there():
    now = {key_of(line): line for line in interface()}
    declared = [line for line in PROMISED if not line.startswith(OBSERVED)]
    assert [line for line in declared if not keeps(line, now.get(key_of(line), "gone"))] == []


def test_every_exported_name_and_every_form_is_promised():
    """A class may have attributes beyond those promised, for the package's own use."""
    outer = {key_of(line) for line in interface() if not re.match(r"\w+\.\w+\.", line)}
    assert sorted(outer - {*map(key_of, PROMISED)}) == []


def test_a_commander_s_result_has_its_choice():
    choice = {"pattern": "phalanx", "reason": "Quick."}
    result = pal.run(pal.Commander([member("a", json.dumps(choice)), member("b")]), "Go")
    assert {name: getattr(result, name) for name in promised("commander_result.")} == choice


def test_a_map_s_error_has_its_frame():
    with pytest.raises(pal.ModelUnavailable) as stop:
        pal.map_rows(scripted(pal.ModelUnavailable("Down.")), texts("a"), "{text}")
    assert promised("map_error.") - {*dir(stop.value)} == set()
    assert [*stop.value.frame.text] == ["a"]


def test_outputs_have_their_metadata(tmp_path):
    cells = {
        "cell": "%%paladin tagger\nGo",
        "python": "result = pal.run(tagger, 'Go')",
        "map": "%%paladin map tagger frame\n{text}",
    }
    with Kernel(tmp_path) as kernel:
        kernel.run(
            "%load_ext paladin_nb\nimport paladin_nb as pal\n"
            "from tests.support.maps import agent, answering, texts\n"
            "tagger, frame = agent(answering(recorded=True)), texts('a')"
        )
        for kind, code in cells.items():
            outputs = kernel.run(code).outputs
            [ours] = filter(None, (each.get("metadata", {}).get("paladin") for each in outputs))
            assert promised(f"metadata.{kind}.paladin.") - {*ours} == set()
            assert [(tmp_path / "paladin_records" / id).is_file() for id in ours["records"]] == [
                True
            ]


def fields_of(kind):
    return {f"{kind.__name__}.{field.name}" for field in dataclasses.fields(kind)}


def fields_within(value):
    if isinstance(value, tuple):
        return set().union(*map(fields_within, value))
    if not dataclasses.is_dataclass(value):
        return set()
    return fields_of(type(value)) | fields_within(
        tuple(getattr(value, field.name) for field in dataclasses.fields(value))
    )


async def test_events_have_their_fields():
    team = pal.Formation([member("a", call("missing")), member("b")])
    service = pal.PaladinExecutionService(lambda agent: agent.model)
    events = tuple([event async for event in service.events(team, "Go")])
    # No scripted run has every kind: `Progress` takes a download or a tool server.
    kinds = type(events[0]).__base__.__subclasses__()
    assert promised("event.") - fields_within(events).union(*map(fields_of, kinds)) == set()


def test_the_variables_that_the_tests_below_set_are_those_promised():
    hosted = {f"{name.upper()}_{what}" for name in HOSTED for what in ("API_KEY", "BASE_URL")}
    ours = ("MODEL", "BASE_URL", "API_KEY", "APPROVE", "REPLAY", "RECORDS", "SHARE")
    others = {"OLLAMA_HOST", "JUPYTERHUB_USER"}
    assert promised("environment.") == {*hosted, *(f"PALADIN_{name}" for name in ours), *others}


@pytest.mark.parametrize("provider", [*HOSTED, "compatible", "ollama"])
def test_variables_give_the_model_its_address_and_its_key(provider, monkeypatch):
    prefix = provider.upper() if provider in HOSTED else "PALADIN"
    with SERVERS[provider]("Hi") as server:
        monkeypatch.setenv("PALADIN_MODEL", f"{provider}:m")
        monkeypatch.setenv(
            "OLLAMA_HOST" if provider == "ollama" else f"{prefix}_BASE_URL", server.url
        )
        monkeypatch.setenv(f"{prefix}_API_KEY", KEY)
        assert pal.run(AGENT, "Go").output == "Hi"
    assert (KEY in str(server.headers)) == (provider != "ollama")


def test_variables_choose_where_records_are_and_how_they_are_used(monkeypatch):
    monkeypatch.setenv("PALADIN_RECORDS", "kept")
    agent = AGENT.replace(model=ScriptedLlm(otherwise="Hi", recorded=True))
    pal.run(agent, "Go")
    assert len([*Path("kept").glob("*/*.json")]) == 1
    monkeypatch.setenv("PALADIN_REPLAY", "strict")
    with pytest.raises(pal.ReplayMiss):
        pal.run(agent, "Another")


def test_a_variable_approves_tools(monkeypatch):
    monkeypatch.setenv("PALADIN_APPROVE", "auto")
    pal.run(agent := scripted(call("python", code="6 * 7"), "ok", tools=["python"]), "Go")
    assert results_seen(agent)[0].content == "42"


@pytest.mark.parametrize("mode", ["samples", "schema"])
def test_a_variable_says_how_much_data_is_shared(mode, namespace, monkeypatch):
    monkeypatch.setenv("PALADIN_SHARE", mode)
    namespace["frame"] = texts("Private")
    pal.run(agent := scripted("ok"), "Count `frame`")
    assert ("Private" in agent.model.requests[0].turn[0].content) == (mode == "samples")


def test_a_variable_names_the_user_of_a_stored_conversation(monkeypatch):
    monkeypatch.setenv("JUPYTERHUB_USER", "ada")
    pal.run(scripted("ok", name="agent", memory="sqlite:///talk.db"), "Go")
    assert (
        len(asyncio.run(stores.open_garrison("sqlite:///talk.db", "ada/agent").recall_recent()))
        == 2
    )


if __name__ == "__main__":
    print(*interface(), sep="\n")
