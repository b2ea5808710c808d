import random
import re

from paladin_nb.adapters.llm.fit import fit
from paladin_nb.adapters.llm.tokens import request_tokens, text_tokens
from paladin_nb.core.messages import ToolCall, user_message
from tests.support.llm import ADD, request, results, said


def round_with(text, call_id="a"):
    asking = said(calls=(ToolCall(id=call_id, name="add"),))
    return (asking, *results(asking, text))


def turn(words):
    return (user_message("Task"), *round_with("word " * words), said("Answer"))


def test_a_request_that_fits_is_untouched():
    asked = request(history=(turn(10),))
    assert fit(asked, 4096) == (asked, ())


def test_the_oldest_turns_go_whole_and_leave_room_for_the_reply():
    history = (turn(1), turn(300), turn(301), turn(302))
    fitted, notes = fit(request(history=history), 1000)
    assert fitted.history == history[2:]
    assert notes == ("Left out 2 earlier turns to fit the model's context.",)


def test_long_results_lose_their_middles_after_the_history_has_gone():
    text = f"start {'middle ' * 5000}end"
    asked = request("Task", *round_with("short"), *round_with(text, "b"), history=(turn(5),))
    fitted, notes = fit(asked, 1000)
    head, count, tail = re.split(r"\n\[… ([\d,]+) characters cut.*\n", fitted.turn[-1].content)
    assert text.startswith(head)
    assert text.endswith(tail)
    assert len(head) + int(count.replace(",", "")) + len(tail) == len(text)
    assert fitted.turn[:-1] == asked.turn[:-1]
    assert 600 < request_tokens(fitted) <= 750
    assert [note.split()[0] for note in notes] == ["Left", "Shortened"]


def test_the_task_is_never_cut():
    asked = request("word " * 5000)
    assert fit(asked, 1000) == (asked, ())


def test_any_mix_of_results_is_brought_within_the_context():
    rng = random.Random(1)
    for _ in range(60):
        texts = [rng.choice(["word ", "3.14,", "東", " "]) * rng.randrange(3000) for _ in range(4)]
        rounds = [message for text in texts for message in round_with(text)]
        context = rng.randrange(800, 8000)
        fitted, _ = fit(request("Task", *rounds, history=(turn(200),), tools=(ADD,)), context)
        assert request_tokens(fitted) <= context - context // 4


def test_digits_cost_more_than_prose():
    assert text_tokens("39.1,18.7,181.0,3750") > 3 * text_tokens("the bird is heavy to")
