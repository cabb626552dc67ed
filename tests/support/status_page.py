"""Driving the status page in a browser."""

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>"
LEAST_CONTRAST = """() => {
  const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).map((x) => x / 255)
    .map((x) => (x <= 0.04045 ? x / 12.92 : ((x + 0.055) / 1.055) ** 2.4))
    .reduce((sum, x, n) => sum + x * [0.2126, 0.7152, 0.0722][n], 0.05);
  const ground = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? ground(element.parentElement) : colour;
  };
  const hasText = (element) => [...element.childNodes].some((x) => x.nodeType === 3 && x.data.trim());
  return Math.min(...[...document.querySelectorAll("body *")]
    .filter((element) => element.checkVisibility() && hasText(element))
    .map((element) => light(getComputedStyle(element).color) / light(ground(element)))
    .map((ratio) => Math.max(ratio, 1 / ratio)));
}"""

expect.set_options(timeout=20_000)


def submit(page, field, text):
    page.fill(field, text)
    page.press(field, "Enter")


def assert_readable(page):
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
    page.set_viewport_size({"width": 320, "height": 700})
    assert page.locator("html").evaluate("root => root.scrollWidth") == 320
