import pytest

from omni_daemon.engines.tool_summaries import summarise_call
from omni_daemon.formats import html
from omni_daemon.formats import omni as omni_format
from omni_daemon.store.transcripts import shown_message
from omni_protocol.messages import (
    Attachment,
    Compaction,
    Message,
    Note,
    Opaque,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)
from tests.support.browser import open_browser
from tests.support.samples import PIXEL
from tests.support.transcripts import ClaudeFile

AWAY = "http://away.invalid"
MARKUP = f"""'"></title></style></pre></summary><script>alert(1)</script><img src={AWAY}> <!--"""
MARKDOWN = f"""\
![pixel]({AWAY}/p.png) [run](javascript:alert(1)) [data](data:text/html,x) <javascript:alert(1)>
[file](file:///etc/hosts) [near](//away.invalid) [title]({AWAY} '" onclick="alert(1)')

<iframe src="{AWAY}"></iframe><meta http-equiv="refresh" content="0;{AWAY}">

```"><script>
</code></pre><script>alert(1)</script>
```

```html
<script>alert(1)</script>
```

| a | b |
|--:|---|
| <link rel=stylesheet href={AWAY}> | {"wide" * 100} |
"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("browser")) as opened:
        yield opened


@pytest.fixture
def page(tmp_path):
    """Writes messages as a page, with no daemon, and returns its address."""

    def write(messages):
        shown = [shown_message(each, index, brief=False) for index, each in enumerate(messages)]
        for message, each in zip(messages, shown, strict=True):
            each.call_summaries = {c.id: summarise_call(c, whole_diff=True) for c in message.calls}
        path = tmp_path / "page.html"
        path.write_text("".join(html.export(omni_format.About(title="Title"), shown)))
        return path.as_uri()

    return write


def turn(reply="Done.", call_id="c"):
    edit = {"file_path": "a.py", "old_string": "old", "new_string": "new\n" * 40}
    return [
        Message("user", (Text("Fix __init__."), PIXEL)),
        Message("assistant", (Thinking("Hm."), ToolCall(call_id, "Edit", edit))),
        Message("tool", (ToolResult(call_id, (Text("Edited.\n" * 50),)),)),
        Message("assistant", (Text(reply),)),
    ]


def test_hostile_markup_in_every_field_stays_text(omni, browser):
    def marked(field):
        fields.append(f"{field}{MARKUP}")
        return fields[-1]

    fields = []
    edit = {"file_path": marked("path"), "old_string": marked("old"), "new_string": marked("new")}
    calls = (
        ToolCall(MARKUP, marked("tool"), edit | {marked("key"): 1}),
        ToolCall("free", "exec", marked("input")),
    )
    attached = (
        Text(marked("file"), marked("name")),
        Attachment(MARKUP, PIXEL.data, marked("picture")),
        Attachment("image/png", PIXEL.data + MARKUP),
        Attachment(marked("type"), "AAAA"),
        Opaque({"type": marked("block")}),
    )
    reply = Thinking(marked("thought")), Text(marked("reply")), Text(MARKDOWN), *calls
    entries = [
        Message("user", (Text(marked("prompt")), *attached)),
        Message("assistant", reply, model=marked("model")),
        Message("tool", (ToolResult(MARKUP, (Text(marked("result")),), is_error=True),)),
        Message("tool", (ToolResult("none", (Text(marked("orphan")),)),)),
        Note(MARKUP, marked("note")),
        Compaction((Message("user", (Text(marked("summary")),), synthetic=True),)),
        Message("user", (Text(marked("synthetic")),), synthetic=True),
        Message("user", (Text(marked("second")),)),
    ]
    about = omni_format.About(title=marked("title"), system=marked("system"))
    adds = [(index, True) for index in range(len(entries))]
    start = omni_format.Revision(kind="start", summary="", actor="cli", time=1, adds=adds)
    with open(omni.project / "in.json", "wb") as file:
        omni_format.write(file, about, omni_format.Log([start], 0), entries)
    omni("import", "in.json", "-e", "chat")
    omni("export", "-o", "out.HTML")

    browser.open(url := (omni.project / "out.HTML").as_uri())
    browser.of_each("details", "e.open = true")
    text = browser.evaluate("document.body.innerText")
    assert [field for field in fields if field not in text] == []
    assert browser.of_each("script, iframe, body :is(meta, link, style)", "e.outerHTML") == []
    names = browser.of_each("body *", "e.getAttributeNames()")
    usual = {"class", "id", "dir", "href", "title", "open", "aria-label"}
    assert set().union(*names) == usual | {"src", "alt", "width", "height", "loading"}
    assert browser.of_each(".prose a", "e.href") == [f"{AWAY}/p.png", f"{AWAY}/"]
    assert browser.of_each("img", "e.src") == [f"data:image/png;base64,{PIXEL.data}"]
    asked = (event["request"]["url"] for event in browser.events("Network.requestWillBeSent"))
    assert [each for each in asked if not each.startswith("data:")] == [url]
    assert browser.events("Log.entryAdded") == []


def test_the_page_holds_nothing_that_is_hidden_or_was_dropped(omni):
    file = ClaudeFile(omni.env, omni.project, "dropped words", "reply")
    file.say("user", "<system-reminder>\nhidden words\n</system-reminder>\nkept words")
    file.say("assistant", [{"type": "thinking", "thinking": "hm", "signature": "signed words"}])
    omni("import", file.path, "-e", "chat")
    omni("edit-history", "--plan", "-", stdin="drop 0-1\npick 2-3\n")
    page = omni("export", "--format", "html")
    assert "kept words" in page
    assert not any(f"{word} words" in page for word in ("dropped", "hidden", "signed"))


def test_the_policy_stops_a_script_that_got_in(browser, page):
    browser.open(page(turn()))
    add = "document.body.append(Object.assign(document.createElement('script'), {text: 'x = 1'}))"
    assert browser.evaluate(f"{add}; typeof x") == "undefined"


def test_a_call_is_folded_with_its_result_and_whole_diff(browser, page):
    browser.open(page(turn()))
    assert browser.of_each("#m2 > details", "e.innerText.split(/\\s+/)") == [
        ["Edit", "a.py", "+40", "−1"]
    ]
    browser.of_each("#m2 summary", "e.click()")
    assert browser.of_each(".diff .added", "e.checkVisibility()") == [True] * 40
    assert "Edited." in browser.evaluate("m2.innerText")


def test_replies_are_markdown_and_prompts_are_as_typed(browser, page):
    browser.open(page(turn("Fix __init__.")))
    assert browser.of_each("main strong", "e.closest('article').id") == ["m3"]


def test_an_image_is_shown(browser, page):
    browser.open(page(turn()))
    assert browser.evaluate("document.images[0].decode().then(() => document.images[0].width)") == 1


def test_each_message_has_a_link(browser, page):
    browser.open(page(turn()))
    followed = browser.of_each(".index", "(e.click(), document.querySelector(':target').id)")
    assert followed == ["m0", "m1", "m2", "m3"]


def test_each_turn_has_its_tokens(browser, page):
    messages = turn()
    tokens = sum(shown_message(each, 0, brief=False).tokens for each in messages)
    browser.open(page(messages * 2))
    assert (
        browser.of_each("footer", "e.innerText") == [f"1 tool call · about {tokens:,} tokens"] * 2
    )


@pytest.mark.parametrize(("scheme", "is_light"), [("light", True), ("dark", False)])
def test_the_colors_follow_the_system(browser, page, scheme, is_light):
    browser.open(page(turn()), scheme=scheme)
    red = browser.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) > 128) == is_light


def test_nothing_is_wider_than_a_phone(browser, page):
    browser.open(page(turn(MARKDOWN + "\n" + "long" * 200)), width=360)
    browser.of_each("details", "e.open = true")
    assert browser.evaluate("document.documentElement.scrollWidth") == 360


def test_a_thousand_messages_open_in_under_a_second(browser, page):
    url = page(turn("Some **bold** words and `code`.\n\n- one\n- two\n" * 10) * 250)
    browser.call("Performance.enable", timeDomain="threadTicks")
    browser.open(url)
    assert len(browser.of_each(".index", "e.id")) == 1000
    # The processor's time is measured, since other tests run meanwhile.
    metrics = browser.call("Performance.getMetrics")["metrics"]
    assert 0 < next(each["value"] for each in metrics if each["name"] == "TaskDuration") < 1


def test_a_link_opens_a_long_page_at_its_message(browser, page):
    browser.open(page(turn("Words.\n\n" * 30) * 40) + "#m122")
    drawn = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
    assert 0 <= browser.evaluate(f"{drawn}.then(() => m122.getBoundingClientRect().top)") < 100
