import pytest

from omni_daemon.store import imports
from omni_daemon.store.retitle import retitle
from omni_protocol.requests.new import New
from omni_protocol.settings import Settings
from tests.support.messages import prompt

LEAD_IN = "Implement the following plan:"


@pytest.mark.parametrize(
    "title, is_imported, expected",
    [
        (LEAD_IN, True, "Cache it"),
        ("Its own", True, "Its own"),
        (LEAD_IN, False, LEAD_IN),
    ],
)
async def test_only_an_imports_title_from_a_first_line_is_made_again(
    run, title, is_imported, expected
):
    run.id = (await run.call(New(settings=Settings(engine="demo")))).session.id

    def fill(writer):
        writer.append(prompt(f"{LEAD_IN}\n\n# Cache it"))
        writer.session.title = title
        if is_imported:
            imports.save(writer.db, imports.ImportRecord("key", writer.id, None, []))

    await run.daemon.update(run.id, fill)
    await run.daemon.database.write(retitle)
    assert run.session.title == expected
