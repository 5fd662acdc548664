"""Every adapter makes a sound context of any history. This tries far more than real engines can."""

import pytest

from omni_daemon.engines import registry
from omni_daemon.engines.base import Target
from omni_daemon.history.context import derive
from omni_daemon.history.pairing import paired
from tests.support.messages import chained
from tests.support.odd_histories import OddHistories


@pytest.mark.parametrize("kind", [*registry.VENDORS, "chat"])
def test_an_adapted_history_has_one_result_for_each_call(kind):
    adapter = registry.adapter_for(kind)
    for seed in range(300):
        context = derive(chained(*OddHistories(seed).history()), kind, 10_000_000)
        messages = adapter.adapt(context.messages, Target()).messages
        assert paired(messages) == (list(messages), 0, 0), seed
        ids = [call.id for message in messages for call in message.calls]
        assert len(set(ids)) == len(ids), seed
