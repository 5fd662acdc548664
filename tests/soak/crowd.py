"""Many sessions streaming to many clients, wave after wave, while the daemon's memory is read."""

import selectors
import time

import psutil

from omni_protocol import events
from omni_protocol.limits import MIB
from omni_protocol.requests.daemon import GetStatus
from omni_protocol.requests.new import New
from omni_protocol.requests.send import Send
from omni_protocol.requests.watch import Subscribe
from tests.support.omni import PATIENCE

# The store's two page caches, and the replay buffer, may still be filling.
_MOST_GROWTH = 8 * MIB


def stream_to_a_crowd(omni, sessions, clients, waves, words=40):
    """Each client follows one session, and every twentieth follows them all."""
    omni.configure(top=f"max_engines = {sessions}")
    sender = omni.connect()
    ids = [sender.call(New()).session.id for _ in range(sessions)]
    crowd = {}
    for number in range(clients):
        client = omni.connect()
        followed = ids if number % 20 == 19 else [ids[number % sessions]]
        client.call(Subscribe(all=True) if followed is ids else Subscribe(session=followed[0]))
        crowd[client] = followed
    daemon, reply = psutil.Process(omni.pid), "".join(f"w{number} " for number in range(words))
    resident, descriptors, at_once, began = [], [], 0, time.monotonic()
    for _ in range(waves):
        for session in ids:
            sender.call(Send(text=f"HANG ;; SLOW {words}", session=session))
        omni.model.wait(sessions - 1)
        at_once = sender.call(GetStatus()).turns
        omni.model.release()
        _hear_out(crowd, f"w0 w1 w2 released{reply}")
        omni.model.requests.clear()
        omni.model.everything.clear()
        resident.append(daemon.memory_info().rss)
        descriptors.append(daemon.num_fds())
    settled = waves // 4
    assert at_once == sessions
    assert resident[-1] - resident[settled] < _MOST_GROWTH, [size // MIB for size in resident]
    assert descriptors[-1] < descriptors[settled] + sessions, descriptors
    return {
        "turns": sessions * waves,
        "deltas delivered": sum(map(len, crowd.values())) * (words + 4) * waves,
        "seconds": round(time.monotonic() - began),
        "MiB resident after each wave": [round(size / MIB, 1) for size in resident],
        "descriptors, first and last": (descriptors[0], descriptors[-1]),
    }


def _hear_out(crowd, reply):
    """Until every client has heard that reply, whole and in order, from all that it follows."""
    heard = {(client, session): "" for client, followed in crowd.items() for session in followed}
    with selectors.DefaultSelector() as selector:
        for client in crowd:
            selector.register(client.socket, selectors.EVENT_READ, client)
        while heard:
            ready = selector.select(PATIENCE)
            assert ready, "the events stopped"
            for client in (key.data for key, _ in ready):
                while event := client.next_event(0):
                    if isinstance(event, events.Delta):
                        heard[client, event.session] += event.text
                    elif isinstance(event, events.TurnEnded):
                        assert heard.pop((client, event.session)) == event.outcome.reply == reply
