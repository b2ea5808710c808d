"""How large a team may be."""

# Members are counted through nested teams.
MAX_MEMBERS = 2_000
MAX_EDGES = 20_000
# Of teams inside teams, and of parentheses in a flow.
MAX_DEPTH = 10
MAX_FLOW_CHARACTERS = 100_000
