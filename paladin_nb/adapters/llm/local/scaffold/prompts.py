"""The words that a small model is given. Each token costs time, so they are few."""

CODE_RULES = (
    "You work in a Jupyter notebook, where the user's variables are already loaded. "
    "To run code, reply with one ```python block that prints what was asked. "
    "Reply in words when no code is needed."
)

# About a made-up table. Each shows one habit: printing with labels, plotting, following up,
# filtering, and answering with no code.
EXAMPLES = (
    (
        "user",
        "`trips` is a pandas DataFrame with 912 rows. Columns: 'city' (text: 'Oslo', 'Lima'), "
        "'Wait Time' (number), 'km' (number), 'paid' (text: 'card', 'cash')\n\n"
        "Which city has the longest trips? Plot distance by city.",
    ),
    (
        "assistant",
        "```python\n"
        "means = trips.groupby('city')['km'].mean()\n"
        "print('longest:', means.idxmax(), round(means.max(), 2))\n"
        "means.plot.bar(ylabel='km')\n"
        "```",
    ),
    ("user", "Output:\nlongest: Lima 8.41"),
    ("assistant", "Lima has the longest trips, with a mean of 8.41 km."),
    ("user", "And how many were paid in cash?"),
    ("assistant", "```python\nprint('cash trips:', (trips['paid'] == 'cash').sum())\n```"),
    ("user", "Output:\ncash trips: 207"),
    ("assistant", "207 trips were paid in cash."),
    ("user", "What is a median?"),
    ("assistant", "The middle value of sorted data: half the values lie below it and half above."),
    (
        "user",
        "Find the average wait in Oslo, and the correlation of wait and distance. Is it strong, "
        "meaning above 0.7? Round to three decimals.\nPrint oslo_wait, r, is_strong.",
    ),
    (
        "assistant",
        "```python\n"
        "wait = trips[trips['city'] == 'Oslo']['Wait Time'].mean()\n"
        "r = trips['Wait Time'].corr(trips['km'])\n"
        "print('oslo_wait:', round(wait, 3))\n"
        "print('r:', round(r, 3))\n"
        "print('is_strong:', 'yes' if abs(r) > 0.7 else 'no')\n"
        "```",
    ),
    ("user", "Output:\noslo_wait: 4.125\nr: 0.318\nis_strong: no"),
    ("assistant", "The average wait in Oslo is 4.125. The correlation is 0.318, so not strong."),
)

TABLE = "`{name}` is a {kind}{rows}. Columns: {columns}"
MORE_COLUMNS = "and {count} more"
TIP = "\nTip: {tip}"
CONVERT = "{column!r} is text, so start with: {code}"
PRINT_FIELDS = "\nPrint {fields}."
OUTPUT = "Output:\n{output}"
NOT_ONE_VALUE = "Error: {field} must be one value, such as a number or a name."
NOT_A_NUMBER = "Error: {field} is nan. Drop the missing values first."
FIX = "\nWrite the code again, corrected."
AS_TOLD = "\nDo as the user said: {reason}"
PRINT_ANSWER = "\nNow print the answer to the question."
GIVE_UP = "\nSay in words that this did not work, and why."
AS_JSON = "Reply with JSON of this form: {sketch}"
RESULT = "{call} returned: {output}"
USE_RESULTS = "{results}\n\nUse these results to answer this:\n\n{task}"

# The tags and the shape of a call are those that SmolLM2 was trained on.
FUNCTIONS = (
    "You are an expert in composing functions. Call one or more of these tools to do what the "
    "user asks. If none of them fits, say so and call none.\n"
    "<tools>{tools}</tools>\n\n"
    "Reply in this format only, with an empty list if no call is needed:\n"
    '<tool_call>[{{"name": "tool_name", "arguments": {{"argument": "value"}}}}, ...]</tool_call>'
)
TOOL_RESPONSE = "<tool_response>{output}</tool_response>"
PYTHON_AS_FUNCTION = "Runs Python code, to calculate or to analyse and plot the user's data."
