import itertools
import random

import pytest

import paladin_nb as pal
from paladin_nb.battalions.flow import parse_flow
from tests.support.kernel import Kernel


def edges(text):
    return {f"{e.source}>{e.target} {e.caption}".strip() for e in parse_flow(text).edges}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a->b,c->d", {"a>b", "a>c", "b>d", "c>d"}),
        ("a -> ((b -> c), d) -> e", {"a>b", "b>c", "a>d", "c>e", "d>e"}),
        ("a -> b  # first\r\n\r\nb → c\na -> b", {"a>b", "b>c"}),
        ("a ->\n b,\n c\n -> d", {"a>b", "a>c", "b>d", "c>d"}),
        (
            "a -> b if \"x, #y\", c if not 'x' -> d",
            {'a>b if "x, #y"', 'a>c if not "x"', "b>d", "c>d"},
        ),
        (r"a -> (b, c) if /\d+/", {r"a>b if /\d+/", r"a>c if /\d+/"}),
    ],
)
def test_a_flow_gives_its_edges(text, expected):
    assert edges(text) == expected


@pytest.mark.parametrize(("output", "passes"), [("A Refund", False), ("a bug", True)])
def test_not_turns_a_condition_round(output, passes):
    [edge] = parse_flow('a -> b if not "refund"').edges
    assert edge.passes(output) is passes


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("a ^=> b", "write an arrow as ->"),
        ("a ^b", "expected -> or a comma"),
        ("a ->^", "expected an agent's name"),
        ("a,^, b", "expected an agent's name"),
        ("a -> ^(b, c", "never closed"),
        ("a -> b^)", "expected -> or a comma"),
        ("a -> b if ^refund", "in quotes"),
        ('a -> b if ^"refund', "never closed"),
        ('a -> b if ^""', "empty"),
        ("a -> b if ^/(/", "regular expression"),
        ('a ^if "x" -> b', "needs an arrow"),
        ('a -> (b if "x") ^if "y"', "one condition"),
        ("a -> b\nb -> c -> ^a", "Line 2: this makes a cycle"),
        ("a -> ^a", "cycle"),
        ("(" * 10 + "^(a", "10 deep"),
        ("a -> " * 50 + "b ^; c", "no meaning"),
    ],
)
def test_a_mistake_gets_a_caret_at_the_place(marked, message):
    with pytest.raises(pal.ConfigurationError, match=message) as raised:
        parse_flow(marked.replace("^", ""))
    _, line, caret = str(raised.value).split("\n")
    assert line[caret.index("^") :] == marked.partition("^")[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", "blank"),
        ("a," * 60_000, "100,000 characters"),
        (",".join(f"a{n}" for n in range(2001)), "2,000 members"),
        ("a," * 200 + "a -> " + "b," * 200 + "b", "20,000 edges"),
    ],
    ids=range(4),
)
def test_a_flow_past_a_limit_is_refused(text, message):
    with pytest.raises(pal.ConfigurationError, match=message):
        parse_flow(text)


def test_a_flow_becomes_the_simplest_pattern(tmp_path):
    kinds = {
        "a": "Formation",
        "a -> b": "Formation",
        "a, a": "Phalanx",
        'a -> b if "x"': "Campaign",
    }
    with Kernel(tmp_path) as kernel:
        for code in ("%load_ext paladin_nb", "%%paladin define a\nA.", "%%paladin define b\nB."):
            kernel.run(code)
        for text, kind in kinds.items():
            assert kernel.run(f"%%paladin team crew\n{text}").error is None
            assert kernel.value("type(crew).__name__") == kind


def random_flow(chance, names, depth):
    """Its text, first names, last names and edges."""
    if not depth or chance.random() < 0.3:
        name = next(names)
        return name, {name}, {name}, set()
    (a, a_in, a_out, a_edges), (b, b_in, b_out, b_edges) = (
        random_flow(chance, names, depth - 1) for _ in range(2)
    )
    space = chance.choice(["", " ", "\t"])
    if chance.random() < 0.5:
        return f"({a}),{space}({b})", a_in | b_in, a_out | b_out, a_edges | b_edges
    between = {f"{x}>{y}" for x in a_out for y in b_in}
    return f"{a}{space}->{space}{b}", a_in, b_out, a_edges | b_edges | between


def test_random_flows_give_their_edges_and_damaged_ones_parse_or_get_a_caret():
    chance, refusals = random.Random(1), []
    for _ in range(300):
        text, *_, expected = random_flow(chance, (f"n{n}" for n in itertools.count()), 4)
        assert edges(text) == expected
        at = chance.randrange(len(text))
        damage = chance.choice([*"(),-\"'/\n\0", "->", " if ", " not ", " n0 "])
        try:
            parse_flow(text[:at] + damage + text[at + chance.randrange(2) :])
        except pal.ConfigurationError as error:
            refusals.append(str(error))
    assert len(refusals) > 150
    assert all(message.endswith("^") for message in refusals)
