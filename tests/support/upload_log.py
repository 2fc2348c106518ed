"""The collector's log of uploads, written apart from its code: a later release must read the logs of this one."""
import struct
import zlib

from support.packets import EPOCH


def log_entry(batches):
    head = struct.pack("<4I2Q", 0x184D2A57, 28, len(batches), zlib.crc32(batches), EPOCH * 10**9, (EPOCH + 60) * 10**9)
    return head + struct.pack("<I", zlib.crc32(head)) + batches
