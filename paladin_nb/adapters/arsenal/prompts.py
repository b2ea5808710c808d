"""The words that tools say to a model. Records never match on them."""

PYTHON = (
    "Runs Python in the user's notebook, where their variables are already defined. Returns what "
    "was printed and the last expression's value. Figures are shown to the user."
)

UNKNOWN_TOOL = "There is no tool named {name!r}.{hint}"
REFUSED = "The user refused this call, so it did not run."
TIMED_OUT = "{name} was stopped after {seconds:g} seconds."

NO_INPUT = "No one can type an answer here, so input() cannot be used."
REBOUND = "Note: this replaced the user's variable {names}."
NEAREST_COLUMN = "Hint: `{variable}` has a column {column!r}."
COLUMNS = "Hint: the columns of `{variable}` are {columns}."
NEAREST_VARIABLE = "Hint: there is a variable `{variable}`."
ALREADY_LOADED = "Hint: read no file. The data is already loaded as {variables}."
FAILED_LINE = "The error is in line {number}: {line}"
ABRIDGED = "Note: '...' marks what was left out. The true shape is {shape}."
MORE_PRINTED = "Note: {count:,} more characters were printed and not kept."
