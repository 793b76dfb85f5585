"""The commands for looking at games and positions: play, analyze, solve and book."""

import itertools
import sys
import unicodedata
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import kalah_agents
from kalah_agents.loading.spec import make_agent
from kalah_agents.play.duel import DEFAULT_OPPONENT, HINT_AGENT, Duel
from kalah_cli.options import NO_RULES, AllowPickle, Json, Result, RulesFlags, check_output
from kalah_env import Board, GameRecord, IllegalMoveError
from kalah_env.board import Move
from kalah_env.checks import positive_number, whole_number
from kalah_env.files import write_atomically
from kalah_env.notation.moves import Numbering, first_number
from kalah_env.record import MAX_RECORD_BYTES, record_text
from kalah_env.rules import SIDES, seat_number

_HELP = "Type a pit's letter or its number from 1, or hint, undo or quit."


def play(
    *,
    opponent: str = DEFAULT_OPPONENT,
    side: str = "south",
    start: str | None = None,
    save: Path | None = None,
    seed: int | None = None,
    rules: RulesFlags = NO_RULES,
    allow_pickle: AllowPickle = False,
) -> None:
    """Play an agent in the terminal, with hints and undo. The game is saved as a record.

    Args:
        opponent: An agent string, such as greedy, pretrained or perfect.
        side: south (moves first) or north.
        start: A position such as "4,4,4,4,4,4/0/4,4,4,4,4,4/0 S".
        save: File for the record. By default the first free game-N.txt.
        seed: Makes the opponent's choices repeatable.
    """
    check_output(save)
    agent = make_agent(opponent, seed, allow_pickle=allow_pickle)
    game = GameRecord((), rules.board(start, agent.rules))
    agent = make_agent(agent, rules=game.start.rules)
    duel = Duel(agent, seat_number(side), game, make_agent(HINT_AGENT))
    print(f"You are {SIDES[duel.seat]}, against {agent.name}. {_HELP}")
    try:
        while not duel.board.is_over:
            if duel.opponent_to_move:
                _announce(duel, duel.opponents_move(duel.board))
            elif not _take_turn(duel):
                return
        print(f"\n{duel.board.picture()}")
    finally:
        if duel.record.actions:
            numbered = (Path(f"game-{number}.txt") for number in itertools.count(1))
            path = save or next(path for path in numbered if not path.exists())
            print(f"Moves: {' '.join(duel.record.letters)}")
            duel.record.save(path)
            print(f"Saved to {path}")
    if _ask("Analyze the game? [y/N] ") in ("y", "yes"):
        print(kalah_agents.analyze(duel.record))


def _ask(prompt: str) -> str | None:
    """The answer in lower case; None after Ctrl-C or at the end of input."""
    try:
        return input(prompt).strip().lower()
    except (EOFError, KeyboardInterrupt):
        print()
        return None


def _take_turn(duel: Duel) -> bool:
    """Ask until the position changes. False if the person quits."""
    board = duel.board
    print(f"\n{board.picture()}")
    choices = " ".join(map(board.letter, board.legal_actions))
    while (answer := _ask(f"Your move ({choices}): ")) not in (None, "quit", "q", "exit"):
        if answer in ("hint", "?"):
            print(f"Try {board.letter(duel.hint(board))}.")
        elif answer in ("undo", "u"):
            if duel.can_undo:
                duel.undo()
                return True
            print("There is nothing to undo.")
        else:
            try:
                _announce(duel, _typed_move(board, str(answer)))
            except IllegalMoveError as error:
                print(f"{error}. {_HELP}")
            else:
                return True
    return False


def _typed_move(board: Board, typed: str) -> str:
    """The letter meant by either case, by a number from 1, or by North's number on the board."""
    typed, pits = unicodedata.normalize("NFKC", typed).strip("\ufeff.,;'\" "), board.rules.pits
    letters = {
        str(first_number(board, numbering) + action): board.letter(action)
        for numbering in ("pits", "board")
        for action in range(pits)
    }
    return letters.get(typed, typed.upper() if board.player else typed)


def _announce(duel: Duel, move: Move) -> None:
    board = duel.board
    sowing = board.explain(move)
    events = f" and captures {sowing.captured}" if sowing.captured else ""
    events += " and moves again" if sowing.extra_turn else ""
    print(f"{SIDES[board.player]} sows {board.letter(board.action(move))}{events}.")
    duel.play(move)


def analyze(
    *record: Annotated[str, Parameter(allow_leading_hyphen=True)],
    numbering: Numbering | None = None,
    game: int | None = None,
    gif: Path | None = None,
    rules: RulesFlags = NO_RULES,
    json: Json = False,
) -> Result:
    """Each move's exact cost in seeds, the best move, and where the result changed.

    Args:
        record: A record file, the moves themselves (c f B or 3 6 9), or - for standard input.
        numbering: What numbers mean: actions (each side from 0), pits (each side from 1),
            board (South 1-6, North 8-13) or cells (South 0-5, North 7-12). It is needed only if
            two of them give a legal game.
        game: Which game of a file that holds several, from 1.
        gif: Also save the game as an animated GIF.
    """
    check_output(gif)
    text = _text_of(record)
    if game is None:
        chosen = GameRecord.parse(text, rules.given(), numbering=numbering)
    else:
        games = GameRecord.parse_all(text, rules.given(), numbering=numbering)
        chosen = games[whole_number("--game", game, 1, len(games)) - 1]
    if not chosen.actions:
        raise ValueError("the record has no moves")
    if rules.over(chosen.start.rules) != chosen.start.rules:
        raise ValueError(f"the record is of {chosen.start.rules}, which the flags contradict")
    if gif is not None:
        kalah_agents.save_gif(chosen, gif)
    return kalah_agents.analyze(chosen)


def _text_of(words: tuple[str, ...]) -> str | bytes:
    if not any(words):
        raise ValueError("give a record file, or moves such as: c f B")
    if words == ("-",):
        return getattr(sys.stdin, "buffer", sys.stdin).read(MAX_RECORD_BYTES + 1)
    for word in words:
        if word.startswith("--"):
            raise ValueError(f"unknown option {word}; see 'kalah analyze --help'")
    return record_text(" ".join(words))


def solve(
    *position: str,
    seconds: float | None = None,
    memory_mb: int = 600,
    endgame_seeds: int | None = None,
    threads: int = 1,
    rules: RulesFlags = NO_RULES,
    json: Json = False,
) -> Result:
    """The exact margin of a position and of each move, and a perfect line.

    Stopped by the time limit or Ctrl-C, it prints the bounds it has proven.

    Args:
        position: Such as "4,4,4,4,4,4/0/4,4,4,4,4,4/0 S". By default the start.
        seconds: Time limit for the search.
        memory_mb: Memory for the endgame and transposition tables together.
        endgame_seeds: Seeds that the endgame table covers.
        threads: How many work on the search.
    """
    board = rules.board(" ".join(position) or None)
    if seconds is not None:
        positive_number("seconds", seconds)
    solver = kalah_agents.Solver(
        board.rules, memory_mb=memory_mb, endgame_seeds=endgame_seeds, threads=threads
    )
    return solver.solve(board, seconds)


def book(*, out: Path, sowings: int = 8, rules: RulesFlags = NO_RULES) -> None:
    """Make an opening book. The defaults make the one that the perfect agent uses.

    Args:
        out: The JSON file to write.
        sowings: How far into the game it reaches.
    """
    from kalah_agents.players.perfect import make_book

    check_output(out)
    whole_number("sowings", sowings, 1, 20)
    write_atomically(out, make_book(kalah_agents.Solver(rules.over()), sowings))
