"""The one sourcer's lease, which is a ref on the origin, so that it binds every host."""

from dataclasses import replace

from pydantic import TypeAdapter

from swarmd.errors import WorkError
from swarmd.git.mirror import SOURCING_LEASE, Mirror
from swarmd.git.repository import Draft
from swarmd.pool.gate import SourcingLease
from swarmd.publish.door import Door

LEASE = TypeAdapter(SourcingLease)


async def read(mirror: Mirror) -> SourcingLease:
    if not (tip := mirror.refs.get(SOURCING_LEASE)):
        return SourcingLease()
    try:
        return replace(LEASE.validate_json(await mirror.read(f"{tip}:lease.json") or b""), commit=tip)
    except (ValueError, WorkError):
        return SourcingLease(f"an unreadable lease (delete {SOURCING_LEASE} on the origin)", 2.0**34)


async def swap(door: Door, lease: SourcingLease) -> bool:
    """Only if the origin still has the lease that this one was derived from."""
    message = f"sourcing: {'held by ' + lease.owner if lease.owner else 'free'}"
    sha = await door.commit(None, Draft(message, {"lease.json": LEASE.dump_json(lease, exclude={"commit"})}))
    if await door.push(SOURCING_LEASE, sha, lease.commit, message):
        return True
    await door.mirror.fetch()
    return False
