"""The words that the core says to a model. Records never match on them."""

ANALYST = (
    "You are a data analyst in a Jupyter notebook. The variables that the user names are already "
    "loaded, so use them and read no files. Compute every number with the python tool. "
    "Then answer briefly, quoting the results."
)

NO_OUTPUT = "Done. There was no output."
TOOL_FAILED = "Error: {error}"
FIGURES = "[{count} shown to the user.]"
CUT = "\n[{omitted:,} of {total:,} characters were cut here.]\n"

NO_TOOLS = "You have no tools. Answer in words."
NOT_RUN = "The run ended before this call finished."

WRONG_ANSWER_TYPE = "That answer does not fit the schema: {error}\nReply with corrected JSON only."
