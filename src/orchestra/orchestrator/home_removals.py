"""Has a host delete the homes of deleted agents, as soon as it is connected."""

import logging

from orchestra.actions.act import Actions
from orchestra.actions.agent_deletion import finish_home_removal
from orchestra.core.names import former_handle
from orchestra.feed.agent_deletion import homes_for
from orchestra.protocol.agent_deletion import FORGET_AGENT, ForgetAgent
from orchestra.protocol.rpc import Peer, RpcError
from orchestra.store.directory import HomeRemoval

log = logging.getLogger(__name__)

_RETRY_S = 10.0


async def keep_removing_homes(actions: Actions, host: str, peer: Peer) -> None:
    """Runs for as long as the host's link does."""
    with actions.bell.listen(homes_for(host)) as listener:
        while True:
            has_failed = False
            for removal in await actions.database.read(lambda db: db.find(HomeRemoval, host=host)):
                handle = former_handle(removal.agent)
                try:
                    await peer.call(FORGET_AGENT, ForgetAgent(agent=handle))
                except RpcError as error:
                    log.warning("The host %s could not yet delete the home of @%s: %s", host, handle, error)
                    has_failed = True
                else:
                    await actions.do(finish_home_removal, removal)
            await listener.wait(_RETRY_S if has_failed else None)
