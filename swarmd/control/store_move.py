"""`swarmd store move`: from this host's SQLite file into the database that `store.url` names."""

from pathlib import Path

from swarmd import config
from swarmd.control.reports import StoreMoveReport
from swarmd.errors import ConfigError
from swarmd.gateway.identity import agent_id
from swarmd.runtime.clock import Clock
from swarmd.runtime.files import state_lock
from swarmd.store import runs
from swarmd.store.database import SQLITE_FILE, open_store, store_url
from swarmd.store.moving import copy_into


async def store_move(file: Path) -> StoreMoveReport:
    settings = config.load(file)
    state = settings.state_dir
    if settings.store.url is None:
        raise ConfigError(f"{file}: store.url: set it to the PostgreSQL database to move into")
    local = state / SQLITE_FILE
    if not local.exists():
        return {"rows": {}, "message": f"There is no {local}, so there is nothing to move."}
    with state_lock(state):
        agent, clock = await agent_id(settings.identity, state), Clock()
        async with (
            open_store(store_url(config.StoreSettings(), state), clock, agent) as source,
            open_store(store_url(settings.store, state), clock, agent) as target,
        ):
            await source.run(runs.settle_killed)  # which also brings its schema up to date
            rows = await target.run(copy_into, source.engine)
        kept = local.rename(local.with_name(f"{SQLITE_FILE}.moved"))
    return {"rows": rows, "message": f"Moved {sum(rows.values())} rows into {target.name}. The old file is {kept}."}
