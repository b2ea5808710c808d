"""Teams of agents. Each is frozen data, and is accepted wherever one agent is."""

from paladin_nb.battalions.council import Council
from paladin_nb.battalions.patterns import Campaign, Formation, Phalanx
from paladin_nb.battalions.routing import ChainOfCommand, Commander

__all__ = ["Campaign", "ChainOfCommand", "Commander", "Council", "Formation", "Phalanx"]
