"""usage: swarmd-lean COMMAND

  check [FILE]   says whether the file would be accepted, and exits 0 if so and 1 if not
  goals [FILE]   shows the goal at each `sorry` and at each error
  try [FILE]     looks for a proof of each `sorry`, and shows those that it finds
  search QUERY   finds declarations by words of their name, as in `search sum range succ`,
                 or by a pattern in their type, as in `search '_ * _ ≤ _ ^ 2'`

FILE is your answer's file unless you name another, and `-` is standard input.
"""

import json
import os
import socket
import sys
from pathlib import Path

MAX_TEXT = 1 << 20


def main(address: str, answer_file: str, *arguments: str) -> int:
    match arguments:
        case ["search", *query] if query:
            text = " ".join(query)
        case ["check" | "goals" | "try"]:
            text = read(answer_file)
        case ["check" | "goals" | "try", file]:
            text = read(file)
        case ["help" | "--help" | "-h"]:
            print(__doc__)
            return 0
        case _:
            print(__doc__, file=sys.stderr)
            return 2
    is_good, said = ask(Path(address), arguments[0], text)
    print(said)
    return 0 if is_good else 1


def read(file: str) -> str:
    try:
        with open(0 if file == "-" else file, "rb") as source:  # noqa: PTH123
            data = source.read(MAX_TEXT + 1)
        if len(data) > MAX_TEXT:
            sys.exit(f"{file}: it is past the limit of {MAX_TEXT:,} bytes")
        return data.decode()
    except OSError as error:
        sys.exit(f"{file}: {error.strerror}")
    except UnicodeError:
        sys.exit(f"{file}: it is not UTF-8")


def ask(address: Path, command: str, text: str) -> tuple[bool, str]:
    os.chdir(address.parent)  # a socket's address holds only about a hundred bytes
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.connect(address.name)
        daemon.sendall(json.dumps([command, text]).encode() + b"\n")
        is_good, said = json.load(daemon.makefile("rb"))
    return is_good, said


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
