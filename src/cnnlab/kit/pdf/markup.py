"""Document nodes from HTML: what pandoc made of Markdown, raw HTML, and rich outputs."""

import re
from typing import Any, TypeGuard
from urllib.parse import unquote

from cnnlab.kit.pdf.images import Images
from cnnlab.kit.pdf.limits import refuse_past_limit
from cnnlab.kit.pdf.markdown import Markdown
from cnnlab.kit.pdf.nodes import Element, Node, element, gap, listing, plain_text, printable
from cnnlab.kit.pdf.tables import lay_out_table, rows_of
from cnnlab.kit.pdf.tags import Tag, parse_html

MAX_DEPTH = 12  # Typst limits recursion, so deeper elements keep their text and lose their style

_KINDS = {
    name: kind
    for kind, names in {
        "paragraph": "p dt dd figcaption caption summary address li",
        "strong": "b strong",
        "emph": "i em cite var dfn",
        "underline": "u ins",
        "strike": "s del strike",
        "sub": "sub",
        "super": "sup",
        "highlight": "mark",
        "quote": "blockquote",
        "center": "center",
        "break": "br",
        "rule": "hr",
    }.items()
    for name in names.split()
}
_GROUPS = re.compile(
    "div|section|article|header|footer|main|nav|aside|figure|dl|form|html|body|tr|thead|tbody|tfoot"
)
_PLAIN = re.compile("span|font|small|big|label|abbr|q|time|nobr|wbr|picture|left|right|td|th|a")
_INVISIBLE = re.compile("script|style|head|title|meta|link|button|template|colgroup|col|source")
_INTERACTIVE = re.compile("iframe|video|audio|canvas|object|embed|svg|select|progress")
_COLOURS = {
    "red": "#c62828",
    "green": "#1a7f37",
    "blue": "#1f56c4",
    "orange": "#c96a00",
    "purple": "#7b2fa8",
    "gray": "#666666",
    "grey": "#666666",
}


class Markup:
    """Reads the HTML of one notebook, cell by cell."""

    def __init__(self, markdown: Markdown, images: Images) -> None:
        self.images = images
        self.attachments: dict[str, Any] = {}  # those of the current cell
        self._markdown = markdown
        self._tags = 0

    def from_markdown(self, source: str) -> list[Node]:
        return self.from_html(self._markdown.html[source])

    def from_html(self, html: str) -> list[Node]:
        self._count(html.count("<"))
        return self._children(parse_html(html), 0)

    def _count(self, tags: int) -> None:
        self._tags += tags
        refuse_past_limit(self._tags, "HTML tags and table cells")

    def _children(self, tag: Tag, depth: int) -> list[Node]:
        nodes: list[Node] = []
        for child in tag.children:
            if isinstance(child, Tag):
                nodes += self._convert(child, depth)
            else:
                nodes += self._markdown.with_formulas(re.sub(r"[ \t\r\n]+", " ", child))
        return nodes

    def _convert(self, tag: Tag, depth: int) -> list[Node]:
        if _INVISIBLE.fullmatch(tag.name):
            return []
        if leaf := self._leaf(tag):
            return [leaf]
        if depth >= MAX_DEPTH:
            return [*self._children(tag, depth), " "]
        if tag.name == "table":
            return self._table(tag, depth)
        if tag.name in ("ul", "ol"):
            return [self._list(tag, depth)]
        if tag.name == "details":
            return [self._details(tag, depth)]
        wrappers = _wrappers(tag)
        nodes = self._children(tag, depth + len(wrappers))
        for wrapper in wrappers:
            wrapper["body"] = nodes
            if wrapper["kind"] == "heading":
                wrapper["anchor"] = _anchor(plain_text(nodes))
            nodes = [wrapper]
        if _GROUPS.fullmatch(tag.name):
            return [element("paragraph"), *nodes, element("paragraph")]
        if not wrappers and not _PLAIN.fullmatch(tag.name):  # such as `<your name>`
            return [printable(self._markdown.with_sources(tag.source)), *nodes]
        return nodes

    def _leaf(self, tag: Tag) -> Node | None:
        as_typed = self._markdown.with_sources
        if tag.name == "pre":
            return listing(as_typed(tag.text()), tag.attributes.get("class", ""))
        if tag.name in ("code", "tt", "kbd", "samp"):
            return element("code", text=printable(as_typed(tag.text())))
        address = as_typed(tag.attributes.get("src", "")).strip()
        if tag.name == "img":
            width = _style(tag, "width") or tag.attributes.get("width", "")
            return self.images.linked(address, self.attachments, width)
        if tag.name == "input" and tag.attributes.get("type") == "checkbox":
            return "☒ " if "checked" in tag.attributes else "☐ "
        if _INTERACTIVE.fullmatch(tag.name):
            where = "" if address.startswith("data:") else address
            return gap(f"Embedded {tag.name} not shown {where}".strip())
        return None

    def _list(self, tag: Tag, depth: int) -> Element:
        items: list[Node] = []
        for child in tag.children:
            if isinstance(child, Tag) or child.strip():
                content = child.children if _is(child, "li") else [child]
                items.append(element("item", self._children(Tag("li", {}, content), depth + 2)))
        start = tag.attributes.get("start", "")
        first = int(start) if start.isdecimal() and len(start) < 10 else 1
        return element("list", items, start=first if tag.name == "ol" else None)

    def _details(self, tag: Tag, depth: int) -> Element:
        """A page cannot fold, so the hidden part is shown."""
        summary = next((child for child in tag.children if _is(child, "summary")), None)
        title = self._children(summary, depth + 2) if summary else ["Details"]
        rest = Tag("details", children=[child for child in tag.children if child is not summary])
        return element("details", self._children(rest, depth + 2), summary=title)

    def _table(self, tag: Tag, depth: int) -> list[Node]:
        rows, strays = rows_of(tag)
        above = self._children(Tag("div", children=strays), depth)
        tables = lay_out_table(rows, lambda cell: self._children(cell, depth + 3))
        self._count(sum(len(table["body"]) for table in tables))  # spans make cells without tags
        return [*above, *tables]


def _wrappers(tag: Tag) -> list[Element]:
    """The empty elements that stand for a tag and its attributes, innermost first."""
    wrappers = []
    colour = (_style(tag, "color") or tag.attributes.get("color", "")).lower()
    if re.fullmatch(r"#[0-9a-f]{6}|#[0-9a-f]{3}", colour := _COLOURS.get(colour, colour)):
        digits = colour[1::2] if len(colour) == 7 else colour[1:]
        if min(digits) < "c":  # backgrounds are not drawn, so pale text would vanish
            wrappers.append(element("colour", colour=colour))
    if re.fullmatch("h[1-6]", tag.name):
        return [*wrappers, element("heading", level=int(tag.name[1]))]
    if tag.name in _KINDS:
        wrappers.append(element(_KINDS[tag.name]))
    if "center" in (_style(tag, "text-align"), tag.attributes.get("align")):
        wrappers.append(element("center"))
    if tag.name == "a":
        target = tag.attributes.get("href", "").strip()
        if target.startswith("#"):
            wrappers.append(element("reference", anchor=_anchor(unquote(target))))
        elif re.fullmatch(r"(https?://|mailto:)[^\x00-\x1f]{1,2000}", target, re.IGNORECASE):
            wrappers.append(element("link", address=target))
        elif name := tag.attributes.get("id") or tag.attributes.get("name"):
            wrappers.append(element("target", anchor=_anchor(name)))
    return wrappers


def _is(child: Tag | str, name: str) -> TypeGuard[Tag]:
    return isinstance(child, Tag) and child.name == name


def _style(tag: Tag, name: str) -> str:
    found = re.search(rf"(?<![\w-]){name}\s*:([^;]*)", tag.attributes.get("style", ""))
    return found[1].strip() if found else ""


def _anchor(text: str) -> str:
    """One spelling for Jupyter's `#Max-Pooling` and GitHub's `#max-pooling`."""
    return "anchor-" + re.sub(r"[\W_]", "", text).casefold()
