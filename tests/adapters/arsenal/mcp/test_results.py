import pytest

from paladin_nb.testing import call
from tests.support.mcp_servers import Run


def text(words):
    return {"type": "text", "text": words}


def blob(media_type):
    return {"type": "resource", "resource": {"uri": "x:a", "mimeType": media_type, "blob": "aGk="}}


@pytest.mark.parametrize(
    ("content", "data", "output", "printed"),
    [
        ([], None, None, ""),
        ([text("a"), text("b")], None, "a\nb", ""),
        ([text('{"n": 1}')], {"n": 1}, {"n": 1}, ""),
        ([text("1"), text("2")], {"result": [1, 2]}, [1, 2], ""),
        ([text("One found.")], {"n": 1}, {"n": 1}, "One found."),
        ([blob("text/csv")], None, "[x:a]\nhi", ""),
        ([blob("image/svg+xml")], None, "[x:a: 2 bytes of image/svg+xml, not shown]", ""),
        (
            [{"type": "audio", "mimeType": "audio/wav", "data": "aGk="}],
            None,
            "[audio: 2 bytes of audio/wav, not shown]",
            "",
        ),
    ],
)
def test_an_answer_is_told_once_and_nothing_is_dropped_unsaid(
    plain, content, data, output, printed
):
    structured = {"structuredContent": data} if data else {}
    result = Run([plain.server()], call("answer", content=content, **structured)).result
    assert (result.output, result.printed, result.images) == (output, printed, ())


def test_failures_and_malformed_answers_go_back_to_the_model(plain):
    failed, refused, malformed, picture = Run(
        [plain.server()],
        call("answer", content=[text("No such port.")], isError=True),
        call("refuse"),
        call("answer", content="words"),
        call("answer", content=[blob("image/png")]),
    ).results
    assert (failed.error, refused.error) == ("No such port.", "Not today.")
    assert (malformed.fault, len(picture.images)) == ("ProtocolError", 1)
