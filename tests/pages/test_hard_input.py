# ruff: noqa: E501
"""Pages that tempt a wrong "seen", a stall or a crash."""

import random
import unicodedata

import pytest

from tests.support.prose import edited, jaccard, prose
from urlseen import InvalidInput, TooLarge
from urlseen.api.matches import Page
from urlseen.pages import extract_text, kept
from urlseen.pages.content import MAX_PAGE_CHARACTERS

SCRIPTS = {
    "chinese": (
        "今天早上市政府宣布，连接老城区和机场的地铁新线将在明年春天开通，沿途共设十二个车站，预计每天运送乘客二十万人次，票价与现有线路相同。",
        "山里的农民今年改种了茶叶，因为雨水充足，收成比往年好得多，不少年轻人也从城里回来帮忙，还在网上开了小店。",
    ),
    "japanese": (
        "市は今朝、旧市街と空港を結ぶ新しい地下鉄が来年の春に開業すると発表しました。駅は全部で十二あり、運賃はこれまでと変わりません。",
        "山あいの農家は今年からお茶を育てています。雨が多かったおかげで、収穫は例年よりずっと多くなりました。",
    ),
    "korean": (
        "시는 오늘 아침 구도심과 공항을 잇는 새 지하철이 내년 봄에 개통된다고 발표했습니다. 역은 모두 열두 개이며 요금은 지금과 같습니다.",
        "산골 농부들은 올해부터 차를 기르고 있습니다. 비가 많이 내린 덕분에 수확이 예년보다 훨씬 늘었습니다.",
    ),
    "thai": (
        "เช้านี้เทศบาลประกาศว่ารถไฟใต้ดินสายใหม่ที่เชื่อมเมืองเก่ากับสนามบินจะเปิดให้บริการในปีหน้า โดยมีทั้งหมดสิบสองสถานีและค่าโดยสารเท่าเดิม",
        "ชาวไร่บนภูเขาหันมาปลูกชาตั้งแต่ปีนี้ เพราะฝนตกดีผลผลิตจึงมากกว่าทุกปีและคนหนุ่มสาวก็กลับมาช่วยงาน",
    ),
    "arabic": (
        "أعلنت البلدية صباح اليوم أن خط المترو الجديد الذي يربط المدينة القديمة بالمطار سيفتتح في الربيع المقبل ويضم اثنتي عشرة محطة",
        "بدأ المزارعون في الجبال زراعة الشاي هذا العام وكان المحصول أفضل من السنوات الماضية بفضل الأمطار",
    ),
    "hindi": (
        "नगर निगम ने आज सुबह घोषणा की कि पुराने शहर को हवाई अड्डे से जोड़ने वाली नई मेट्रो अगले साल शुरू होगी और इसमें बारह स्टेशन होंगे",
        "पहाड़ के किसानों ने इस साल चाय उगाना शुरू किया और अच्छी बारिश से फसल पहले से कहीं बेहतर हुई",
    ),
}
FOOTER = "<footer>All rights reserved by the owners of this site</footer>"


@pytest.mark.parametrize(
    "content",
    [
        {"text": ""},
        {"text": " \n\t... --- !!!"},
        {"text": "Not found"},
        {"html": ""},
        {"html": f"<title>Shop</title><div id=app></div><script>start('{prose(1)}')</script>{FOOTER}"},
        {
            "html": "<div id=app>Loading, please wait while we get your page ready</div><script src=a.js></script>"
        },
        {"html": f"<noscript>{prose(1)}</noscript>"},
        {"html": f"<nav>{prose(1)}</nav><img src=cat.jpg><p>Click on the picture to see it larger</p>"},
        {"html": f"<div>{prose(1)}</div><main></main><script src=app.js></script>"},
        {"html": "<frameset><frame src=a.html></frameset>"},
    ],
    ids=lambda content: str(content)[:50],
)
def test_pages_with_nothing_to_compare_are_all_new(pages, content):
    assert not pages.seen("a", **content)
    assert not pages.seen("b", **content)


def test_short_texts_are_merged_only_if_alike(pages):
    assert not pages.seen("a", "The shop is open on Sunday")
    assert not pages.seen("b", "The shop is closed on Sunday")
    assert pages.seen("c", "the shop is open on sunday!").match.id == "a"


@pytest.mark.parametrize("script", SCRIPTS)
def test_every_script_has_duplicates_and_passages(pages, script):
    text, other = SCRIPTS[script]
    assert not pages.seen("a", text)
    assert not pages.seen("b", other)
    assert 0.8 <= pages.check("c", text[:-1] + other[:2]).match.similarity < 1
    assert pages.check("d", unicodedata.normalize("NFD", text)).match.similarity == 1
    (passage,) = pages.passages(f"quoted: {text} (end)")
    whole = len(text.rstrip("。."))
    assert (passage.id, passage.start, passage.end, passage.source_end) == ("a", 8, 8 + whole, whole)


def test_vowel_marks_tell_words_apart(pages):
    assert not pages.seen("a", "काम दिल मेला सुना पिता कील")
    assert not pages.seen("b", "कम दाल माला सोना पता कुल")


def test_width_case_ligatures_and_soft_hyphens_do_not_matter(pages):
    pages.seen("a", "Straße office ABC 123 wonderful café")
    assert pages.seen("b", "STRASSE oﬃce ＡＢＣ １２３ won\u00adderful cafe\u0301").match.similarity == 1


def test_half_an_emoji_does_no_harm(pages):
    assert not pages.seen("a", prose(1) + " \ud83d\0")
    assert pages.seen("b", html=f"<p>{prose(1)} \ud83d\0")
    assert pages.passages(prose(1))


def test_wrongly_decoded_pages_are_refused_rather_than_merged(pages):
    garbled = ("Новости нашего города за неделю " * 30).encode("cp1251").decode(errors="replace")
    with pytest.raises(InvalidInput, match="charset"):
        pages.seen("a", garbled + prose(1, 50))


def price_list(seed, rows, words_between, introduction):
    prices = random.Random(seed)
    table = (
        f"{prose(row, words_between)} ${prices.randint(1, 999)}.{prices.randint(10, 99)}"
        for row in range(rows)
    )
    return prose("introduction", introduction) + "\n" + "\n".join(table)


@pytest.mark.parametrize(("rows", "words_between", "introduction"), [(50, 2, 0), (8, 3, 1500), (30, 80, 0)])
def test_pages_that_differ_only_in_their_numbers_stay_apart(pages, rows, words_between, introduction):
    for seed in range(5):
        assert not pages.seen(str(seed), price_list(seed, rows, words_between, introduction))
    assert (
        pages.seen("mirror", price_list(3, rows, words_between, introduction) + " print view").match.id == "3"
    )


def test_a_timestamp_and_a_counter_do_not_make_a_new_page(pages):
    pages.seen("a", f"Visitor 18213 {prose(1)} made 2024-05-01 12:33:10 in 0.21 s")
    assert pages.seen("b", f"Visitor 18977 {prose(1)} made 2025-06-02 08:01:55 in 0.35 s")


@pytest.mark.parametrize(
    "template",
    [
        "<nav>{menu}</nav><main><p>{article}</p></main><footer>{legal}</footer>",
        "<header>{menu}</header><p>{article}</p><aside>{legal}</aside>",
        "<div class='wide sidebar'>{menu}</div><div>{article}</div><div id=cookie-banner>{legal}</div>",
        "<div>{menu}</div><article><h1>{title}</h1>{article}</article><div>{legal}</div>",
        "<div>{menu}</div><div><h2>{title}</h2>{article}</div><div>{legal}</div>",
        "<title>{title} | Site</title><h1>Site</h1>{menu}<h3>{title}</h3>{article}<p>{legal}",
    ],
)
def test_short_articles_in_one_large_template_stay_apart(pages, template):
    def page(number, legal="legal"):
        parts = {"title": prose(f"title {number}", 4), "article": prose(number, 40)}
        return template.format(menu=prose("menu", 1500), legal=prose(legal, 100), **parts)

    assert [n for n in range(1, 20) if pages.seen(str(n), html=page(n))] == []
    assert pages.seen("mirror", html=page(7, legal="other")).match.id == "7"


def test_a_teaser_on_every_page_is_not_taken_for_the_content(pages):
    for n in range(3):
        assert not pages.seen(str(n), html=f"<article>{prose('teaser', 60)}</article><div>{prose(n)}</div>")


def test_a_print_view_matches_its_page(pages):
    article = f"<h1>Tea in the hills</h1><p>{prose(1)}</p>"
    pages.seen("a", html=f"<nav>{prose(2)}</nav><main>{article}</main><div role=dialog>{prose(3)}</div>")
    assert pages.seen("print", html=article).match.similarity == 1


def test_the_main_text_keeps_words_whole_and_blocks_apart():
    html = (
        "<title>T</title><style>p{}</style><div class=has-sidebar><h1>A &amp; B</h1><p>wo<b>r</b>d<br>next"
        "<table><tr><td>1<td>2</table><p hidden>no</p><!-- no --><ul class=nav><li>no</ul></div>"
    )
    assert extract_text(html) == "A & B\nword\nnext\n1\n2"
    assert extract_text("<nav>menu <main>never closed") == "never closed"


@pytest.mark.parametrize(
    "html",
    [
        "x" * (MAX_PAGE_CHARACTERS + 1),
        "<div>" * 100_000,
        "<div></x>" * 100_000,
        "<li><dd>" * 100_000,
        "<span><div></span>" * 100_000,
        "<table><tr><td>" * 100_000,
        "<div>" * 1900 + "</p>" * 400_000,
        "<p>" + "".join(f"<b a={n}>" for n in range(900)) + "</p>" + "<p>x</p>" * 200_000,
        "<p " + " ".join(f"a{n}" for n in range(100_000)) + ">",
        "<br>" * 600_000,
    ],
    ids=lambda html: html[:20],
)
def test_a_page_past_a_limit_is_refused_and_spoils_no_batch(pages, html):
    with pytest.raises(TooLarge, match="the limit is"):
        pages.seen("a", html=html)
    answers = pages.seen_many([Page("a", html=html), Page("b", prose(1))])
    assert answers[0] is None and answers[1].seen is False


@pytest.mark.parametrize(
    "html",
    [
        "<table>" + "<tr><td><font size=1>word<td><b>word" * 5000,
        "<ul>" + "<li><a href=x><span>word" * 5000,
        "<dl>" + "<dt>word<dd><p>word<br>" * 5000,
        "<script>" + "if (a<b) x = '<div>';" * 5000 + "</script>word",
        "<svg>" + "<path d='" + "1 2 " * 5000 + "'/>" + "<g/>" * 5000 + "</svg>word",
    ],
    ids=lambda html: html[:20],
)
def test_sloppy_markup_is_not_taken_for_deep(html):
    assert "word" in extract_text(html)


@pytest.fixture
def comparisons(monkeypatch):
    made, likeness = [], kept.likeness
    monkeypatch.setattr(kept, "likeness", lambda *pair: made.append(1) or likeness(*pair))
    return made


def test_ten_thousand_copies_cost_one_comparison_each(pages, comparisons):
    text = prose(1, 30)
    assert sum(map(bool, pages.seen_many(Page(str(n), text) for n in range(10_000)))) == 9999
    assert len(comparisons) == 9999


def test_ten_thousand_pages_just_below_the_threshold_are_not_quadratic(pages, comparisons):
    pages.configure(passages=False)
    template = prose("template", 100)
    texts = [f"{template} page{n} {prose(n, 13)}" for n in range(10_000)]
    assert 0.77 < jaccard(texts[0], texts[1]) < 0.8
    assert not any(pages.seen_many(Page(str(n), text) for n, text in enumerate(texts)))
    assert len(comparisons) <= 10_000 * kept.MAX_CANDIDATES
    # The crowd hides no page from its own copy.
    copies = {str(n): edited(texts[n], 1, n) for n in range(0, 10_000, 100)}
    found = [pages.check("copy", copy).match for copy in copies.values()]
    assert [match and match.id for match in found] == list(copies)
