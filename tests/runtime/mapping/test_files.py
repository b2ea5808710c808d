"""Cells that hold images and documents."""

import base64
import io
from pathlib import Path

import pandas
import polars
import pytest
from PIL import Image

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
from tests.support.chat_server import ChatServer, Fail
from tests.support.documents import SCAN, pdf, write
from tests.support.maps import agent, answering, asked, texts, values
from tests.support.records import restart

COLOURS = {(255, 0, 0): "red", (0, 0, 255): "blue"}


def painted(colour):
    return Image.new("RGB", (8, 8), colour)


def saved(colour, name=None):
    painted(colour).save(path := Path(name or f"{colour}.png"))
    return path


def seeing():
    def colours(request):
        opened = (Image.open(io.BytesIO(base64.b64decode(i.data))) for i in request.turn[0].images)
        return " ".join(COLOURS[each.convert("RGB").getpixel((0, 0))] for each in opened)

    return ScriptedLlm(otherwise=colours, recorded=True)


@pytest.mark.parametrize("library", [pandas, polars])
@pytest.mark.parametrize(
    "cell",
    [
        painted,
        saved,
        lambda colour: saved(colour, f"{colour}.TIFF"),
        lambda colour: saved(colour).read_bytes(),
        lambda colour: {"bytes": saved(colour).read_bytes(), "path": None},
    ],
)
def test_an_image_is_attached_with_no_name_and_equal_ones_are_asked_once(library, cell):
    frame = library.DataFrame({"photo": [*map(cell, ["red", "blue", "red"])]})
    mapped = pal.map_rows(agent(llm := seeing()), frame, "What colour is {photo}?")
    assert mapped["output"].to_list() == ["red", "blue", "red"]
    assert len(llm.requests) == 2
    assert {*asked(llm)} == {"`image 1` is attached, as number 1.\n\nWhat colour is `image 1`?"}


def test_several_images_keep_their_order_and_reach_every_member():
    frame = pandas.DataFrame({"a": [painted("blue")], "b": [[saved("red"), saved("blue")]]})
    team = pal.Phalanx([agent(seeing(), name=name) for name in "xy"])
    assert pal.map_rows(team, frame, "{b} or {a}").output[0].count("red blue blue") == 2


def test_a_record_matches_on_what_an_image_shows():
    def run(mode, cell, model):
        restart(mode)
        pal.configure(model=model) if model else None
        return pal.map_rows(agent(None), texts(cell), "{text}").output[0]

    assert run("auto", saved("red", "a.png"), seeing()) == "red"
    assert run("auto", saved("red", "b.bmp"), None) == run("strict", painted("red"), None) == "red"
    with pytest.raises(pal.ReplayMiss):
        run("strict", saved("blue", "a.png"), None)


def test_a_missing_or_damaged_image_fails_its_row_alone():
    cells = saved("red"), Path("gone.png"), write("torn.png", b"\x89PNG")
    mapped = pal.map_rows(agent(llm := seeing()), texts(*cells), "{text}")
    assert values(mapped.output) == ["red", None, None]
    assert "gone.png cannot be read" in mapped.error[1]
    assert "damaged" in mapped.error[2]
    assert len(llm.requests) == 1


def test_a_model_that_cannot_see_is_refused():
    frame = texts(painted("red"), painted("blue"))
    with pytest.raises(pal.ModelUnavailable, match="local cannot see"):
        pal.map_rows(agent("local"), frame, "{text}")
    with (
        ChatServer(lambda body: Fail(400, "This model does not support images.")) as server,
        pytest.raises(pal.ModelUnavailable, match="did not accept an image"),
    ):
        pal.map_rows(agent("compatible:m", base_url=server.url), frame, "{text}", concurrency=1)
    assert len(server.requests) == 1


def test_a_file_s_name_is_sent_if_that_is_asked_for_and_text_never_opens_a_file(capsys):
    pal.map_rows(agent(llm := answering()), texts(saved("red")), "{text!s}")
    assert capsys.readouterr().err == ""
    pal.map_rows(agent(llm), texts("red.png"), "{text}")
    assert asked(llm) == ["red.png"] * 2
    assert "gets each file's name and not the file" in capsys.readouterr().err


def test_a_document_is_its_text_unless_the_agent_has_tools_to_open_it():
    frame = texts(pdf("a.pdf", "Refunds."), pdf("b.pdf", SCAN), pdf("c.pdf", "Half.", SCAN))
    mapped = pal.map_rows(agent(llm := answering()), frame, "{text}", concurrency=1)
    assert asked(llm) == ["[page 1]\nRefunds.", "[page 1]\nHalf."]
    assert mapped.error[1] == "{text}: b.pdf was not read, because it is a scan with no text."
    assert values(mapped.doubts)[2] == "In c.pdf, page 2 is a scan or mainly a picture."
    assert pal.map_rows(agent(llm, tools=["python"]), frame, "{text}").output[0] == "A.PDF"


def test_no_file_passes_for_read_when_only_its_name_was_sent():
    cells = Path("a.docx"), [write("a.txt", "One"), None, write("b.txt", "Two")]
    mapped = pal.map_rows(agent(answering()), texts(*cells, {"bytes": None, "path": "x"}), "{text}")
    assert values(mapped.output) == ["A.DOCX", "ONE\n\nTWO", None]
    assert values(mapped.doubts)[:2] == ["The model got only the name of the file in {text}.", None]
    photos = texts([saved("blue"), saved("red")])
    assert pal.map_rows(agent(seeing()), photos, "{text[1]}").output[0] == "red"
