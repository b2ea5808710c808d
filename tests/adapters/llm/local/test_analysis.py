"""Questions about tables, with scripted programs that really run."""

import json
import sqlite3

import duckdb
import pandas as pd
import polars as pl
import pytest
from pydantic import BaseModel

import paladin_nb as pal
from tests.support.agents import typing_in
from tests.support.local import LOCAL, python, sql
from tests.support.records import notes, restart

PETS = {
    "Pet Name": ["Rex", "Tom", "Ada", "Bo", "Kit"],
    "Kind": ["Dog", "Cat", "dog ", "Dog", "Cat"],
    "Fee ($)": ["$1,200", "$30", "$45.50", None, "$10"],
    "Age": [3, 5, 7, 7, 1],
    "owner_id": [1, 1, 2, 3, 3],
}
OWNERS = {"id": [1, 2, 3], "Town": ["Ayr", "Bath", "Ayr"]}
MEAN_AGE = sql("SELECT avg(age) FROM pets"), python("pets['age'].mean()")
DOG_FEES = (
    sql("SELECT sum(fee) FROM pets WHERE kind = 'dog'"),
    python("df[df['Kind'] == 'DOG']['fee'].sum()"),
)


@pytest.fixture(autouse=True)
def pets(namespace):
    namespace["pets"] = pd.DataFrame(PETS)
    return namespace["pets"]


def planned(code):
    return python(f"# Work it out in steps\n{code}")


def ask(task, **options):
    return pal.run(LOCAL.replace(**options), task)


def test_two_programs_agree_on_a_tidy_copy_and_the_answer_says_what_was_computed(engine, namespace):
    before = {*namespace}
    engine.says(*DOG_FEES)
    result = ask("What did the dogs cost in all?")
    assert result.output == (
        "**1245.50**\n\nThis is the sum of `Fee ($)`, where `Kind = 'Dog'`. "
        "It rests on 2 of the 5 rows of `pets`. SQL and pandas agree."
    )
    assert result.doubts == []
    assert "Read 'Fee ($)' as numbers, without '$'." in notes(result)
    assert namespace["pets"].equals(pd.DataFrame(PETS))
    assert {name for name in namespace.keys() - before if name[0] != "_"} == set()


def test_neither_program_sees_the_other_and_both_are_approved_at_once(engine):
    engine.says(*MEAN_AGE)
    pal.configure(approve="ask")
    with typing_in(lambda: "y") as prompts:
        assert ask("Mean age?").output.startswith("**4.6**")
    first, second = engine.server.requests
    assert (len(prompts), first["messages"]) == (1, second["messages"])


def test_refused_code_ends_the_task(engine):
    engine.says(*MEAN_AGE)
    pal.configure(approve="ask")
    with typing_in(lambda: "n"):
        assert ask("Mean age?").output == "I could not answer this. You refused the code."


def test_a_program_cannot_change_a_table_or_read_a_file(engine, pets, tmp_path):
    (tmp_path / "other.csv").write_text("age\n99\n")
    wiping = python("pets.drop(pets.index[1:], inplace=True)\npets['age'] = 0\nlen(pets)")
    reading = sql(f"SELECT max(age) FROM '{tmp_path}/other.csv'")
    engine.says(reading, sql("SELECT count(*) / 5 FROM pets"), wiping)
    ask("How old?")
    assert "There is no table" in engine.told(1)
    assert pets.equals(pd.DataFrame(PETS))


def test_a_third_program_settles_a_disagreement(engine):
    engine.says(MEAN_AGE[0], python("pets['age'].median()"), planned("pets['age'].mean()"))
    result = ask("Mean age?")
    assert (result.output[:7], result.doubts) == ("**4.6**", [])


def test_if_none_agree_each_result_is_in_the_doubt(engine):
    others = planned("pets['age'].max()"), sql("SELECT min(age) FROM pets")
    engine.says(MEAN_AGE[0], python("pets['age'].median()"), *others)
    result = ask("Mean age?")
    assert "No second program confirms it" in result.output
    assert result.doubts[0].startswith("The computations disagree: SQL gave 4.6, but pandas gave 5")


def test_a_value_that_is_in_no_row_is_fed_back_and_is_never_a_count_of_none(engine):
    query = sql("SELECT count(*) FROM pets WHERE kind = 'Emu'")
    frame = python("(pets['kind'] == 'Emu').sum()")
    engine.says(query, query, query, frame, frame, frame)
    assert ask("How many emus?").output == "The tables cannot tell: no row has `Kind` = `Emu`."
    assert "No row has kind = 'Emu'." in engine.told(1)


def test_the_model_may_say_that_a_subject_is_missing_only_if_it_is(engine):
    engine.says("No data on colour")
    said = ask("Which colour is most often missing at each age?").output
    assert said == "The tables cannot tell: I found nothing on “colour” in `pets`."
    assert not engine.may_write("No data on age")


def test_no_table_lacks_data_on_its_gaps(engine):
    gaps = sql("SELECT count(*) FROM pets WHERE fee IS NULL"), python("pets['fee'].isna().sum()")
    engine.says("No data on missing", *gaps)
    assert ask("What amount of fees is missing?").output.startswith("**1**")
    assert not engine.may_write("No data on amount", 1)


@pytest.mark.parametrize(
    ("question", "term", "is_doubted"),
    [
        ("What profit do the fees make?", "- 45.5", True),
        ("Add up the fees less 45.50 each", "- 45.5", False),
        ("Add up the fees with 19% on top", "* 1.19", False),
        ("Add up the fees in thousands", "/ 1000.0", False),
    ],
)
def test_a_sum_with_a_number_that_nobody_gave_is_a_doubt(engine, question, term, is_doubted):
    engine.says(sql(f"SELECT sum(fee {term}) FROM pets"), python(f"(pets['fee'] {term}).sum()"))
    doubt = "It calculates with 45.5, which the question does not give."
    assert ask(question).doubts == [doubt] * is_doubted


def test_every_way_to_write_yes_is_counted(engine, pets):
    pets["Chipped"] = ["Y", "yes", " TRUE", "n", None]
    engine.says(
        sql("SELECT count(*) FROM pets WHERE chipped = 'Yes'"),
        python("(pets['chipped'] == 'yes').sum()"),
    )
    result = ask("How many are chipped?")
    assert (result.output[:5], result.doubts) == ("**3**", [])


@pytest.mark.parametrize("unit", ["us", "ns"])
def test_a_date_is_answered_as_a_date_whatever_its_unit(engine, pets, unit):
    pets["born"] = pd.date_range("2020-03-01", periods=5, unit=unit)
    engine.says(sql("SELECT max(born) FROM pets"), python("pets['born'].max()"))
    result = ask("When was the last one born?")
    assert (result.output[:14], result.doubts) == ("**2020-03-05**", [])


def test_groups_come_in_one_order_so_that_their_record_matches_anywhere(engine, namespace):
    namespace["pets"] = pd.DataFrame({"age": [*range(25, 0, -1)] * 2})
    engine.says(sql("SELECT age, count(*) FROM pets GROUP BY age"), python("pets.value_counts()"))
    lines = ask("Count them by age.").output.splitlines()
    assert lines[2:27] == [f"| {age} | 2 |" for age in range(1, 26)]


def test_a_tie_is_a_doubt(engine):
    engine.says(
        sql("SELECT pet_name FROM pets ORDER BY age DESC LIMIT 1"),
        python("pets.loc[pets['age'].idxmax(), 'pet_name']"),
    )
    [doubt] = ask("Which pet is oldest?").doubts
    assert doubt in ("There is a tie: Ada; Bo.", "There is a tie: Bo; Ada.")


def test_many_rows_for_one_answer_are_fed_back(engine):
    engine.says(
        sql("SELECT pet_name FROM pets"),
        python("pets.loc[pets['age'].idxmin(), 'pet_name']"),
        sql("SELECT pet_name FROM pets ORDER BY age LIMIT 1"),
    )
    assert ask("Which pet is youngest?").output.startswith("**Kit**")
    assert "5 rows, where one was asked for" in engine.told()


def test_a_second_table_is_shown_only_if_it_is_needed(engine, namespace):
    namespace["owners"] = pd.DataFrame(OWNERS)
    engine.says(*MEAN_AGE)
    ask("Mean age?")
    assert "owners" not in engine.told()
    engine.says(
        sql("SELECT count(*) FROM pets JOIN owners ON owner_id = id WHERE town = 'Ayr'"),
        python("(pets.merge(owners, left_on='owner_id', right_on='id')['town'] == 'Ayr').sum()"),
    )
    assert ask("How many pets live in ayr?").output.startswith("**4**")
    assert "Keys: pets.owner_id = owners.id" in engine.told()
    assert "(owners.town = 'Ayr')" in engine.told()


RAIN = {"precipitation": [0.0, 2.5, 4.0]}
TOTAL_RAIN = sql("SELECT sum(precipitation) FROM weather"), python("weather['precipitation'].sum()")


def test_a_subject_that_one_table_lacks_is_looked_for_in_the_next(engine, namespace):
    namespace["weather"] = pd.DataFrame(RAIN)
    wrong = python("weather['precipitation'].max()")
    engine.says("No data on rain", TOTAL_RAIN[0], wrong, planned("weather['precipitation'].sum()"))
    result = ask("How much rain fell?")
    assert (result.output[:7], result.doubts) == ("**6.5**", [])


def test_a_new_table_is_found_after_questions_about_another(engine, namespace):
    engine.says(*MEAN_AGE, "No data on precipitation", *TOTAL_RAIN)
    ask("Mean age in `pets`?", memory=True)
    namespace["weather"] = pd.DataFrame(RAIN)
    result = ask("What is the total precipitation?", memory=True)
    assert (result.output[:7], result.doubts) == ("**6.5**", [])


@pytest.mark.parametrize(
    ("task", "searched"), [("Any snow?", ["pets", "weather"]), ("Any snow in pets?", ["pets"])]
)
def test_a_missing_subject_names_each_table_that_was_searched(engine, namespace, task, searched):
    namespace["weather"] = pd.DataFrame(RAIN)
    engine.says(*["No data on snow"] * len(searched))
    assert ask(task).output.endswith(f"“snow” in `{'` and `'.join(searched)}`.")


def test_a_guess_between_tables_is_a_doubt_until_one_is_named(engine, namespace, pets):
    namespace["adopted"] = pets.head(2)
    engine.says(*MEAN_AGE * 3)
    tasks = ("Mean age?", "Mean age in `pets`?", "And the mean age again?")
    assert [ask(task, memory=True).doubts for task in tasks] == [
        [
            "The task names no table, so I took `pets` and not `adopted`. "
            "Name the one you mean in backticks."
        ],
        [],
        [],
    ]


@pytest.mark.parametrize(
    ("query", "said"),
    [
        (
            "SELECT kind FROM pets GROUP BY kind ORDER BY avg(age) DESC LIMIT 1",
            "the `Kind` for which the mean of `Age` is highest.",
        ),
        (
            "SELECT kind, count(*) AS n FROM pets GROUP BY kind ORDER BY n DESC LIMIT 1",
            "the `Kind` for which the number of rows is highest, with the number of rows.",
        ),
        (
            "SELECT pet_name FROM pets WHERE age > 1 ORDER BY age LIMIT 1",
            "`Pet Name` of the row for which `Age` is lowest, where `Age > 1`.",
        ),
        (
            "SELECT pet_name FROM pets ORDER BY age LIMIT 1 OFFSET 1",
            "`Pet Name`, ordered by `Age` upwards, skipping 1 and keeping the next.",
        ),
    ],
)
def test_the_answer_says_which_of_a_ranking_it_took(engine, query, said):
    taken = "pets.query('age == 3')['kind' if 'GROUP' in {!r} else 'pet_name'].iloc[0]"
    engine.says(sql(query), python(taken.format(query)))
    assert f"This is {said} " in ask("Which one?").output


@pytest.mark.parametrize(
    ("task", "condition", "doubts"),
    [
        ("How many came in 2021?", "age > 0", ["The program leaves out the year 2021."]),
        ("How many came after 2019?", "age > 0", []),
        ("How many came after 2020?", "year(came) >= 2021", []),
        ("How many came for $2021?", "age > 0", []),
    ],
)
def test_a_year_that_both_programs_leave_out_is_a_doubt(engine, pets, task, condition, doubts):
    pets["came"] = ["2020-01-05", "2021-03-01", "2021-07-09", "2022-02-02", "2022-12-30"]
    query = sql(f"SELECT count(*) FROM pets WHERE {condition}")
    count = python(f"len(pets.query('{condition.replace('year(came)', 'came.dt.year')}'))")
    engine.says(*([query] * 3 + [count] * 3 if doubts else [query, count]))
    assert ask(task).doubts == doubts


def test_a_join_that_drops_rows_is_a_doubt_though_both_programs_agree(engine, namespace):
    namespace["owners"] = pd.DataFrame(OWNERS)[:2]
    engine.says(
        sql("SELECT avg(age) FROM pets JOIN owners ON owner_id = id"),
        python("pets.merge(owners, left_on='owner_id', right_on='id')['age'].mean()"),
    )
    [doubt] = ask("Mean age of pets with owners?").doubts
    assert doubt == "The join loses or repeats rows: it gives 3, and pets has 5 and owners has 2."


def test_a_value_that_did_not_convert_is_a_doubt(engine, pets):
    pets.loc[3, "Fee ($)"] = "ask"
    engine.says(*DOG_FEES)
    [doubt] = ask("What did the dogs cost in all?").doubts
    assert doubt == "1 value of 'Fee ($)', such as 'ask', did not convert and went uncounted."


def test_with_share_schema_no_value_reaches_the_model(engine):
    pal.configure(share="schema")
    absent = sql("SELECT sum(fee) FROM pets WHERE kind = 'hound'")
    engine.says(absent, *DOG_FEES)
    assert ask("What did the dogs cost in all?").output.startswith("**1245.50**")
    told = " ".join(engine.told(number) for number in range(3))
    assert "fee: number" in told
    assert not any(value in told for value in ("Rex", "Cat", "Dog", "1200", "1,200"))


def test_a_follow_up_starts_from_the_last_programs(engine):
    engine.says(*MEAN_AGE, sql("SELECT max(age) FROM pets"), python("pets['age'].max()"))
    ask("Mean age?", memory=True)
    assert ask("and the highest?", memory=True).output.startswith("**7**")
    assert "SELECT avg(age) FROM pets" in engine.server.requests[-1]["messages"][-2]["content"]


def in_sqlite(frame):
    connection = sqlite3.connect(":memory:")
    frame.to_sql("pets", connection, index=False)
    return connection


def in_duckdb(frame):
    connection = duckdb.connect()
    connection.from_df(frame).create("pets")
    return connection


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("pets", lambda frame: pl.DataFrame(PETS)),
        ("shop", in_sqlite),
        ("shop", in_duckdb),
    ],
    ids=["polars", "SQLite", "DuckDB"],
)
def test_other_kinds_of_table_take_the_same_way(engine, namespace, name, make):
    namespace[name] = make(namespace.pop("pets"))
    engine.says(*DOG_FEES)
    result = ask(f"What did the dogs in `{name}` cost in all?")
    assert (result.output[:11], result.doubts) == ("**1245.50**", [])


def test_a_csv_file_takes_the_same_way(engine, namespace):
    namespace.pop("pets").to_csv("pets.csv", index=False, sep=";")
    engine.says(*DOG_FEES)
    assert ask("What did the dogs in `pets.csv` cost in all?").output.startswith("**1245.50**")


def test_a_typed_answer_is_read_from_the_result(engine):
    class Ages(BaseModel):
        oldest: int
        mean: float

    engine.says(
        sql("SELECT avg(age) AS mean, max(age) AS oldest FROM pets"),
        python("{'oldest': pets['age'].max(), 'mean': pets['age'].mean()}"),
    )
    result = ask("Sum up the ages.", output=Ages)
    assert (result.value, result.doubts) == (Ages(oldest=7, mean=4.6), [])


def test_a_change_runs_once_and_the_answer_says_what_exists(engine, namespace, pets):
    engine.says(python("dear = pets[pets['fee'] > 40]", "Change"))
    assert ask("Keep the pets over 40 as dear").output == "`dear` now has 2 rows and 5 columns."
    assert [*namespace["dear"]["Pet Name"]] == ["Rex", "Ada"]
    engine.says(python("pets['months'] = pets['age'] * 12", "Change"))
    assert "`pets['months']` now holds 5 values" in ask("Add the age in months").output
    assert pets.drop(columns="months").equals(pd.DataFrame(PETS))


def test_a_question_may_not_be_taken_for_a_change(engine):
    engine.says(*MEAN_AGE)
    ask("What is the mean age?")
    assert not engine.may_write(python("pets['age'] = 0", "Change"), 0)


def test_a_figure_is_not_described(engine):
    engine.says(python("pets['age'].plot()", "Chart"), "Chat")
    said = ask("Plot the ages", memory=True).output
    assert said.startswith("I drew a figure from `Age` in `pets` (5 rows). I cannot see it")
    assert "which I cannot see" in ask("What does the plot show?", memory=True).output


def test_words_about_a_table_with_no_code_are_a_doubt(engine):
    engine.says("Chat", "They are young.")
    assert ask("Are the pets young?").doubts[0].startswith("No code ran")


def test_a_filter_in_a_text_has_its_names_and_values_mended(engine):
    engine.says(DOG_FEES[0], python("pets.query(\"`Kind` == 'DOG'\")['fee'].sum()"))
    result = ask("What did the dogs cost in all?")
    assert (result.output[:11], result.doubts) == ("**1245.50**", [])


def test_a_change_with_a_filter_in_a_text_runs_under_the_users_names(engine, namespace):
    engine.says(python("dear = pets.query(\"fee > 40 and pet_name != 'Ada'\")", "Change"))
    ask("Keep the pets over 40 but for Ada as dear")
    assert [*namespace["dear"]["Pet Name"]] == ["Rex"]


def test_a_program_that_makes_the_variable_asked_for_is_a_change(engine, namespace):
    engine.says(sql("SELECT * FROM pets WHERE age > 4"), python("old = pets[pets['age'] > 4]"))
    assert ask("Put the pets over 4 into old").output == "`old` now has 3 rows and 5 columns."
    assert len(namespace["old"]) == 3


def test_a_gap_is_not_one_of_the_different_values(engine):
    engine.says(sql("SELECT count(DISTINCT fee) FROM pets"), python("len(pets['fee'].unique())"))
    result = ask("How many different fees?")
    assert (result.output[:5], result.doubts) == ("**4**", [])


def test_a_column_of_a_table_that_is_not_joined_is_fed_back(engine, namespace):
    namespace["owners"] = pd.DataFrame(OWNERS)
    engine.says(
        sql("SELECT count(*) FROM pets WHERE town = 'Ayr'"),
        sql("SELECT count(*) FROM pets JOIN owners ON owner_id = id WHERE town = 'Ayr'"),
        python("(pets.merge(owners, left_on='owner_id', right_on='id')['town'] == 'Ayr').sum()"),
    )
    assert ask("How many pets live in Ayr?").output.startswith("**4**")
    assert "town is in owners, which it must join" in engine.told(1)


def test_a_share_is_also_given_as_the_percentage_that_was_asked_for(engine):
    share = sql("SELECT avg((age > 4)::INT) FROM pets"), python("(pets['age'] > 4).mean()")
    engine.says(*share)
    assert ask("What percentage is over 4?").output.startswith("**0.6**, which is 60%\n")


def test_a_conclusion_in_a_print_is_not_part_of_the_answer(engine):
    engine.says(MEAN_AGE[0], python("print(f\"They are very old: {pets['age'].mean()}\")"))
    result = ask("Mean age?")
    assert (result.output[:7], result.doubts) == ("**4.6**", [])
    assert "very old" not in result.steps[0].output


def test_a_long_program_is_not_written_again_and_its_answer_has_a_doubt(engine):
    steps = "".join(f"step_{n} = pets['age'] + {n}\n" for n in range(12))
    engine.says(sql("SELECT max(age) FROM pets"), python(steps + "step_0.mean()"))
    assert ask("Mean age?").doubts == [
        "The computations disagree: SQL gave 7, but pandas gave 4.6."
    ]


def test_an_overview_is_computed_by_code_alone(engine):
    engine.says("Overview")
    assert "| Fee (\\$) | number | 1 | 4 |" in ask("What is in pets?").output


def test_an_answer_replays_with_its_doubt_and_a_live_follow_up_starts_from_it(engine, pets):
    pets.loc[3, "Fee ($)"] = "ask"
    restart()
    engine.says(*DOG_FEES)
    live = ask("What did the dogs cost in all?", memory=True)
    restart()
    replayed = ask("What did the dogs cost in all?", memory=True)
    assert (replayed.output, replayed.doubts, len(live.doubts)) == (live.output, live.doubts, 1)
    engine.says(*MEAN_AGE)
    ask("and their age?", memory=True)
    assert "SELECT SUM(fee)" in engine.server.requests[-1]["messages"][-2]["content"]


def test_a_record_is_not_replayed_on_other_data(engine, pets):
    restart()
    engine.says(*MEAN_AGE)
    ask("Mean age?")
    restart("strict")
    pets.loc[0, "Age"] = 4
    with pytest.raises(pal.ReplayMiss):
        ask("Mean age?")


def test_an_export_has_the_conversions_and_needs_only_the_frame(engine, capsys):
    engine.says(*DOG_FEES)
    code = pal.export(ask("What did the dogs cost in all?"))
    capsys.readouterr()
    exec(code, {"pets": pd.DataFrame(PETS)})
    assert capsys.readouterr().out.count("1245.5") == 2


def test_a_method_is_not_taken_for_the_column_of_its_name(engine, pets):
    pets["sum"] = 1
    engine.says(python("pets.groupby('kind')['age'].sum().plot()", "Chart"))
    assert "from `Kind`, `Age` in `pets`" in ask("Plot the ages by kind").output


@pytest.mark.parametrize(
    "program",
    [
        "top = pets['fee'].max()\npets.query('fee == top')['age']",
        "fee = pets['fee'].max()\npets.query('fee == @fee')['age']",
        "pets.query('fee == pets.fee.max() and pet_name.str.count(\"@\") == 0')['age']",
    ],
)
def test_a_filter_in_a_text_may_use_a_variable(engine, program):
    engine.says(sql("SELECT age FROM pets ORDER BY fee DESC LIMIT 1"), python(program))
    result = ask("How old is the dearest?")
    assert (result.output[:5], result.doubts) == ("**3**", [])


def test_a_join_that_gives_no_row_is_not_reported_as_a_value_that_no_row_has(engine, namespace):
    namespace["owners"] = pd.DataFrame(OWNERS)
    query = "SELECT avg(age) FROM pets JOIN owners ON owner_id = id{} WHERE town = 'Ayr'"
    joined = "pets.merge(owners, left_on='owner_id', right_on='id')"
    engine.says(
        sql(query.format(" + 9")),
        python(f"{joined}.query(\"town == 'Ayr'\")['weight'].mean()"),
        sql(query.format("")),
        python(f"{joined}.query(\"town == 'Ayr'\")['age'].mean()"),
    )
    assert ask("Mean age in Ayr?").output.startswith("**4**")
    assert "The join loses or repeats rows: it gives 0" in engine.told(2)


@pytest.mark.parametrize(("column", "doubts"), [("age", 0), ("weight", 1)])
def test_that_no_row_matches_is_in_doubt_unless_both_programs_find_so(engine, column, doubts):
    frame = python(f"pets.query('age > 9')['{column}'].mean()")
    engine.says(sql("SELECT avg(age) FROM pets WHERE age > 9"), frame)
    result = ask("Mean age of those over 9?")
    assert result.output == "The tables cannot tell: no row has `Age > 9`."
    assert len(result.doubts) == doubts


def test_a_column_may_be_called_by_the_users_own_name_anywhere(engine):
    engine.says(
        sql("SELECT count('Fee ($)') FROM pets"),
        python("pets['Fee ($)'] = pets['Fee ($)'] * 2\npets['Fee ($)'].count()"),
    )
    result = ask("How many have a 'Fee ($)', whatever their Age?")
    assert (result.output[:5], result.doubts) == ("**4**", [])
    assert engine.told().endswith("How many have a fee, whatever their Age?")


def test_after_two_failures_the_one_result_is_given_with_a_doubt(engine):
    engine.says(MEAN_AGE[0], python("pets['years'].mean()"), python("pets['span'].mean()"))
    assert ask("Mean age?").doubts == ["Only SQL gave a result, so nothing confirms it."]


def test_of_results_that_disagree_the_one_that_came_twice_is_given(engine):
    others = planned("pets['age'].sum() / 5"), sql("SELECT min(age) FROM pets")
    engine.says(sql("SELECT max(age) FROM pets"), MEAN_AGE[1], *others)
    result = ask("Mean age?")
    assert (result.output[:7], len(result.doubts)) == ("**4.6**", 1)


class Spread(BaseModel):
    top_age: float
    mean_age: float


@pytest.mark.parametrize(
    "query", ["SELECT mean(age), max(age) FROM pets", "SELECT avg(age), max(age) AS top FROM pets"]
)
def test_a_field_is_found_by_a_word_of_its_own_and_not_by_its_place(engine, query):
    engine.says(sql(query), python("[pets['age'].mean(), pets['age'].max()]"))
    result = ask("Sum up the ages.", output=Spread)
    assert (result.value, result.doubts) == (Spread(top_age=7, mean_age=4.6), [])


def test_fields_that_the_result_does_not_name_are_a_doubt(engine):
    engine.says(
        sql("SELECT avg(age), max(age) FROM pets"),
        python("[pets['age'].mean(), pets['age'].max()]"),
        '{"top_age": 7, "mean_age": 4.6}',
    )
    doubts = ask("Sum up the ages.", output=Spread).doubts
    assert "The model, not the code, put the result into the output type." in doubts


@pytest.mark.parametrize("output", [None, Spread])
def test_a_program_that_gives_half_of_the_answer_does_not_confirm_it(engine, output):
    both = sql("SELECT avg(age) AS mean_age, min(age) AS top_age FROM pets")
    again = planned("pets['age'].sum() / 5")
    more = [python("pets.age.mean()"), again] if output else [again, both, again]
    engine.says(both, MEAN_AGE[1], *more)
    assert "disagree" in ask("Mean and highest age?", output=output).doubts[0]


def test_the_s_of_a_possessive_is_not_a_value(engine, pets):
    pets["Size"] = ["S", "M", "S", "L", "S"]
    engine.says(*MEAN_AGE)
    assert ask("What is a pet's mean age?").doubts == []


def test_an_import_in_one_program_does_not_stand_for_the_others(engine):
    engine.says(MEAN_AGE[0], python("import pandas as pd\npd.Series(pets['age']).mean()"))
    assert ask("Mean age?").doubts == []


def test_an_import_never_replaces_a_variable(engine, namespace):
    namespace["stats"] = stats = namespace.pop("pets")
    engine.says(python("old = stats[stats['age'] > np.mean(stats.age)]", "Change"))
    assert ask("Keep the older ones as old").output == "`old` now has 3 rows and 5 columns."
    assert namespace["stats"] is stats


@pytest.mark.parametrize(
    "change",
    ["pets = pets[pets['age'] > 1]", "pets.query('age > 1', inplace=True)", "pets['age'] = 2"],
)
def test_a_table_loses_nothing_unless_the_task_names_it(engine, namespace, change):
    query = sql("SELECT avg(age) FROM pets WHERE age > 1")
    engine.says(python(change, "Change"), query, python("pets.query('age > 1')['age'].mean()"))
    result = ask("now leave out the youngest")
    assert result.output.startswith("**5.5**")
    assert result.doubts == ["I left `pets` as it is. To have it changed, name it in the task."]
    assert namespace["pets"].equals(pd.DataFrame(PETS))
    engine.says(python(change, "Change"))
    ask("Leave the youngest out of pets")
    assert not namespace["pets"].equals(pd.DataFrame(PETS))


def test_a_subtask_is_asked_its_own_step_and_has_failed_if_the_tables_cannot_tell(engine):
    descriptions = ["Find the mean age.", "Find the mean weight."]
    steps = [
        {"id": id, "description": text, "expected_output": "a number", "needs": [*range(1, id)]}
        for id, text in enumerate(descriptions, 1)
    ]
    engine.says(json.dumps({"steps": steps}), *MEAN_AGE, "No data on weight", "The age is 4.6.")
    result = ask("In `pets`, tell me two things.", max_loops="auto")
    assert [each.completed for each in result.plan.subtasks] == [True, False]
    assert "which failed: The tables cannot tell" in result.doubts[0]
    assert "two things" not in engine.told(1)
    assert "Result: 4.6" in engine.told(3)
    for id, needs in [(1, [1]), (2, [])]:
        assert not engine.may_write(
            json.dumps({"steps": [steps[0] | {"id": id, "needs": needs}]}), 0
        )
    assert not engine.may_write(json.dumps({"steps": [steps[0], steps[1] | {"needs": [2]}]}), 0)


def test_a_subtask_is_not_held_to_the_value_that_the_step_before_it_named(engine):
    steps = [
        {"id": id, "description": text, "expected_output": "a number", "needs": [*range(1, id)]}
        for id, text in enumerate(["Count the Dog rows.", "Count the Cat rows."], 1)
    ]
    engine.says(json.dumps({"steps": steps}))
    for kind in ("Dog", "Cat"):
        condition = f"kind == '{kind}'"
        engine.says(
            sql(f"SELECT count(*) FROM pets WHERE {condition}"),
            python(f'len(pets.query("{condition}"))'),
        )
    engine.says("There are 3 and 2.")
    result = ask("In `pets`, count both kinds.", max_loops="auto")
    assert [each.result[:5] for each in result.plan.subtasks] == ["**3**", "**2**"]
    assert engine.told(3).endswith("(kind = 'Cat')")
    assert result.doubts == []
