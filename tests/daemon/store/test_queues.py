from omni_daemon.store import queues
from tests.support.messages import prompt


def enqueue(writer, *texts):
    for text in texts:
        queues.enqueue(writer.db, writer.id, "test", prompt(text), held=False)


def shown(writer):
    return [(item.text, item.held) for item in queues.shown(writer.db, writer.id)]


def test_messages_wait_in_the_order_in_which_they_came(writer):
    enqueue(writer, "b", "a")
    assert shown(writer) == [("b", False), ("a", False)]


def test_a_new_message_goes_last_after_the_first_has_left(db, writer):
    enqueue(writer, "a", "b")
    queues.dequeue(db, queues.of_session(db, writer.id)[0])
    enqueue(writer, "c")
    assert shown(writer) == [("b", False), ("c", False)]


def test_an_edited_message_keeps_its_place(db, writer):
    enqueue(writer, "a", "b")
    first = queues.of_session(db, writer.id)[0]
    first.message = prompt("edited")
    queues.update(db, first)
    assert shown(writer) == [("edited", False), ("b", False)]


def test_holding_one_queue_leaves_the_others(db, create):
    one, other = create(), create()
    enqueue(one, "a")
    enqueue(other, "b")
    queues.set_held(db, one.id, held=True)
    assert (shown(one), shown(other)) == ([("a", True)], [("b", False)])
