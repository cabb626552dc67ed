"""The text of a page: from HTML, its main content."""

import re
from typing import NamedTuple

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from urlseen.pages.nesting import check_nesting
from urlseen_bloom.errors import InvalidInput, TooLarge

MAX_PAGE_CHARACTERS = 5_000_000
_LEAD_CHARACTERS = 300
_TITLE_CHARACTERS = 300
# Headings and articles can nest, and reading the text of all would then be quadratic.
_MAX_NODES = 50
# Past this share of links, a page is mostly menus.
_MAX_LINKED_SHARE = 0.5
# Past this share of U+FFFD, what is left to compare is mostly markup and the odd English word.
_MAX_UNDECODED_SHARE = 0.05

_MEDIA = "script,noscript,img,iframe,frame,video,audio,object,embed,canvas,svg"
_CODE = "head,script,style,svg,iframe"
_INVISIBLE = "noscript,noframes,template,select,button,[hidden]"
_MAIN = "main,[role=main]"
_CONTENT = "article,[itemprop=articleBody],#content,#main,#main-content"
_FURNITURE = (
    "nav,footer,aside,dialog,[role=navigation],[role=banner],[role=contentinfo],[role=complementary],"
    "[role=search],[role=dialog],[role=alertdialog]"
)
_MAYBE_FURNITURE = ":is(div,section,ul,table,td,form,p):is([class],[id])"
# A whole class or id, so that "has-sidebar", "restaurant-menu" and "cookie-recipe" are not furniture.
_FURNITURE_NAME = re.compile(
    r"""(?:^|\s) (?:
        (?:(?:site|page|main|top|bottom|left|right|global|primary)[-_]?)?
        (?:nav|navbar|navigation|navheader|navfooter|sidebar|footer|breadcrumbs?)
      | (?:site|main|top|nav)[-_]?menu | site[-_]?header | masthead | cookies | ads? | advert(?:isement)?
      | (?:cookies?|consent|gdpr)[-_]*(?:banner|bar|notice|consent|popup|modal|dialog|law|message|warning)\S*
      | onetrust\S* | cybotcookiebot\S* | related[-_](?:posts|articles)
    ) (?=\s|$)""",
    re.VERBOSE | re.IGNORECASE,
)
_BLOCKS = (
    "address,article,aside,blockquote,br,caption,dd,details,div,dt,figcaption,figure,footer,form,"
    "h1,h2,h3,h4,h5,h6,header,hr,li,main,nav,ol,p,pre,section,summary,table,td,th,ul"
)


class Content(NamedTuple):
    text: str
    # The headline and what follows it. It tells articles apart in a template that no markup gives away.
    lead: str = ""
    # What else may say which page this is: headings, the title, and an article among a template's text.
    labels: tuple[str, ...] = ()
    # Whether a script, picture or frame may hold the real content.
    has_media: bool = False
    # The text that extraction threw away. None for a page that came as text.
    rest: str | None = None
    title: str = ""
    headings: tuple[str, ...] = ()
    links: tuple[tuple[str, str], ...] = ()  # the text and target of each


def extract_text(html: str) -> str:
    """Return the main text of a page, which the offsets of its passages refer to."""
    return read_content(None, html).text


def read_content(text: str | None, html: str | None) -> Content:
    given = html if text is None else text
    if not isinstance(given, str) or (text is not None and html is not None):
        raise InvalidInput("A page needs either `text` or `html`, as a string.")
    if len(given) > MAX_PAGE_CHARACTERS:
        raise TooLarge(f"The page has {len(given):,} characters; the limit is {MAX_PAGE_CHARACTERS:,}.")
    content = Content(given) if html is None else _extract(given)
    if content.text.count("\ufffd") > 1 + _MAX_UNDECODED_SHARE * len(content.text):
        raise InvalidInput("The page is not text, or is not in the charset that it was read with.")
    return content


def _extract(html: str) -> Content:
    check_nesting(html)
    # With scripting, what a <noscript> holds stays inside it.
    options = LexborDocumentOptions.WO_EVENTS
    document = LexborHTMLParser(html.removeprefix("\ufeff"), options=options, scripting=True)
    has_media = document.css_first(_MEDIA) is not None
    title = _line(document.css_first("title"))[:_TITLE_CHARACTERS]
    for node in document.css(_CODE):
        node.decompose(recursive=False)
    rest = _cut(document.css(_INVISIBLE))
    if document.body is None:
        return Content("")
    rest += _cut(_furniture(document.body))
    main = _main(document.body)
    for block in main.css(_BLOCKS):
        block.insert_before("\n")
        block.insert_after("\n")
    headings = (main.css("h1") + main.css("h2") + main.css("h3"))[:_MAX_NODES]
    headline = _headline(headings, title)
    text = main.text()
    lead = text[max(text.find(headline), 0) :] if headline else ""
    lines = [line for line in map(_squeezed, text.split("\n")) if line]
    labels = [*map(_line, headings), *(line for line in lines if line in title)] or [title]
    # A page's headline may stand above its main part.
    named = headings if main.css_first("h1") else document.body.css("h1")[:_MAX_NODES] + headings
    facts = title, tuple(map(_line, named)), tuple(map(_link, main.css("a[href]:not(a *)")))
    if main.mem_id == document.body.mem_id:
        labels += _suspected_articles(main, lines)
    else:
        main.decompose(recursive=False)
        rest.append(document.body.text(separator=" "))
    lead = _squeezed(lead)[:_LEAD_CHARACTERS]
    return Content("\n".join(lines), lead, tuple(filter(None, labels)), has_media, "\n".join(rest), *facts)


def _furniture(body: LexborNode) -> list[LexborNode]:
    named = [
        node
        for node in body.css(_MAYBE_FURNITURE)
        if _FURNITURE_NAME.search(f"{node.attrs.get('class')} {node.id}")
    ]
    # An unclosed <nav>, or a wrapper named after its sidebar, may hold the whole page.
    wrappers = _ancestors(body.css(f"{_MAIN},h1"))
    furniture = [node for node in body.css(_FURNITURE) + named if node.mem_id not in wrappers]
    # A header with the headline in it stays; one with the site's name does no harm.
    return furniture + [node for node in body.css("body > header") if node.mem_id not in wrappers]


def _ancestors(nodes: list[LexborNode]) -> set[int]:
    found = set()
    for start in nodes:
        node: LexborNode | None = start
        while node is not None and node.mem_id not in found:
            found.add(node.mem_id)
            node = node.parent
    return found


def _main(body: LexborNode) -> LexborNode:
    mains = body.css(_MAIN)
    if mains and {main.mem_id for main in mains} <= _ancestors(mains[-1:]):
        return mains[0]
    # An <article> may be a teaser that every page has. Trust it only if it has the page's one headline.
    headlines = body.css("h1")
    around_headline = _ancestors(headlines) if len(headlines) == 1 else set()
    for node in body.css(_CONTENT):
        if node.mem_id in around_headline:
            return node
    return body


def _suspected_articles(body: LexborNode, lines: list[str]) -> list[str]:
    """Return what may be the article of a page whose markup did not settle that."""
    linked = sum(len(_line(link)) for link in body.css("a[href]:not(a *)"))
    if linked > _MAX_LINKED_SHARE * sum(map(len, lines)):
        return lines
    return [_line(node) for node in body.css(_CONTENT)[:_MAX_NODES]]


def _headline(headings: list[LexborNode], title: str) -> str:
    in_title = [heading for heading in headings if (line := _line(heading)) and line in title]
    best = max(in_title, key=lambda heading: len(_line(heading)), default=headings[0] if headings else None)
    return best.text() if best else ""


def _link(link: LexborNode) -> tuple[str, str]:
    picture = None if (text := _line(link)) else link.css_first("img")
    return (picture.attrs.get("alt") or "" if picture else text), link.attrs.get("href") or ""


def _line(node: LexborNode | None) -> str:
    return _squeezed(node.text()) if node else ""


def _squeezed(text: str) -> str:
    return " ".join(text.split())


def _cut(nodes: list[LexborNode]) -> list[str]:
    """Remove nodes, and return their texts."""
    texts = []
    # Inner ones first, so that nested text is not read once for each level.
    for node in reversed(nodes):
        texts.append(node.text(separator=" "))
        node.decompose(recursive=False)
    return texts[::-1]
