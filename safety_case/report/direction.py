"""Gives each text of a page its own direction. WeasyPrint cannot do so by `dir="auto"`."""

import html
import re
import unicodedata
from collections.abc import Iterable

_LETTERS = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_RUN = f"[{_LETTERS}](?:.*…$|.*[{_LETTERS}])?"
_PIECE = re.compile(r"(?is)(<(?:style|title|svg)\b.*?</(?:style|title|svg)>|<[^>]*>)")
_OPENS = re.compile(r"<(td|li|p|h1|div)\b")
_CLOSES = re.compile(r"</(td|li|p|h1|div)>|<div\b")


def directed(page: str, texts: Iterable[str]) -> str:
    """`texts` are the user's own, each of which stays whole where a sentence of ours quotes it."""
    if not re.search(_RUN, page):
        return page
    own = sorted(filter(_starts_from_the_right, texts), key=len, reverse=True)
    # A diagram breaks a text into lines.
    known = [r"\s+".join(map(re.escape, text.split())) for text in own]
    quoted = re.compile(f"({'|'.join([*known, _RUN])})", re.DOTALL)
    pieces = _PIECE.split(page)
    for at in range(2, len(pieces) - 1, 2):
        text = html.unescape(pieces[at])
        if not re.search(_RUN, text):
            continue
        if _starts_from_the_right(text):
            alone = _OPENS.match(pieces[at - 1]) and _CLOSES.match(pieces[at + 1])
            pieces[at] = _span(pieces[at], alone=bool(alone))
        else:
            parts = (html.escape(part) for part in quoted.split(text))
            pieces[at] = "".join(_span(x) if odd % 2 else x for odd, x in enumerate(parts))
    return "".join(pieces)


def _starts_from_the_right(text: str) -> bool:
    strong = (kind for kind in map(unicodedata.bidirectional, text) if kind in ("L", "R", "AL"))
    return next(strong, "L") != "L"


def _span(markup: str, *, alone: bool = False) -> str:
    style = ' style="display: block; text-align: start"' if alone else ""
    return f'<span dir="rtl"{style}>{markup}</span>'
