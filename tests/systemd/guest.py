"""A Debian guest under QEMU, with a real systemd, one emulated core and no network. Making it takes root.

swarmd is installed into its disk with `make install`, from outside, where that is quick. Lean and the agent CLIs
are shared read-only at their own paths.
"""

import contextlib
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from swarmd.runtime.files import write_tree
from tests.support.lean import ROOT

BASE = ROOT / ".tools" / "guest" / "base"
PACKAGES = "systemd-sysv,udev,dbus,linux-image-amd64,git,make,bubblewrap,python3-venv,nodejs,ca-certificates"

# Runs each line from the host as a script.
AGENT = b"""import json, subprocess
with open("/dev/virtio-ports/host", "r+b", buffering=0) as port:
    port.write(b"ready\\n")
    for line in port:
        done = subprocess.run(["bash", "-ec", json.loads(line)], stdout=-1, stderr=-2, errors="replace")
        answer = json.dumps([done.returncode, done.stdout]).encode() + b"\\n"
        while answer:
            answer = answer[port.write(answer):]
"""
AGENT_UNIT = b"""[Unit]
StartLimitIntervalSec=0
[Service]
ExecStart=/usr/bin/python3 /agent.py
Restart=always
RestartSec=2
User=root
"""


class Guest:
    def __init__(self, process):
        self.process = process

    def run(self, script, expect=0):
        """Gives what the script printed."""
        print(json.dumps(script), file=self.process.stdin, flush=True)
        code, output = json.loads(self.process.stdout.readline())
        print(f"# {script}\n{output}")
        if expect not in (None, code):
            raise AssertionError(f"exit {code}: {output}\n{self.run('journalctl -n 40', None)}")
        return output.strip()

    def write(self, path, text):
        self.run(f"mkdir -p {Path(path).parent}; printf %s {shlex.quote(text)} > {path}")

    def until(self, condition, seconds=900):
        self.run(f"timeout {seconds} sh -c {shlex.quote(f'until {condition}; do sleep 3; done')}")

    def show(self, name, unit="swarmd"):
        return self.run(f"systemctl show --value -p {name} {unit}")


def base_system():
    if not BASE.with_suffix(".done").exists():
        shutil.rmtree(BASE, ignore_errors=True)
        BASE.mkdir(parents=True)
        subprocess.run(["debootstrap", "--variant=minbase", f"--include={PACKAGES}", "bookworm", BASE], check=True)
        BASE.with_suffix(".done").touch()
    return BASE


def install(root, shared, programs):
    sources = subprocess.check_output(["git", "ls-files", "-zco", "--exclude-standard"], cwd=ROOT, text=True)
    for name in filter(lambda name: (ROOT / name).is_file(), sources.split("\0")):
        (root / "opt/swarmd" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, root / "opt/swarmd" / name)
    for program in programs:
        (root / "usr/local/bin" / program.name).symlink_to(program)
    for folder in shared:
        (root / folder.relative_to("/")).mkdir(parents=True)
    binds = [word for path in (*shared, "/etc/resolv.conf", "/etc/ssl/certs") for word in ("--ro-bind", path, path)]
    inside = ["bwrap", "--bind", root, "/", "--dev", "/dev", "--proc", "/proc", *binds, "--unshare-pid", "--chdir", "/"]
    path = ["--setenv", "PATH", "/usr/local/bin:/usr/bin:/bin"]
    env = os.environ | {"PATH": f"{os.environ['PATH']}:{ROOT}/.tools/bin", "UV_NO_CACHE": "1"}
    subprocess.run([*inside, *path, "make", "-C", "/opt/swarmd", "install"], env=env, check=True)


@contextlib.contextmanager
def booted(folder, shared, programs, copied):
    """`programs` go on the guest's path. `copied` maps a place in the guest to a folder here."""
    root, disk = folder / "root", folder / "disk"
    subprocess.run(["cp", "-a", base_system(), root], check=True)
    install(root, shared, programs)
    for place, source in copied.items():
        shutil.copytree(source, root / place.lstrip("/"))
    options = "ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000"
    mounts = "".join(f"share{number} {path} 9p {options}\n" for number, path in enumerate(shared))
    units = "etc/systemd/system"
    write_tree(root, {"agent.py": AGENT, f"{units}/agent.service": AGENT_UNIT, "etc/fstab": mounts.encode()})
    write_tree(root, {f"{units}/multi-user.target.d/agent.conf": b"[Unit]\nWants=agent.service\n"})
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", root, disk, "6G"], check=True)
    shutil.rmtree(root)
    command = [
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", "1", "-m", "4G", "-nodefaults", "-nic", "none"),
        *("-display", "none", "-serial", f"file:{folder}/console.log", "-no-reboot"),
        *("-kernel", next(BASE.glob("boot/vmlinuz-*")), "-initrd", next(BASE.glob("boot/initrd.img-*"))),
        *("-append", "root=/dev/vda rw console=ttyS0 panic=-1 mitigations=off"),
        *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"),
        *("-device", "virtio-serial", "-chardev", "stdio,id=host", "-device", "virtserialport,chardev=host,name=host"),
    ]
    for number, path in enumerate(shared):
        command += ["-virtfs", f"local,path={path},mount_tag=share{number},security_model=none,readonly=on"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline(), (folder / "console.log").read_text(errors="replace")
            yield Guest(process)
        finally:
            process.kill()
            disk.unlink()
