"""A report as one HTML page that needs nothing else. All text goes through `escape`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from ..core.errors import Span

_CONTEXT = 3  # lines of source around those that the IR comes from
_OPEN_AT_FIRST = ("source", "ttir", "planned")

_STYLE = """
:root { color-scheme: light dark; --rule: #8885; --mark: #f5c51855; --note: #2a7de122 }
body { margin: 0; height: 100vh; display: flex; flex-direction: column; font: 14px system-ui }
header { padding: 8px 12px; border-bottom: 1px solid var(--rule) }
h1 { font-size: 18px; margin: 0 } h2 { font-size: 14px; margin: 0; padding: 4px 12px }
header p { margin: 4px 0 } header p span, label { margin-right: 1.5em; display: inline-block }
main { flex: 1; display: flex; min-height: 0; overflow-x: auto }
section { flex: 1 1 0; min-width: 18em; display: flex; flex-direction: column;
  border-right: 1px solid var(--rule) }
section[hidden] { display: none }
.lines { overflow: auto; position: relative; font: 12px/1.5 ui-monospace, monospace }
.lines > div { white-space: pre; min-height: 1.5em; padding: 0 12px; width: max-content;
  min-width: 100%; box-sizing: border-box }
.lines > [data-at] { cursor: pointer } .lines > [data-at]:hover { background: var(--rule) }
.lines > [data-at].chosen { background: var(--mark) }
[data-number]::before { content: attr(data-number); display: inline-block; width: 3.5em;
  opacity: .5 }
.lines > .remark, .lines > .file { white-space: normal; width: auto; font-family: system-ui;
  overflow-wrap: anywhere }
.remark { background: var(--note) } .file { opacity: .7 }
"""

_SCRIPT = """
function choose(line) {
  for (const old of document.querySelectorAll(".chosen")) old.classList.remove("chosen");
  for (const column of document.querySelectorAll(".lines")) {
    const same = column.querySelectorAll(`[data-at="${line.dataset.at}"]`);
    for (const each of same) each.classList.add("chosen");
    if (same.length && !column.contains(line)) column.scrollTop = same[0].offsetTop - 80;
  }
}
document.querySelector("main").addEventListener("click", ({target}) => {
  if (target.dataset.at) choose(target);
});
document.querySelector("main").addEventListener("keydown", ({target, key}) => {
  if (key === "Enter" && target.dataset.at) choose(target);
});
for (const box of document.querySelectorAll("input")) box.addEventListener("change", () => {
  document.getElementById(box.name).hidden = !box.checked;
  const chosen = document.querySelector("#source .chosen") ?? document.querySelector(".chosen");
  if (chosen) choose(chosen);
});
"""

#: The number that stands for each line of source, by file and line.
Places = dict[tuple[str, int], int]


@dataclass(frozen=True, order=True)
class Remark:
    """How one load, store or dot was lowered."""

    file: str
    line: int
    column: int
    kind: str  # "load", "store" or "dot"
    text: str
    source: str = ""  # the line, if it can be read


class Line(NamedTuple):
    text: str
    origin: Span | None


def _row(text: str, place: int | None, extra: str = "") -> str:
    link = "" if place is None else f' data-at="{place}"'
    return f"<div{link}{extra}>{escape(text.rstrip())}</div>"


def _source_rows(
    shown: Iterable[Remark], places: Places, read: Callable[[str], list[str]]
) -> Iterator[str]:
    used, remarks = defaultdict[str, list[int]](list), defaultdict[tuple[str, int], list[str]](list)
    for file, line in places:
        used[file].append(line)
    for remark in shown:
        remarks[remark.file, remark.line].append(f"{remark.kind}: {remark.text}")
    for file, numbers in used.items():
        lines = dict(enumerate(read(file), 1))
        yield _row(file if lines else f"{file} (its text is not at hand)", None, ' class="file"')
        near = (n for n in lines if min(numbers) - _CONTEXT <= n <= max(numbers) + _CONTEXT)
        for number in sorted({*numbers, *near}):
            place = places.get((file, number))
            focus = "" if place is None else ' tabindex="0"'
            yield _row(lines.get(number, ""), place, f' data-number="{number}"{focus}')
            yield from (_row(text, place, ' class="remark"') for text in remarks[file, number])


def page_of(
    title: str,
    facts: Iterable[tuple[str, str]],
    remarks: Iterable[Remark],
    stages: Mapping[str, list[Line]],
    read: Callable[[str], list[str]],
) -> str:
    places: Places = {}
    columns = {
        name: [
            _row(text, at and places.setdefault((at.file, at.line), len(places)))
            for text, at in lines
        ]
        for name, lines in stages.items()
    }
    columns = {"source": list(_source_rows(remarks, places, read)), **columns}
    title = escape(title)
    figures = "".join(f"<span><b>{name}:</b> {value}</span>" for name, value in facts)
    switches = sections = ""
    for name, rows in columns.items():
        checked, hidden = (" checked", "") if name in _OPEN_AT_FIRST else ("", " hidden")
        switches += f'<label><input type="checkbox" name="{name}"{checked}> {name}</label>'
        lines = "\n".join(['<div class="lines">', *rows, "</div>"])
        sections += f'<section id="{name}"{hidden}><h2>{name}</h2>{lines}</section>'
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>{_STYLE}</style></head>
<body><header><h1>{title}</h1><p>{figures}</p>
<form autocomplete="off">{switches} Click a line to see it in every stage.</form></header>
<main>{sections}</main><script>{_SCRIPT}</script></body></html>
"""
