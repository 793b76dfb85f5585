"""The rules, start and first player that a record names, in headers, titles or comments."""

import re
from collections.abc import Iterable, Sequence

from kalah_env.board import Board
from kalah_env.checks import one_of
from kalah_env.rules import Rules

RULE_KEYS = ("pits", "seeds", "capture")
NAME_KEYS = ("south", "north")
HEADER_KEYS = ("kalah-record", "rules", *RULE_KEYS, "start", "numbering", *NAME_KEYS)

_NUMBER_WORDS = ("one", "two", "three", "four", "five", "six", "seven", "eight")
_COUNT = rf"(\d{{1,3}}|{'|'.join(_NUMBER_WORDS)})"
_PITS, _SEEDS = "(?:pit|hole|house)s?", "(?:seed|stone|bean|counter)s?"
_GAME = "(?:kalaha?|mancala)"
# Each phrase, with the rules that its groups give. The first three are plain enough for a comment.
_PHRASES = (
    (rf"{_GAME}[ :,\[-]*(\d) ?[x×,/ -] ?(\d{{1,3}})", ("pits", "seeds")),
    (rf"{_COUNT}[- ]{_PITS}(?:,| and| of| with)? {_COUNT}[- ]{_SEEDS}", ("pits", "seeds")),
    (r"(standard|empty)[- ]captures?", ("capture",)),
    (rf"(\d) ?(?:[x×]|,(?= ?\d+ +{_GAME})) ?(\d{{1,3}})", ("pits", "seeds")),
    (r"(?:capture(?: rule)?|variant) ?[:= ] ?(standard|empty)", ("capture",)),
    (rf"(standard)(?= rules| {_GAME})", ("capture",)),
    (r"(?<![a-z] )(standard)(?=\W*$)", ("capture",)),
    (rf"{_COUNT}[- ]{_PITS}", ("pits",)),
    (rf"(?<!by ){_COUNT}[- ]{_SEEDS}", ("seeds",)),
    (rf"{_SEEDS}(?: per {_PITS})? ?[:=] ?(\d{{1,3}})", ("seeds",)),
    (rf"{_PITS}(?: per side)? ?[:=] ?(\d{{1,3}})", ("pits",)),
)
RULE_PHRASES = re.compile("|".join(rf"\b{phrase}\b" for phrase, _ in _PHRASES), re.I)
_IN_COMMENTS = re.compile("|".join(rf"\b{phrase}\b" for phrase, _ in _PHRASES[:3]), re.I)
# These are headers behind a comment sign. "seed: 1" is not one, as it may be a random seed.
_COMMENTED_RULE = re.compile(
    r"\b(capture|variant|rules|pits|seeds)(?: rule| per \w+)? ?[:=] ?(standard|empty|\d{1,3})\b",
    re.I,
)
_COMMENTED_HEADER = re.compile(
    r"\b(start|numbering) ?[:=] ?(actions|pits|board|cells|\d[\d,;/ ]+/[\d ]+[sn]|<[\d, ]+>)", re.I
)
FIRST_PLAYER = re.compile(
    r"\b(south|north)(?:'s (?:move|turn)|(?: is| has)? to (?:move|play|start|begin|go)|"
    r" (?:start|open)(?:s|ed)| beg[ia]ns?|(?: moves| moved| plays| played| goes| went| is)? first)"
    r"(?=\s*(?:$|[^\w\s]|(?:and|the|this|with|first|in|here)\b))|"
    r"\b(?:to (?:move|play)|(?:first|starting)(?: \w+)?|turn|mover) ?[:=] ?(south|north)\b",
    re.I,
)
# A bare count of seeds may be a lead or a capture. Beside one of these, it is the size.
_PLAIN_SEEDS = re.compile(
    rf"\b{_PITS}\b|-{_SEEDS}|{_SEEDS} (?:each|per|a|in each)\b|{_SEEDS} ?[:=]|\d ?[x×,/ -] ?\d|"
    rf"{_GAME}(?:,| with)? +{_COUNT} {_SEEDS}",
    re.I,
)
_UNCLEAR = re.compile(
    r"\b(?:no|non|not|without)\b[- ](?:\w+[- ])?(?:captur|standard)|\boware\b|"
    rf"(?<!capture)(?<=[a-z]) standard\W*$|{_GAME} +\d\W*$",
    re.I,
)


def header_number(key: str, header: dict[str, str], default: int) -> int:
    """The whole number under `key`."""
    if key in header and not re.fullmatch("[0-9]{1,9}", header[key]):
        raise ValueError(f"'{key}' must be a whole number, not {header[key][:20]!r}")
    return int(header.get(key, default))


def named_rules(
    header: dict[str, str], titles: Iterable[str], comments: Sequence[str]
) -> dict[str, str]:
    """The settings of `Rules` that a record gives. Comments only fill gaps in the rest."""
    pairs = [(key, header[key]) for key in RULE_KEYS if key in header]
    if "rules" in header:
        pairs += _rules_line(header["rules"])
    is_explicit = bool(pairs)
    for title in titles:
        found = _rules_in(title)
        loose_count = "seeds" in dict(found) and not _PLAIN_SEEDS.search(title)
        if not (_UNCLEAR.search(title) or loose_count):
            pairs += found
        elif not is_explicit:
            raise ValueError(
                f"cannot tell which rules the title {title[:60]!r} means; add a line such as "
                "'rules: pits=6 seeds=4 capture=standard'"
            )
    noted = [
        (key if value.isdecimal() else "capture", value)
        for key, value in _COMMENTED_RULE.findall("\n".join(comments).lower())
        if key in ("pits", "seeds") or not value.isdecimal()
    ]
    if "rules" not in header:
        plain = " ".join(comment for comment in comments if not _UNCLEAR.search(comment))
        noted += [pair for found in _IN_COMMENTS.finditer(plain) for pair in _rules_in(found[0])]
    given = dict(pairs)
    pairs += [(key, value) for key, value in noted if key not in given]
    settings: dict[str, str] = {}
    for key, value in pairs:
        if settings.setdefault(key, value.lower()) != value.lower():
            raise ValueError(f"the record gives {key} as both {settings[key]} and {value[:20]}")
    return settings


def commented_headers(comments: Iterable[str]) -> dict[str, str]:
    """A start or a numbering that is written as in `# numbering: pits`."""
    return {
        key.lower(): value for text in comments for key, value in _COMMENTED_HEADER.findall(text)
    }


def with_first_player(start: Board, texts: Iterable[str], is_given: bool) -> Board:
    """`start` with the mover that `texts` name, as in "North starts". If `is_given`, it must be."""
    named = {"".join(found).lower() for text in texts for found in FIRST_PLAYER.findall(text)}
    if named <= {NAME_KEYS[start.player]}:
        return start
    if is_given or len(named) > 1:
        raise ValueError(
            "the record says both that South moves first and that North does; keep one of them. "
            "In a position, the last letter is the side to move"
        )
    return Board.from_cells(start.cells, 1 - start.player, start.rules)


def starting_board(settings: dict[str, str], start: str | None, default: Rules) -> Board:
    """The position `start`, or else the usual one, under `default` amended by `settings`."""
    size = default if start is None else Board.parse(start).rules
    pits = header_number("pits", settings, size.pits)
    capture = settings.get("capture", default.capture)
    if "seeds" in settings or pits != size.pits:
        rules = Rules(pits, header_number("seeds", settings, size.seeds or default.seeds), capture)
    else:
        rules = Rules.for_total(size.total_seeds, pits, capture)
    return Board(rules) if start is None else Board.parse(start, rules)


def _rules_line(text: str) -> list[tuple[str, str]]:
    if "=" not in text and not re.sub(r"\b(?:with|and|rules)\b|\W", "", RULE_PHRASES.sub("", text)):
        words = [word for pair in _rules_in(text) for word in pair]
    else:
        words = re.findall(r"[^\s,;=:]+", text)
    if len(words) % 2 or not words:
        raise ValueError("write the rules like 'rules: pits=6 seeds=4 capture=empty'")
    keys = [one_of("rule", key, RULE_KEYS) for key in words[::2]]
    return list(zip(keys, words[1::2], strict=True))


def _rules_in(text: str) -> list[tuple[str, str]]:
    keys = [key for _, keys in _PHRASES for key in keys]
    return [
        (key, str(_NUMBER_WORDS.index(value) + 1) if value in _NUMBER_WORDS else value)
        for found in RULE_PHRASES.finditer(text.lower())
        for key, value in zip(keys, found.groups(), strict=True)
        if value
    ]
