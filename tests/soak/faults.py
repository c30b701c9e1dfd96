"""The faults. Each begins on entry and is healed on exit."""

import contextlib
import errno
import math
import signal
import time

JUMP_SECONDS = 600  # the sourcing lease and the claims tolerate this much disagreement between hosts


def kill(world, host, random):
    host.kill()
    host.is_off = True
    yield
    host.is_off = False


def freeze(world, host, random):
    host.keep_running()
    (daemon := host.daemon).send_signal(signal.SIGSTOP)
    yield
    daemon.send_signal(signal.SIGCONT)


def cut_connections(world, host, random):
    when = random.choice(["refused", "before", "after", "after", "midway"])
    if when == "refused":
        with host.proxy.down():
            yield
        return
    # Cutting the reads too would mostly keep the writes from being tried.
    pattern = random.choice(["", "receive-pack|/api/"])
    methods = ["POST", "PATCH", "DELETE", *([] if pattern else ["GET"])]
    rules = [host.proxy.cut(method, pattern, when, math.inf) for method in methods]
    yield
    for rule in rules:
        rule.left = 0


def reject_pushes(world, host, random):
    refs = random.choice([b"main|feature", b"main|feature", b"claims|sourcing", b""])
    rule = host.proxy.decline_pushes("pre-receive hook declined", refs)
    yield
    rule.left = 0


def force_push(world, host, random):
    world.rewrite_main(random.randint(1, 2))
    yield


def fill_disk(world, host, random):
    began, filler = time.time(), host.disk / "filler"
    try:
        with filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
    except OSError as error:
        assert error.errno == errno.ENOSPC, error
    yield
    filler.unlink(missing_ok=True)
    world.full_disks.append((host, began, time.time()))


def jump_clock(world, host, random):
    host.skew = random.uniform(-JUMP_SECONDS, JUMP_SECONDS)
    host.set_clock()
    yield
    host.skew = 0
    host.set_clock()


def restart_database(world, host, random):
    with world.postgres.down():
        yield


def provider_outage(world, host, random):
    (host.shared / "outage").touch()
    yield
    (host.shared / "outage").unlink()
    if random.random() < 0.7 or world.postgres:  # else the pause runs out; the database's clock cannot be hurried
        world.to_resume.add(host)


FAULTS = {
    fault.__name__: contextlib.contextmanager(fault)
    for fault in (
        *(kill, freeze, cut_connections, reject_pushes, force_push),
        *(fill_disk, jump_clock, restart_database, provider_outage),
    )
}


def target(name, host):
    """Two faults on one target take turns. All others overlap."""
    return {"kill": host, "freeze": host, "restart_database": name}.get(name, (name, host))
