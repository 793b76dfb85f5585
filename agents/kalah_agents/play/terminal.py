"""A game at the terminal's prompt."""

import unicodedata

from kalah_agents.play.duel import Duel
from kalah_env import Board, IllegalMoveError
from kalah_env.board import Move
from kalah_env.notation.moves import first_number
from kalah_env.rules import SIDES

_HELP = "Type a pit's letter or its number from 1, or hint, undo or quit."


def play_in_terminal(duel: Duel) -> None:
    """Play until the game ends, the person quits or the input closes."""
    print(f"You are {SIDES[duel.seat]}, against {duel.opponent.name}. {_HELP}")
    while not duel.board.is_over:
        if duel.opponent_to_move:
            _announce(duel, duel.opponents_move(duel.board))
            continue
        print(f"\n{duel.board.picture()}")
        if not _take_turn(duel):
            return
    print(f"\n{duel.board.picture()}")


def ask(prompt: str) -> str | None:
    """The answer in lower case; None after Ctrl-C or at the end of input."""
    try:
        return input(prompt).strip().lower()
    except (EOFError, KeyboardInterrupt):
        print()
        return None


def _take_turn(duel: Duel) -> bool:
    """Ask until the position changes. False if the person quits."""
    board = duel.board
    choices = " ".join(map(board.letter, board.legal_actions))
    while (answer := ask(f"Your move ({choices}): ")) not in (None, "quit", "q", "exit"):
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
