"""Writes the least xclbin that XRT accepts, after the layouts in its xclbin.h. It has no logic."""

import hashlib
import struct
from html import escape

_METADATA, _MEMORIES, _CONNECTIONS, _KERNELS = 2, 6, 7, 8


def xclbin(platform, kernels, banks):
    """`kernels` has each one's arguments as (name, type), and `banks` the memory of each "kernel_1.port"."""
    tags = sorted(set(banks.values())) or ["DDR[0]"]
    memories = [struct.pack("<BB6xQQ16s", 1, 1, 1 << 22, i << 32, tag.encode()) for i, tag in enumerate(tags)]
    units, connections, xml = [], [], ""
    for unit, (kernel, arguments) in enumerate(kernels.items()):
        address = 0x1800000 + (unit << 16)
        units.append(struct.pack("<IIQ64s", 1, 0, address, f"{kernel}:{kernel}_1".encode()))
        xml += f'<kernel name="{kernel}" language="c" hwControlProtocol="ap_ctrl_hs">'
        xml += '<port name="S_AXI_CONTROL" mode="slave" range="0x10000" dataWidth="32"/>'
        for index, (name, kind) in enumerate(arguments):
            if is_port := "*" in kind:
                connections.append(struct.pack("<iii", index, unit, tags.index(banks[f"{kernel}_1.{name}"])))
            size = 4 if not is_port and kind.startswith("float") and "64" not in kind else 8
            xml += f'<arg name="{name}" addressQualifier="{int(is_port)}" id="{index}" port="S_AXI_CONTROL" '
            xml += f'size="{size}" hostSize="{size}" offset="{register_offset(index)}" type="{escape(kind)}"/>'
        xml += f'<instance name="{kernel}_1"><addrRemap base="{address:#x}" port="S_AXI_CONTROL"/></instance></kernel>'
    sections = {
        _METADATA: f'<project name="design"><platform><device><core target="bitstream">{xml}'
        "</core></device></platform></project>".encode(),
        _MEMORIES: struct.pack("<i4x", len(memories)) + b"".join(memories),
        _CONNECTIONS: struct.pack("<i", len(connections)) + b"".join(connections),
        _KERNELS: struct.pack("<i4x", len(units)) + b"".join(units),
    }
    start, table, body = 456 + 40 * len(sections), b"", b""
    for kind, content in sections.items():
        table += struct.pack("<I16s4xQQ", kind, b"", start + len(body), len(content))
        body += content + bytes(-len(content) % 8)
    uuid = hashlib.sha256(platform.encode() + body).digest()[:16]
    header = struct.pack(
        "<Q16xHBB4x16x63sx16s16xI4x", start + len(body), 0, 2, 1, platform.encode(), uuid, len(sections)
    )
    return struct.pack("<8si292x", b"xclbin2", -1) + header + table + body


def register_offset(index):
    return 16 + 12 * index
