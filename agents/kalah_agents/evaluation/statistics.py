"""The former name of `kalah_agents.statistics`."""

from kalah_agents.statistics import *  # noqa: F403
