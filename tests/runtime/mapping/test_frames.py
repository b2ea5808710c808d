"""What goes into a map and what comes out of it."""

import dataclasses
import datetime
import enum
import json
from decimal import Decimal
from typing import Annotated, Literal

import numpy
import pandas
import polars
import pydantic
import pytest

import paladin_nb as pal
from tests.support.maps import agent, answering, asked, numbered, texts, values


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Place(pydantic.BaseModel):
    city: str
    floor: int | None = None


class Tag(pydantic.BaseModel):
    mood: Literal["good", "bad"]
    size: Size
    stars: int | None
    score: float
    sure: bool
    day: datetime.date
    words: list[str]
    place: Place
    note: str = pydantic.Field(alias="Note")


TAG = {
    "mood": "bad",
    "size": "large",
    "stars": 4,
    "score": 1,
    "sure": True,
    "day": "2024-02-29",
    "words": ["a"],
    "place": {"city": "Faro"},
    "Note": "fine",
}


def tagging():
    return answering(lambda text: json.dumps(TAG) if text == "ok" else pal.LlmError("No."))


def test_rows_order_and_index_are_kept_and_the_input_is_not_changed():
    index = pandas.MultiIndex.from_tuples([("b", 1), ("a", 2), ("b", 1)], names=["k", "n"])
    frame = pandas.DataFrame({"text": ["one", "two words", "three"], "n": [1, 2, 3]}, index=index)
    before = frame.copy()
    mapped = pal.map_rows(agent(answering()), frame, "{text}")
    pandas.testing.assert_frame_equal(frame, before)
    pandas.testing.assert_frame_equal(mapped[["text", "n"]], before)
    assert list(mapped.columns) == ["text", "n", "output", "error", "tokens"]
    assert values(mapped.output) == ["ONE", "TWO WORDS", "THREE"]
    assert values(mapped.error) == [None] * 3
    assert values(mapped.tokens) == [2, 4, 2]


def test_fields_become_typed_pandas_columns_even_beside_a_failure():
    mapped = pal.map_rows(agent(tagging(), output=Tag), texts("no", "ok"), "{text}")
    types = {name: str(dtype).partition("[")[0] for name, dtype in mapped.dtypes[1:].items()}
    assert types == {
        **{"mood": "category", "size": "category", "stars": "Int64", "score": "Float64"},
        **{"sure": "boolean", "day": "datetime64", "words": "object", "place": "object"},
        **{"note": "string", "error": "string", "tokens": "Int64"},
    }
    assert list(mapped.mood.cat.categories) == ["good", "bad"]
    assert mapped.iloc[1, 1:-2].tolist() == [
        *("bad", "large", 4, 1.0, True, pandas.Timestamp("2024-02-29")),
        *(["a"], {"city": "Faro", "floor": None}, "fine"),
    ]
    assert mapped.iloc[0, 1:-2].isna().all()
    assert values(mapped.error) == ["No.", None]


def test_polars_comes_back_as_polars_with_its_own_types():
    frame = polars.DataFrame({"text": ["no", "ok"]})
    mapped = pal.map_rows(agent(tagging()), frame, "{text}", output=Tag)
    assert frame.columns == ["text"]
    assert mapped.dtypes[1:] == [
        *(polars.Enum(["good", "bad"]), polars.Enum(["small", "large"]), polars.Int64),
        *(polars.Float64, polars.Boolean, polars.Date, polars.List(polars.String)),
        polars.Struct({"city": polars.String, "floor": polars.Null}),
        *(polars.String, polars.String, polars.Int64),
    ]
    assert mapped["mood"].to_list() == [None, "bad"]
    assert mapped["place"].to_list() == [None, {"city": "Faro", "floor": None}]


@dataclasses.dataclass
class Pair:
    left: int
    right: Size


@pytest.mark.parametrize("library", [pandas, polars])
@pytest.mark.parametrize(
    ("output", "reply", "expected"),
    [
        (int, {"value": 7}, {"output": 7}),
        (int, {"value": 10**40}, {"output": 10**40}),
        (Literal["x", "y"], {"value": "y"}, {"output": "y"}),
        (Literal[1, 2], {"value": 2}, {"output": 2}),
        (list[int], {"value": [1, 2]}, {"output": [1, 2]}),
        (Pair, {"left": 1, "right": "small"}, {"left": 1, "right": "small"}),
        (
            datetime.datetime,
            {"value": "2024-01-01T13:00:00+01:00"},
            {"output": datetime.datetime(2024, 1, 1, 12, tzinfo=datetime.UTC)},
        ),
    ],
)
def test_other_output_types(library, output, reply, expected):
    llm = answering(lambda text: json.dumps(reply))
    mapped = pal.map_rows(agent(llm), library.DataFrame({"text": ["a"]}), "{text}", output=output)
    assert {name: mapped[name].to_list()[0] for name in mapped.columns[1:-2]} == expected


@pytest.mark.parametrize("library", [pandas, polars])
def test_an_empty_frame_gets_its_columns_and_no_call(library):
    llm, frame = answering(), library.DataFrame({"text": ["a"]}).head(0)
    mapped = pal.map_rows(agent(llm, output=Tag), frame, "{text}")
    assert mapped.shape == (0, 12)
    assert not llm.requests


@pytest.mark.parametrize("library", [pandas, polars])
def test_odd_names_missing_values_and_braces_in_cells(library):
    frame = library.DataFrame({"the text": ["{a.b} {{x}}", None], "a.b": [float("nan"), 1.5]})
    llm = answering()
    pal.map_rows(agent(llm), frame, '<{the text}|{a.b}> {{a.b}} {"k": 1} {}', concurrency=1)
    assert asked(llm) == ['<{a.b} {{x}}|> {a.b} {"k": 1} {}', '<|1.5> {a.b} {"k": 1} {}']


def test_unused_duplicate_columns_numbers_as_names_and_long_arrays():
    frame = pandas.DataFrame([[numpy.arange(2000), 2, 3, pandas.NaT]], columns=[0, "x", "x", "t"])
    llm = answering()
    mapped = pal.map_rows(agent(llm), frame, "{0}{t}")
    assert asked(llm) == [str([*range(2000)])]
    assert list(mapped.columns[:4]) == [0, "x", "x", "t"]


def test_rows_past_the_first_slice_keep_their_places():
    frame = texts(*(f"n{number % 7}" for number in range(2500)))
    mapped = pal.map_rows(agent(answering()), frame, "{text}")
    assert values(mapped.output) == [text.upper() for text in frame.text]


def test_prefix_names_the_new_columns_so_that_maps_can_be_chained():
    once = pal.map_rows(agent(answering()), texts("a"), "{text}")
    twice = pal.map_rows(agent(answering()), once, "{output}!", prefix="b_")
    assert list(twice.columns[4:]) == ["b_output", "b_error", "b_tokens"]
    assert twice.b_output[0] == "A!"


def test_limit_tries_the_first_rows_and_estimates_the_rest(capsys):
    llm = answering()
    mapped = pal.map_rows(agent(llm), numbered(100), "{text}", limit=3)
    assert values(mapped.output) == ["ROW 0", "ROW 1", "ROW 2"]
    assert len(llm.requests) == 3
    assert "The other 97 would take about 388 tokens." in capsys.readouterr().err


def test_model_replaces_the_agents_own():
    mapped = pal.map_rows(agent(answering()), texts("Ab"), "{text}", model=answering(str.lower))
    assert mapped.output[0] == "ab"


async def test_the_async_form_gives_the_same_frame():
    mapped = await pal.amap_rows(agent(answering()), texts("a", "b"), "{text}")
    assert values(mapped.output) == ["A", "B"]


class Clashing(pydantic.BaseModel):
    text: str


class WithError(pydantic.BaseModel):
    error: str


@pytest.mark.parametrize(
    ("frame", "prompt", "options", "message"),
    [
        (texts("a"), "{Txt}", {}, "no column 'Txt'. Did you mean 'text'?"),
        (texts("a"), "{text} {zebra}", {}, "columns are {text}. For plain braces, write {{zebra}}"),
        (texts("a"), "Is it good?", {}, "no {column} field"),
        (texts("a"), None, {}, "must be text"),
        (pandas.DataFrame([[1, 2]], columns=["a", "a"]), "{a}", {}, "several columns named 'a'"),
        (texts("a"), "{text}", {"output": Clashing}, "overwrite the frame's column 'text'"),
        (texts("a").assign(tokens=1), "{text}", {}, "column 'tokens'. Name the new columns"),
        (texts("a"), "{text}", {"output": WithError}, "Rename that field"),
        (texts("a"), "{text}", {"output": "int"}, "output cannot be"),
        (texts("a").text, "{text}", {}, "not a Series. Call .to_frame()"),
        (polars.LazyFrame({"text": ["a"]}), "{text}", {}, "Call .collect()"),
        (texts("a"), "{text}", {"limit": 0}, "limit must be a whole number"),
        (texts("a"), "{text}", {"concurrency": 2.5}, "concurrency must be a whole number"),
        (texts("a"), "{text}", {"model": "opnai:x"}, "Did you mean 'openai'?"),
        (texts("a"), "{text}", {"client": "cluster"}, "must be a dask.distributed.Client"),
    ],
)
def test_bad_input_is_refused_before_any_call(frame, prompt, options, message):
    llm = answering()
    with pytest.raises(pal.ConfigurationError) as refusal:
        pal.map_rows(agent(llm), frame, prompt, **options)
    assert message in str(refusal.value)
    assert not llm.requests


@pytest.mark.parametrize("library", [pandas, polars])
@pytest.mark.parametrize(
    ("field", "filled"),
    [
        ("{price:.2f}", "1234.50"),
        ("{price:>10,.1f}", "   1,234.5"),
        ("{price: .0f}", " 1234"),
        ("{item!r}", "'tea'"),
        ("{item:.2}", "te"),
        ("{item:*^7}", "**tea**"),
        ("{day:%d %B %Y}", "29 February 2024"),
        ("{day:week of %d}", "week of 29"),
        ("{{{item}}}", "{tea}"),
        ("{tags[1]}", "green"),
        ("{a:b:03d}", "007"),
        ("{gap:.2f}", ""),
        ("{{price:.2f}}", "{price:.2f}"),
        ('{"price": {price:.0f}, "n": [1]}', '{"price": 1234, "n": [1]}'),
        *(
            (plain, plain)
            for plain in ["{price: 5}", "{item: str, price: float}", "{x:1}", "{y[0]}"]
        ),
    ],
)
def test_a_field_is_formatted_as_str_format_would_and_other_braces_stay(library, field, filled):
    cells = {"item": "tea", "price": 1234.5, "day": datetime.date(2024, 2, 29), "a:b": 7}
    frame = library.DataFrame([{**cells, "tags": ["hot", "green"], "gap": float("nan")}])
    pal.map_rows(agent(llm := answering()), frame, f"{{item}}<{field}>")
    assert asked(llm) == [f"tea<{filled}>"]


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("{text:.2f}", "from row 1, which holds a str"),
        ("{text[:3]}", "from row 0"),
        *((f"{{text}} {{txt{form}}}", "Did you mean 'text'") for form in (":.2f", ":03d", "[0]")),
    ],
)
def test_a_format_that_cannot_be_filled_is_refused_before_any_call(prompt, message):
    with pytest.raises(pal.ConfigurationError, match=message):
        pal.map_rows(agent(llm := answering()), texts(1.5, "n/a"), prompt)
    assert not llm.requests


NARROW = numpy.array([19.99, numpy.nan], "float32")


@pytest.mark.parametrize(
    ("frame", "prompts"),
    [
        *(
            (pandas.DataFrame({"x": NARROW}).astype(kind), ["<19.99>", "<>"])
            for kind in ("float32", "Float32", "category", "Sparse[float32]")
        ),
        (pandas.DataFrame({"x": [0.1]}, dtype="float16"), ["<0.1>"]),
        (pandas.DataFrame({"x": [NARROW[:1]]}), ["<[19.99]>"]),
        (polars.DataFrame({"x": NARROW}), ["<19.99>", "<>"]),
        (polars.DataFrame({"x": [NARROW[:1]]}), ["<[19.99]>"]),
        (polars.DataFrame({"p": NARROW[:1]}).select(x=polars.struct("p")), ["<{'p': 19.99}>"]),
        (pandas.DataFrame({"x": [19.989999771118164]}), ["<19.989999771118164>"]),
    ],
)
def test_a_narrow_float_gains_no_digits(frame, prompts):
    pal.map_rows(agent(llm := answering()), frame, "<{x}>", concurrency=1)
    assert asked(llm) == prompts


@pytest.mark.parametrize("group", ["output", "error", "tokens"])
def test_a_group_of_columns_is_never_overwritten(group):
    frame = pandas.DataFrame({("text", ""): ["a"], (group, "min"): [1], (group, "max"): [2]})
    with pytest.raises(pal.ConfigurationError, match=f"overwrite the frame's column '{group}'"):
        pal.map_rows(agent(llm := answering()), frame, "{text}")
    assert not llm.requests
    mapped = pal.map_rows(agent(llm), frame, "{text}", prefix="new_")
    pandas.testing.assert_frame_equal(mapped.iloc[:, :3], frame)
    assert values(mapped["new_output"]) == ["A"]


@pytest.mark.parametrize("library", [pandas, polars])
@pytest.mark.parametrize(
    ("output", "replies"),
    [
        (Decimal, ["1e50", "1.5"]),
        (Decimal, ["1e37", "1.5555"]),
        (Decimal, ["1e-50", "1"]),
        (list[Decimal], [["1e37"], ["1.5555"]]),
        (datetime.timedelta, ["P999999999D", "P1D"]),
        (
            Annotated[Literal["a", "b"], pydantic.AfterValidator({"a": "A", "b": "b"}.get)],
            ["a", "b"],
        ),
    ],
)
def test_an_answer_that_does_not_fit_its_column_is_kept_with_all_others(library, output, replies):
    llm = answering(lambda text: json.dumps({"value": replies[int(text)]}))
    mapped = pal.map_rows(agent(llm, output=output), library.DataFrame({"n": [0, 1]}), "{n}")
    expected = pydantic.TypeAdapter(list[output]).validate_python(replies)
    assert mapped["output"].to_list() == expected
