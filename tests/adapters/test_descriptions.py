import numpy as np
import pandas as pd
import PIL.Image
import polars as pl
import pytest
from matplotlib.figure import Figure

import paladin_nb as pal
from tests.support.agents import scripted


@pytest.fixture
def describe(namespace):
    def attachments(variables, samples):
        """What a model is given when a task names the variables."""
        namespace.update(variables)
        pal.configure(share="samples" if samples else "schema")
        pal.run(agent := scripted("ok"), " ".join(f"`{name}`" for name in variables))
        return agent.model.requests[0].turn[0].attachments

    return attachments


@pytest.fixture
def text_of(describe):
    return lambda value: describe({"v": value}, samples=True)[0].text


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_has_its_true_shape_types_and_a_marked_sample(library, text_of):
    frame = library.DataFrame({"kind": ["a"] * 999 + [None] + ["b"] * 26_000, "n": range(27_000)})
    assert text_of(frame) == (
        f"`v` is a {library.__name__} DataFrame with 27000 rows and 2 columns. "
        "Columns, with sample values:\n- 'kind' (text): 'a', 'b'\n- 'n' (int64): 0, 1, 2"
    )


@pytest.mark.parametrize(
    "value",
    [
        pd.DataFrame({"a": ["private"]}),
        pl.Series(["private"]),
        np.array(["private"]),
        ["private"],
        "private",
    ],
)
def test_schema_only_shares_no_value(value, describe, text_of):
    assert "private" in text_of(value)
    assert "private" not in str(describe({"v": value}, samples=False))


def test_a_lazy_frame_is_never_computed(text_of):
    calls = []
    column = pl.col("a").map_batches(lambda s: calls.append(1) or s, return_dtype=pl.Int64)
    assert "not yet computed" in text_of(pl.LazyFrame({"a": [1]}).select(column))
    assert calls == []


def test_a_wide_frame_says_what_it_left_out(text_of):
    text = text_of(pd.DataFrame(np.zeros((2, 5000))))
    assert len(text) <= 2500
    assert "5000 columns" in text
    assert "4940 more columns are left out" in text


def test_duplicate_and_non_string_names_and_odd_cells_are_described(text_of):
    frame = pd.DataFrame(
        [["x" * 10**6, [1, {}], None, pd.Timestamp("2020-01-02")]], columns=["a", "a", 3, ("t", 1)]
    )
    text = text_of(frame.rename_axis("row"))
    assert len(text) < 400
    for part in ("x…'", "[1, {}]", "- 3 (text): no values", "2020-01-02", "indexed by 'row'"):
        assert part in text


def test_many_frames_share_one_budget(describe):
    frames = {f"f{n}": pd.DataFrame(np.zeros((1, 200))) for n in range(30)}
    text = "".join(each.text for each in describe(frames, samples=True))
    assert len(text) <= 8100
    assert "10 more variables" in text


@pytest.mark.parametrize(
    ("value", "part"),
    [
        (np.arange(12.0).reshape(3, 4), "shape (3, 4) and type float64. A sample"),
        (np.array(5), "shape ()"),
        (pd.Series([1, 2], name="n"), "Series with 2 rows and 1 column"),
        (pd.DataFrame(), "0 rows and 0 columns"),
        (list(range(10**5)), "length 100000, shown in part"),
        (0.25, "float: 0.25"),
        (object(), "is a object."),
    ],
)
def test_other_values_are_described_briefly(value, part, text_of):
    assert part in text_of(value)


def test_figures_and_images_are_attached_unless_only_schemas_are_shared(tmp_path, describe):
    picture = PIL.Image.new("CMYK", (8, 8))
    picture.save(tmp_path / "a.jpg")
    variables = {"figure": Figure(), "picture": picture, "path": tmp_path / "a.jpg"}
    kinds = [each.image.media_type for each in describe(variables, samples=True)]
    assert kinds == ["image/png", "image/png", "image/jpeg"]
    assert not any(each.image for each in describe(variables, samples=False))


@pytest.mark.parametrize(("name", "kind"), [("a.webp", "webp"), ("IMG_1.JPEG", "jpeg")])
def test_an_image_file_is_known_by_its_suffix(name, kind, tmp_path, describe):
    PIL.Image.new("RGB", (8, 8)).save(tmp_path / name)
    [described] = describe({"photo": tmp_path / name}, samples=True)
    assert described.image.media_type == f"image/{kind}"


def test_a_missing_image_file_is_named(tmp_path, text_of):
    with pytest.raises(pal.ConfigurationError, match=r"gone\.png cannot be read"):
        text_of(tmp_path / "gone.png")


class Proxy:
    @property
    def __class__(self):
        raise RuntimeError("outside of a request")


class Unshowable(pd.DataFrame):
    def head(self, *_):
        raise RuntimeError("private")


@pytest.mark.parametrize(
    ("value", "error"),
    [
        (pl.LazyFrame({"a": [1]}).select("b"), 'ColumnNotFoundError: unable to find column "b"'),
        (pl.scan_csv("private.csv"), "FileNotFoundError"),
        (Unshowable(), "RuntimeError: private"),
    ],
    ids=range(3),
)
def test_a_value_that_raises_is_described_by_its_error(value, error, describe, text_of):
    assert error in text_of(value)
    assert "private" not in str(describe({"v": value}, samples=False))
    assert pal.run(scripted("ok", tools=["python"]), "Name nothing.").output == "ok"


def test_a_proxy_that_hides_its_class_does_not_fail_the_run(text_of):
    assert "outside of a request" in text_of(Proxy())
