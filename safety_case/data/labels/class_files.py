"""Files that name a network's classes in the order of its outputs."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

from safety_case.data.labels.annotations import plain
from safety_case.errors import InputError, suggestion
from safety_case.names import folded
from safety_case.phrases import quoted
from safety_case.values.encoding import Unreadable, decode

_SYNSET_FIRST = re.compile(r"(n[0-9]{8})\s+(.+)")


def read_classes(path: Path, *, used: Collection[str], elsewhere: Collection[str]) -> list[str]:
    """A distinct name for each output, spelt as the data spells it where the data has that class.

    Every name in `used` must be in the file. Those in `elsewhere` are another set's.
    """
    entries = _entries(path)
    whole, loose = defaultdict(set), defaultdict(set)
    for output, names in enumerate(entries):
        for name in names:
            whole[plain(name)].add(output)
            for synonym in (name, *name.split(",")):
                loose[folded(synonym)].add(output)

    spelt: dict[int, str] = {}
    for name in [*sorted(used), *sorted(set(elsewhere) - set(used))]:
        outputs = sorted(whole[plain(name)] or loose[folded(name)])
        if len(outputs) == 1 and spelt.setdefault(outputs[0], name) == name:
            continue
        if name not in used:
            continue
        if not outputs:
            hint = suggestion(name, [one for names in entries for one in names])
            raise InputError(
                f"{path} does not list the class `{name}`. Rename it, or give the outputs "
                f"yourself, as in `classes: {{{name}: 7}}`." + (hint if "Did you" in hint else "")
            )
        if len(outputs) > 1:
            raise InputError(
                f"by {path}, the class `{name}` could be the output {quoted(outputs)}. "
                "Rename the others in that file."
            )
        raise InputError(
            f"by {path}, `{spelt[outputs[0]]}` and `{name}` are both output {outputs[0]}. "
            "Merge the two classes."
        )

    titles = [spelt.get(output, names[0]) for output, names in enumerate(entries)]
    # ImageNet has two cranes and two maillots.
    counts = Counter(map(plain, titles))
    return [
        title if output in spelt or counts[plain(title)] == 1 else f"{title} ({output})"
        for output, title in enumerate(titles)
    ]


def _entries(path: Path) -> list[list[str]]:
    """The names of each output."""
    if not path.is_file():
        raise InputError(f"the class file {path} does not exist.")
    try:
        text = decode(path.read_bytes())
    except Unreadable as error:
        raise InputError(f"{path}:{error.line}: {error}") from error
    if path.suffix.lower() == ".json":
        return _from_json(path, text)
    entries = []
    for number, line in enumerate(map(str.strip, text.rstrip().split("\n")), 1):
        if not line:
            raise InputError(
                f"{path}:{number}: the line is blank, and may or may not stand for an output. "
                "Name its class, or remove it."
            )
        pair = _SYNSET_FIRST.fullmatch(line)
        entries.append(list(pair.groups()) if pair else [line])
    return entries


def _from_json(path: Path, text: str) -> list[list[str]]:
    try:
        content: Any = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: this is not JSON ({error.msg}).") from error
    if isinstance(content, dict):
        content = content.get("id2label", content)
    if isinstance(content, dict):
        if all(type(value) is int for value in content.values()):
            pairs = [(str(output), name) for name, output in content.items()]
        else:
            pairs = list(content.items())
        by_output = dict(pairs)
        content = [by_output.get(str(output)) for output in range(len(pairs))]
    listed = content if isinstance(content, list) else []
    entries = [names if isinstance(names, list) else [names] for names in listed]
    if not entries or not all(
        names and all(isinstance(name, str) and name.strip() for name in names) for names in entries
    ):
        raise InputError(
            f"{path} does not name one class for each output from 0 up. Give a list of names, or "
            "a mapping between outputs and names, as `id2label` and `class_to_idx` are."
        )
    return entries
