import base64
import io
import json
import random

import pytest
from PIL import Image as Pillow

import paladin_nb as pal
from tests.support.chat_server import ChatServer, Fail
from tests.support.llm import image, model, picture, reply_of, request, results, said

UNREADABLE = "[An image belongs here, but it could not be read.]"
UNSEEN = "[An image belongs here, but you cannot see it. Do not guess what it shows.]"


def showing(shown):
    return pal.Message(role="user", content="Look", images=(shown,))


def opened(data):
    return Pillow.open(io.BytesIO(base64.b64decode(data)))


async def as_sent(shown):
    with ChatServer("Teal") as server:
        asked = request(showing(shown))
        assert (await reply_of(model("compatible:m", server.url), asked)).doubts == ()
    url = server.requests[0]["messages"][1]["content"][1]["image_url"]["url"]
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return image(data, media_type)


async def blind_model(server):
    """A model that has refused an image. The server forgets that exchange."""
    server.add(Fail(400, "image input is not supported"), "I cannot see it.")
    await reply_of(llm := model("compatible:m", server.url), request(showing(picture())))
    server.requests.clear()
    return llm


async def test_a_large_image_is_scaled_down_as_it_is_sent():
    assert opened((await as_sent(picture((3136, 1000)))).data).size == (1568, 500)


async def test_a_small_image_keeps_its_bytes_and_gets_its_true_type():
    jpeg = picture(kind="jpeg")
    assert await as_sent(image(jpeg.data)) == jpeg


async def test_a_photo_is_turned_upright():
    exif = Pillow.Exif()
    exif[0x0112] = 6
    assert opened((await as_sent(picture((40, 20), "jpeg", exif=exif))).data).size == (20, 40)


async def test_a_heavy_image_becomes_a_jpeg():
    noise = Pillow.frombytes("RGB", (800, 800), random.Random(1).randbytes(800 * 800 * 3))
    noise.save(saved := io.BytesIO(), format="png")
    light = await as_sent(image(base64.b64encode(saved.getvalue()).decode()))
    assert (light.media_type, opened(light.data).format) == ("image/jpeg", "JPEG")
    assert len(base64.b64decode(light.data)) < 1_500_000


@pytest.mark.parametrize("data", ["not base64!", "PHN2Zy8+", picture((300, 300)).data[:120]])
async def test_an_unreadable_image_is_left_out_and_both_are_told(data):
    with ChatServer("Hm") as server:
        asked = request(showing(image(data)))
        reply = await reply_of(model("compatible:m", server.url), asked)
    assert "could not be read" in reply.doubts[0]
    assert server.requests[0]["messages"][1]["content"] == f"Look\n{UNREADABLE}"


@pytest.mark.parametrize(
    "refusal",
    [
        Fail(400, "unknown variant `image_url`, expected `text`"),
        Fail(404, "No endpoints found that support image input"),
        Fail(500, "image input is not supported"),
    ],
)
async def test_a_model_that_refuses_images_is_told_and_so_is_the_user(refusal):
    with ChatServer(refusal, "I cannot see it.", "Still not.") as server:
        llm, asked = model("compatible:m", server.url), request(showing(picture()))
        doubts = [(await reply_of(llm, asked)).doubts for _ in range(2)]
    assert doubts == [("This model cannot see images, so it was not shown one.",)] * 2
    assert server.requests[1]["messages"][1]["content"] == f"Look\n{UNSEEN}"


async def test_the_user_is_told_once_for_each_image_a_blind_model_misses():
    asking = said(calls=(pal.ToolCall(id="a", name="plot"),))
    turn = ("Plot", asking, *results(asking, images=(picture(),)))
    with ChatServer() as server:
        llm = await blind_model(server)
        server.add("Done", "Yes")
        assert (await reply_of(llm, request(*turn))).doubts
        assert not (await reply_of(llm, request(*turn, said("Done"), "Sure?"))).doubts
    assert all("cannot see it" in body for body in map(json.dumps, server.requests))
    assert "base64" not in json.dumps(server.requests)


async def test_a_blind_model_s_own_plot_is_no_cause_for_a_note():
    asking = said(calls=(pal.ToolCall(id="a", name="python"),))
    drawn = results(asking, images=(picture(),), tool_name="python")
    with ChatServer() as server:
        llm = await blind_model(server)
        server.add("Done")
        reply = await reply_of(llm, request("Plot", asking, *drawn))
    assert reply.notes + reply.doubts == ()
    assert "cannot see it" in json.dumps(server.requests)
