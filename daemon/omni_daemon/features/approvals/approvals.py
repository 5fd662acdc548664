"""Parking a proposal in the inbox, and carrying it out when a person approves."""

import dataclasses
import os

import msgspec

from omni_daemon.features.approvals.proposals import Proposal, propose
from omni_daemon.features.caller import Caller
from omni_daemon.features.registry import OPERATIONS
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.notify import notify
from omni_daemon.store import approvals, sessions
from omni_daemon.store.approvals import StoredRequest
from omni_daemon.store.writer import Transaction
from omni_protocol import limits
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.requests.inbox import Approval, Decided
from omni_protocol.requests.send import Accepted
from omni_protocol.settings import Answer
from omni_protocol.views import InboxItem


def _detail(asker: str, proposal: Proposal) -> str:
    return f"asked by    {asker}\n{proposal.detail}"


async def park(daemon: Daemon, caller: Caller, proposal: Proposal) -> Approval:
    """Adds a proposal to the inbox, and notifies the user.

    A repeat with the same idempotency key gets the first one's approval, whatever its status is
    now.
    """
    request, detail = proposal.request, _detail(caller.client, proposal)
    texts = [*(p.text for p in proposal.prompts), *(s.system or "" for s in proposal.settings)]
    texts.append(proposal.check or "")
    if sum(len(text.encode()) for text in texts) > limits.PROPOSAL_BYTES:
        message = f"Text that waits for approval may be {limits.PROPOSAL_BYTES // limits.MIB} MiB."
        raise OmniError("too_large", message, "Put it in a file, and name that.")
    own = caller.own_session(daemon)
    about = proposal.session or own

    def add(transaction: Transaction) -> tuple[Approval, bool]:
        db = transaction.db
        key: str | None = getattr(proposal.task, "key", None)
        if key is not None and (earlier := approvals.with_key(db, key)):
            return earlier, False
        if approvals.count_pending(db) >= limits.PENDING_APPROVALS:
            message = f"{limits.PENDING_APPROVALS} requests wait for approval already."
            raise OmniError("conflict", message, "A person must go through `omni inbox` first.")
        if about:
            sessions.get(db, about)  # It may have been removed since it was read.
        item = InboxItem(
            id=approvals.unused_id(db),
            kind=request.method,
            session=about,
            summary=proposal.summary,
            detail=detail,
        )
        key = f"approval {item.id}" if key is None else key
        if hasattr(proposal.task, "key"):
            proposal.task.key = key  # Storing this key marks the row as approved.
        params = msgspec.Raw(msgspec.json.encode(request))
        approvals.add(transaction, key, item, StoredRequest(caller.client, request.method, params))
        return Approval(id=item.id, status="pending", session=None, reason=None, item=item), True

    approval, is_new = await daemon.transact(add)
    if is_new and about:
        env = caller.env_for(daemon, about) or dict(os.environ)
        what = f"needs your approval ({approval.id}): {proposal.summary}"
        notify(daemon.nursery, daemon.config.last_good(), daemon.record(about).session, env, what)
    return approval


def as_error(approval: Approval) -> OmniError:
    """Returns the error for a request that was parked and not run."""
    if approval.item:
        hint = (
            f"Nothing has started. Tell your user, who can run `omni approve {approval.id}` or "
            f"`omni deny {approval.id}`. `omni inbox {approval.id}` shows what became of it."
        )
        return OmniError("needs_approval", approval.item.summary, hint, approval.id)
    show = Hint("See ", Suggestion("show", approval.session), ".")
    more = show if approval.session else approval.reason
    return OmniError("conflict", f"{approval.id} was {approval.status} already.", more, approval.id)


def find(daemon: Daemon, approval_id: str) -> Approval:
    if approval := approvals.get(daemon.database.reader, approval_id):
        return approval
    message = f"Nothing waits under {approval_id[:100]}. It may have been answered already."
    raise OmniError("not_found", message, "`omni inbox` lists what waits.")


async def decide(daemon: Daemon, caller: Caller, approval: Approval, answer: Answer) -> Decided:
    if (item := approval.item) is None:
        raise as_error(approval)
    if item.id in daemon.deciding:
        hint = f"`omni inbox {item.id}` shows how."
        raise OmniError("conflict", f"{item.id} is being answered already.", hint)
    if answer != Answer(allow=answer.allow, reason=answer.reason):
        message = f"{item.id} can be allowed only once, and has no questions."
        raise OmniError(
            "usage", message, "Approve it with no other option, such as --for-session or --answer."
        )
    daemon.deciding.add(item.id)
    try:
        if not answer.allow:
            await daemon.transact(
                lambda t: approvals.resolve(t, item, "denied", reason=answer.reason)
            )
            return Decided(item, None)
        decided = await _carry_out(daemon, caller, item)
        await daemon.transact(lambda t: approvals.resolve(t, item, "allowed", decided.session))
        return decided
    finally:
        daemon.deciding.remove(item.id)


async def _carry_out(daemon: Daemon, approver: Caller, item: InboxItem) -> Decided:
    """Runs an approved request. If that fails, nothing has started and it still waits."""
    parked = approvals.request_of(daemon.database.reader, item.id)
    request_type, run = OPERATIONS[parked.method]
    request = msgspec.json.decode(parked.params, type=request_type)
    actor = f"{parked.asker}, approved by {approver.client}"
    # With no terminal and no listener, the session is neither made current nor followed.
    caller = dataclasses.replace(approver, client=actor, terminal=None, listener=None)
    if _detail(parked.asker, propose(daemon, caller, request)) != item.detail:
        message = f"{item.id} would no longer do what it shows: its session or engine has changed."
        raise OmniError(
            "conflict", message, f"Run `omni deny {item.id}`. It can be requested again."
        )
    result = await run(daemon, caller, request)
    started = [
        r for r in (result if isinstance(result, list) else [result]) if isinstance(r, Accepted)
    ]
    if not started:
        return Decided(item, item.session, [f"The answer is a note in `omni show {item.session}`."])
    others = [f"Also started: {accepted.session.id}" for accepted in started[1:]]
    return Decided(item, started[0].session.id, started[0].notices + others)
