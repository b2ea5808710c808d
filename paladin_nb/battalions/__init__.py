"""Teams of agents. Each is frozen data, and is accepted wherever one agent is."""

from paladin_nb.battalions.campaign import Campaign
from paladin_nb.battalions.chain_of_command import ChainOfCommand
from paladin_nb.battalions.commander import Commander
from paladin_nb.battalions.formation import Formation
from paladin_nb.battalions.phalanx import Phalanx

__all__ = ["Campaign", "ChainOfCommand", "Commander", "Formation", "Phalanx"]
