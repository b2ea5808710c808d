"""The words that a small model is given. Each token costs time, so they are few."""

# What a task asks for. The model begins its reply with one of these.
QUERY, CHART, BOTH, CHANGE = "Query", "Chart", "Query and chart", "Change"
OVERVIEW, MISSING, CHAT, RUN = "Overview", "No data on", "Chat", "Run"


def block(language: str, code: str) -> str:
    return f"\n```{'sql' if language == 'SQL' else 'python'}\n{code}\n```"


def _sql_first(sql: str, pandas: str) -> str:
    return QUERY + block("SQL", sql) + block("pandas", pandas)


def _pandas_first(pandas: str, sql: str) -> str:
    return QUERY + block("pandas", pandas) + block("SQL", sql)


_RULES = (
    "You turn requests about the user's tables into code. For a question, write one DuckDB query "
    "and one pandas expression that give just what is asked. The tables are loaded and tidy. "
    "If they hold nothing on the subject, say so."
)
_LIBRARY = """Table loans
book: 'Emma', 'Dune', ...
shelf: 'Poetry', 'Science', 'Crime'
pages: 32 to 1210
days_out: 1 to 90
fine: 0 to 45
lent_on: date from 2019-01-02 to 2023-12-30
card: number
Table readers
card_no: number
surname: 'Okafor', 'Lind', ...
country: 'DE', 'SE', ...
Keys: loans.card = readers.card_no

"""
_JOINED = "loans.merge(readers, left_on='card', right_on='card_no')"
# About made-up tables. Either language comes first in some, so that the model can write each of
# them without having seen the other. The pandas is a chain in the order of the work, with filters
# in `query`, since a small model cannot tell beforehand that it will need to open a bracket.
_TURNS = {
    _LIBRARY + "how many poetry books went out in March?\n(shelf = 'Poetry')": _sql_first(
        "SELECT count(*) FROM loans WHERE shelf = 'Poetry' AND month(lent_on) = 3",
        "loans.query(\"shelf == 'Poetry' and lent_on.dt.month == 3\").shape[0]",
    ),
    "and from 2020 to 2022?": _pandas_first(
        "loans.query(\"shelf == 'Poetry' and 2020 <= lent_on.dt.year <= 2022\").shape[0]",
        "SELECT count(*) FROM loans WHERE shelf = 'Poetry' AND year(lent_on) BETWEEN 2020 AND 2022",
    ),
    "Which shelf brings in the most?": _pandas_first(
        "loans.groupby('shelf')['fine'].sum().idxmax()",
        "SELECT shelf FROM loans GROUP BY shelf ORDER BY sum(fine) DESC LIMIT 1",
    ),
    "Which librarian lent the most?": f"{MISSING} librarian",
    "On what day of the week are the shortest books taken, on average?": _sql_first(
        "SELECT dayname(lent_on) AS weekday FROM loans "
        "GROUP BY weekday ORDER BY avg(pages) LIMIT 1",
        "loans.groupby(loans['lent_on'].dt.day_name())['pages'].mean().idxmin()",
    ),
    "Plot the fines by month, a line per shelf": CHART
    + block(
        "pandas",
        "loans.groupby([loans['lent_on'].dt.month, 'shelf'])['fine'].sum().unstack().plot()",
    ),
    "How much did Swedes pay in all?": _pandas_first(
        f"{_JOINED}.query(\"country == 'SE'\")['fine'].sum()",
        "SELECT sum(fine) FROM loans JOIN readers ON card = card_no WHERE country = 'SE'",
    ),
    "who borrows most often": _sql_first(
        "SELECT surname FROM loans JOIN readers ON card = card_no "
        "GROUP BY surname ORDER BY count(*) DESC LIMIT 1",
        f"{_JOINED}['surname'].value_counts().idxmax()",
    ),
    "What's in these tables?": OVERVIEW,
    "The two books kept longest on average, of those lent more than 5 times": _pandas_first(
        "loans.groupby('book')['days_out'].agg(['mean', 'size']).query(\"size > 5\")"
        "['mean'].nlargest(2)",
        "SELECT book, avg(days_out) FROM loans GROUP BY book HAVING count(*) > 5 "
        "ORDER BY avg(days_out) DESC LIMIT 2",
    ),
    "What share is kept for more than two weeks?": _sql_first(
        "SELECT avg((days_out > 14)::INT) FROM loans",
        'loans.query("days_out > 14").shape[0] / len(loans)',
    ),
    "Keep the loans with no fine as on_time": CHANGE
    + block("pandas", "on_time = loans[loans['fine'] == 0]"),
    "Typical fine for crime against science\n(shelf = 'Crime', shelf = 'Science')": _pandas_first(
        "loans.query(\"shelf in ['Crime', 'Science']\").groupby('shelf')['fine'].median()",
        "SELECT shelf, median(fine) FROM loans WHERE shelf IN ('Crime', 'Science') GROUP BY shelf",
    ),
    "What does median mean?": CHAT,
    "which book is listed right after dune?\n(book = 'Dune')": _sql_first(
        "SELECT book FROM loans WHERE row_position = "
        "(SELECT min(row_position) FROM loans WHERE book = 'Dune') + 1",
        "loans['book'].shift(-1)[loans['book'] == 'Dune'].iloc[0]",
    ),
    "Average price of a book?": f"{MISSING} price",
    "Which shelf has the biggest spread of lengths? Draw them too.": BOTH
    + block("SQL", "SELECT shelf FROM loans GROUP BY shelf ORDER BY stddev(pages) DESC LIMIT 1")
    + block("pandas", "loans.groupby('shelf')['pages'].std().idxmax()"),
    "Give loans a column with the weeks out": CHANGE
    + block("pandas", "loans['weeks_out'] = loans['days_out'] / 7"),
    "Do thick books stay out longer?": _pandas_first(
        "loans['pages'].corr(loans['days_out'])", "SELECT corr(pages, days_out) FROM loans"
    ),
    "how many more pages has Dune than Emma\n(book = 'Dune', book = 'Emma')": _sql_first(
        "SELECT (SELECT max(pages) FROM loans WHERE book = 'Dune') - "
        "(SELECT max(pages) FROM loans WHERE book = 'Emma')",
        "pages = loans.groupby('book')['pages'].max()\npages['Dune'] - pages['Emma']",
    ),
    "How many countries do readers come from?": _pandas_first(
        "readers['country'].nunique()", "SELECT count(DISTINCT country) FROM readers"
    ),
    "Which book was read fastest, in pages a day?": _pandas_first(
        "loans.assign(speed=loans['pages'] / loans['days_out'])"
        ".sort_values('speed', ascending=False)['book'].iloc[0]",
        "SELECT book FROM loans ORDER BY pages / days_out DESC LIMIT 1",
    ),
    "What was the first crime book lent?\n(shelf = 'Crime')": _pandas_first(
        "loans.query(\"shelf == 'Crime'\").sort_values('lent_on')['book'].iloc[0]",
        "SELECT book FROM loans WHERE shelf = 'Crime' ORDER BY lent_on LIMIT 1",
    ),
    "Which book had the highest fine?": _pandas_first(
        "loans.sort_values('fine', ascending=False)['book'].iloc[0]",
        "SELECT book FROM loans ORDER BY fine DESC LIMIT 1",
    ),
}
# Shown only for a typed answer, or the model would round and judge when nobody asked it to.
_TYPED_TURNS = {
    "Are the fines of loans over 7 days normal, by Shapiro-Wilk at 0.05? Round to two decimals."
    "\nGive median_fine, is_normal.": QUERY
    + block(
        "pandas",
        "values = loans[loans['days_out'] > 7]['fine'].dropna()\n"
        "{'median_fine': round(values.median(), 2), "
        "'is_normal': 'yes' if stats.shapiro(values).pvalue > 0.05 else 'no'}",
    ),
    "Do thick books stay out longer? Call it strong above 0.7. Round to three decimals.\n"
    "Give r, strength.": _sql_first(
        "SELECT round(corr(pages, days_out), 3) AS r, "
        "CASE WHEN abs(r) > 0.7 THEN 'strong' ELSE 'weak' END AS strength FROM loans",
        "r = loans['pages'].corr(loans['days_out'])\n"
        "{'r': round(r, 3), 'strength': 'strong' if abs(r) > 0.7 else 'weak'}",
    ),
}


def _lines(turns: dict[str, str]) -> list[tuple[str, str]]:
    return [line for task, said in turns.items() for line in (("user", task), ("assistant", said))]


EXAMPLES = (("system", _RULES), *_lines(_TURNS))
TYPED_EXAMPLES = _lines(_TYPED_TURNS)

NEW_TABLES = "Forget those tables. From now on there is only this:\n\n{tables}\n\n"
FIELDS = "\nGive {fields}."
DRAW = "Now only draw it."
FIX = "{fault} Write it again, corrected."

# For a task with no table.
ONE_PROGRAM = (
    (
        "system",
        "You work in a Jupyter notebook, where the user's variables are already loaded. "
        "Write Python that prints what was asked, unless no code is needed.",
    ),
    ("user", "`waits` is a list of 912 items.\n\nWhat is the longest of `waits`?"),
    ("assistant", RUN + block("pandas", "print('longest wait:', max(waits))")),
    ("user", "What is a median?"),
    ("assistant", CHAT),
    ("user", "`memo.txt` is a file (text). All of it:\nWe close at six.\n\nWhen do we close?"),
    ("assistant", CHAT),
    ("user", "What is 17% of 2340?"),
    ("assistant", RUN + block("pandas", "print(0.17 * 2340)")),
)

# For a passage that a search has found. Each request about it begins alike, so it is read once.
PASSAGE = "Passage from {place}:\n{text}\n\nQuestion: {question}\n\n"
IS_ANSWERABLE = "Can the question be answered from this passage alone? Reply Yes or No."
ANSWER_FROM_PASSAGE = "Answer in one short sentence, using the passage's own words."
IS_STATED = (
    "Does the passage itself state that, as the answer to this very question? Reply Yes or No."
)

UNSEEN = "The result is a figure, which I cannot see."
AS_JSON = "Reply with JSON of this form: {sketch}"
RESULT = "{call} returned: {output}"
USE_RESULTS = "{results}\n\nUse these results to answer this:\n\n{task}"

FUNCTIONS = (
    "You are an expert in composing functions. Call one or more of these tools to do what the "
    "user asks. If none of them fits, say so and call none.\n"
    "<tools>{tools}</tools>\n\n"
    "Reply in this format only, with an empty list if no call is needed:\n{form}"
)
CALLS = '[{"name": "tool_name", "arguments": {"argument": "value"}}, ...]'
FOUND = "(Done: {step} Result: {result})"
TOOL_RESPONSE = "<tool_response>{output}</tool_response>"
PYTHON_AS_FUNCTION = "Runs Python code, to calculate or to analyse and plot the user's data."
