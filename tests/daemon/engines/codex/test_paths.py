"""What a running Codex leaves in the user's own folder."""

from tests.support.codex import CODEX, configure
from tests.support.driver import drive


async def test_the_log_that_quotes_errors_goes_with_the_engine(sealed):
    async with drive(CODEX, sealed) as driver:
        await driver.turn("FAIL 500 a secret")
        assert list(sealed.root.glob("scratch/**/logs_*.sqlite"))
    assert not list(sealed.root.rglob("logs_*"))


async def test_the_other_databases_stay_where_the_user_has_them(sealed):
    (own := sealed.root / "databases").mkdir()
    configure(sealed, f'sqlite_home = "{own}"')
    async with drive(CODEX, sealed) as driver:
        await driver.turn("hello")
    assert list(own.glob("state_*.sqlite")) and not list(own.glob("logs_*"))
