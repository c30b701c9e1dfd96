"""Forks cannot claim goals, so each prefers its own share of them."""


def is_in_shard(goal_id: str, agent: str, shards: int) -> bool:
    return cksum(goal_id) % shards == cksum(agent) % shards


def cksum(text: str) -> int:
    """POSIX `cksum`, which the swarm's other forks use too. zlib's CRC is a different one."""
    data = text.encode()
    crc = 0
    for byte in data + len(data).to_bytes((len(data).bit_length() + 7) // 8, "little"):
        crc = ((crc << 8) & 0xFFFFFFFF) ^ _CRC_TABLE[(crc >> 24) ^ byte]
    return crc ^ 0xFFFFFFFF


def _crc_row(byte: int) -> int:
    crc = byte << 24
    for _ in range(8):
        crc = (crc << 1) ^ 0x104C11DB7 if crc & 0x80000000 else crc << 1
    return crc


_CRC_TABLE = [_crc_row(byte) for byte in range(256)]
