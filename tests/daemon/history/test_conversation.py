from omni_daemon.history.conversation import stable_id, title_from
from tests.support.messages import prompt, reply


def test_the_title_is_the_first_line_of_the_first_prompt_that_a_user_wrote():
    skipped = [reply("Hi"), prompt("/model"), prompt("Summary", synthetic=True), prompt(" ")]
    assert title_from([*skipped, prompt("Fix it\nplease")]) == "Fix it"


def test_a_stable_id_is_the_one_that_earlier_imports_stored():
    assert stable_id("claude", "line-1") == "mae8d356a2d9db235"
