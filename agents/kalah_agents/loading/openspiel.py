"""OpenSpiel's bots, policies and RL agents as agents. Importing this module loads OpenSpiel."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyspiel
from open_spiel.python.rl_agent import AbstractAgent
from open_spiel.python.rl_environment import StepType, TimeStep

from kalah_agents.players.agent import Agent, Doubles
from kalah_agents.players.networks import drawn_from
from kalah_env import Board, Positions, Rules
from kalah_env.engine.batch import Ints
from kalah_env.openspiel import KalahGame
from kalah_env.positions import checked_actions


class _Seats(Agent):
    """One of OpenSpiel's players for both seats, or a pair of them: South's and North's."""

    def __init__(self, players: Sequence[Any], seed: int | None) -> None:
        super().__init__(seed)
        self.players, self.name = list(players), type(players[0]).__name__
        game = getattr(players[0], "game", None) or getattr(players[0], "_game", None)
        if isinstance(game, KalahGame):
            self.rules = game.rules
        elif isinstance(game, pyspiel.Game):
            raise ValueError(
                f"{self.name} was made for {game}; an agent must be made for python_kalah, which "
                "`import kalah_env.openspiel` registers"
            )
        self._payoff = getattr(game, "payoff", "outcome")

    def _asked(self, positions: Positions) -> Iterable[tuple[int, Any, Any]]:
        """(index, player, state) for each position that leaves a choice."""
        rules = positions.rules
        if doubt := next(filter(None, (_other_game(each, rules) for each in self.players)), None):
            raise ValueError(
                f"{self.name} did not learn {rules}: {doubt}. Train it on python_kalah, and give "
                "that game's rules, as in evaluate(learners, rules=Rules(4, 3))"
            )
        sizes = {"pits": rules.pits, "seeds": rules.seeds, "capture": rules.capture}
        game = KalahGame(sizes | {"payoff": self._payoff})
        for index, board in enumerate(positions):
            # OpenSpiel's PolicyBot takes a lone action 0 for no action at all.
            if len(board.legal_actions) > 1:
                player, seen = self._seated(board)
                yield index, player, game.new_initial_state(seen)

    def _seated(self, board: Board) -> tuple[Any, Board]:
        """Who answers. A player that was made for the other seat sees the board from there."""
        player = self.players[place := board.player % len(self.players)]
        return player, board if _seat_of(player, place) in (None, board.player) else board.swapped()


class SpielBot(_Seats):
    """A bot, which draws on its own random numbers."""

    def choose(self, positions: Positions) -> Ints:
        actions = np.asarray(positions.action_mask.argmax(axis=1))
        for index, bot, state in self._asked(positions):
            try:
                bot.restart_at(state)
            except (RuntimeError, pyspiel.SpielError) as error:
                if "not implemented" not in str(error).lower():
                    raise
            # The C++ MCTSBot's own `step` lets go of the GIL, and so crashes in any Python game.
            actions[index] = pyspiel.Bot.step(bot, state)
        return checked_actions(positions.rules, positions.packed, actions, allow_empty=False)[0]


class SpielPolicy(_Seats):
    """A policy, or an RL agent in evaluation mode. Moves are drawn from its probabilities."""

    def choose(self, positions: Positions) -> Ints:
        return drawn_from(self.probabilities_batch(positions), self._key())

    def probabilities_batch(self, positions: Positions | Iterable[Board]) -> Doubles:
        positions = self._playable(positions)
        rows = positions.action_mask.astype(float)
        for index, player, state in self._asked(positions):
            chances = _chances(player, state)
            for action in state.legal_actions():
                rows[index, action] = chances.get(action, 0.0)
            if not (rows[index].min() >= 0 and abs(rows[index].sum() - 1) < 1e-3):
                raise ValueError(f"{self.name} gave the probabilities {chances} in {state}")
        return np.asarray(rows / rows.sum(axis=1, keepdims=True))


def openspiel_agent(players: Sequence[Any], seed: int | None) -> Agent:
    bots = sum(isinstance(player, pyspiel.Bot) for player in players)
    if len(players) > 2 or bots not in (0, len(players)):
        raise ValueError("give one OpenSpiel player, or two of a kind: South's and North's")
    return SpielBot(players, seed) if bots else SpielPolicy(players, seed)


def _other_game(learner: Any, rules: Rules) -> str | None:
    """What shows that it learnt another game. A learner keeps no record of its environment."""
    if (actions := getattr(learner, "_num_actions", rules.pits)) != rules.pits:
        return f"it has {actions} actions"
    table = getattr(learner, "_q_values", None)
    if isinstance(table, dict) and (seen := next(iter(table), None)):
        try:
            Positions.from_observations(np.reshape(json.loads(seen), (-1, 2 * actions + 2)), rules)
        except (ValueError, TypeError):
            return f"its table is of observations such as {str(seen)[:100]}"
    return None


def _seat_of(player: Any, place: int) -> int | None:
    """The seat that it was made for. A bot written in C++ does not say, but its `place` does."""
    for name in ("_player_id", "player_id"):
        if isinstance(seat := getattr(player, name, None), int):
            return seat
    if len(seats := list(getattr(player, "player_ids", ()))) == 1:
        return int(seats[0])
    return place if isinstance(player, pyspiel.Bot) else None


def _chances(player: Any, state: Any) -> dict[int, float]:
    if not isinstance(player, AbstractAgent):
        return dict(player.action_probabilities(state))
    seen = {
        "info_state": [state.observation_tensor(seat) for seat in (0, 1)],
        "legal_actions": [state.legal_actions(seat) for seat in (0, 1)],
        "current_player": state.current_player(),
    }
    answer = player.step(TimeStep(seen, [0.0, 0.0], [1.0, 1.0], StepType.MID), is_evaluation=True)
    return dict(enumerate(map(float, answer.probs)))
