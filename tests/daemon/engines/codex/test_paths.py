"""What a running Codex leaves in the user's own folder."""

from tests.support.codex import CODEX, configure
from tests.support.driver import drive


async def test_the_log_that_quotes_errors_goes_with_the_engine(sealed):
    async with drive(CODEX, sealed) as driver:
        await driver.turn("FAIL 500 a secret")
        assert list(sealed.root.glob("scratch/**/logs_*.sqlite"))
    assert not list(sealed.root.rglob("logs_*"))


async def test_only_the_memories_are_in_the_users_databases(sealed):
    (own := sealed.root / "databases").mkdir()
    configure(sealed, f'sqlite_home = "{own}"')
    async with drive(CODEX, sealed) as driver:
        await driver.turn("hello")
    assert [path.name for path in own.glob("*.sqlite")] == ["memories_1.sqlite"]
