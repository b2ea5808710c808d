import base64
import io
import json
import random

import pytest
from PIL import Image as Pillow

from paladin_nb.adapters.llm import wording
from paladin_nb.adapters.llm.chat import ChatCompletionsLlm
from paladin_nb.adapters.llm.scaling import MAX_BYTES, sendable
from paladin_nb.adapters.llm.vision import VisionLlm
from paladin_nb.core.messages import Image, Message, ToolCall
from tests.support.chat_server import ChatServer, Fail
from tests.support.llm import model, picture, reply_of, request, results, said


def showing(image):
    return Message(role="user", content="Look", images=(image,))


def opened(data):
    return Pillow.open(io.BytesIO(base64.b64decode(data)))


async def test_a_large_image_is_scaled_down_as_it_is_sent():
    with ChatServer("Teal") as server:
        asked = request(showing(picture((3136, 1000))))
        assert (await reply_of(model("compatible:m", server.url), asked)).notes == ()
    url = server.requests[0]["messages"][1]["content"][1]["image_url"]["url"]
    assert opened(url.partition(",")[2]).size == (1568, 500)


def test_a_small_image_keeps_its_bytes_and_gets_its_true_type():
    jpeg = picture(kind="jpeg")
    assert sendable(Image(media_type="image/png", data=jpeg.data)) == jpeg


def test_a_photo_is_turned_upright():
    exif = Pillow.Exif()
    exif[0x0112] = 6
    assert opened(sendable(picture((40, 20), "jpeg", exif=exif)).data).size == (20, 40)


def test_a_heavy_image_becomes_a_jpeg():
    noise = Pillow.frombytes("RGB", (800, 800), random.Random(1).randbytes(800 * 800 * 3))
    noise.save(saved := io.BytesIO(), format="png")
    light = sendable(
        Image(media_type="image/png", data=base64.b64encode(saved.getvalue()).decode())
    )
    assert (light.media_type, opened(light.data).format) == ("image/jpeg", "JPEG")
    assert len(base64.b64decode(light.data)) < MAX_BYTES


@pytest.mark.parametrize("data", ["not base64!", "PHN2Zy8+", picture((300, 300)).data[:120]])
async def test_an_unreadable_image_is_left_out_and_both_are_told(data):
    with ChatServer("Hm") as server:
        asked = request(showing(Image(media_type="image/png", data=data)))
        reply = await reply_of(model("compatible:m", server.url), asked)
    assert "could not be read" in reply.notes[0]
    assert server.requests[0]["messages"][1]["content"] == f"Look\n{wording.UNREADABLE_IMAGE}"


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
        notes = [(await reply_of(llm, asked)).notes for _ in range(2)]
    assert notes == [("This model cannot see images, so it was not shown one.",)] * 2
    assert server.requests[1]["messages"][1]["content"] == f"Look\n{wording.UNSEEN_IMAGE}"


async def test_the_user_is_told_once_for_each_image_a_blind_model_misses():
    asking = said(calls=(ToolCall(id="a", name="plot"),))
    turn = ("Plot", asking, *results(asking, images=(picture(),)))
    with ChatServer("Done", "Yes") as server:
        llm = VisionLlm(ChatCompletionsLlm("m", base_url=server.url), sees=False)
        assert (await reply_of(llm, request(*turn))).notes
        assert not (await reply_of(llm, request(*turn, said("Done"), "Sure?"))).notes
    assert all("cannot see it" in body for body in map(json.dumps, server.requests))
    assert "base64" not in json.dumps(server.requests)


async def test_a_blind_model_s_own_plot_is_no_cause_for_a_note():
    asking = said(calls=(ToolCall(id="a", name="python"),))
    drawn = results(asking, images=(picture(),), tool_name="python")
    with ChatServer("Done") as server:
        llm = VisionLlm(ChatCompletionsLlm("m", base_url=server.url), sees=False)
        assert not (await reply_of(llm, request("Plot", asking, *drawn))).notes
    assert "cannot see it" in json.dumps(server.requests)
