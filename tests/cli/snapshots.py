"""Makes memory snapshots in PyTorch's layout, from requests whose places the test chooses."""

import pickle

from program import MIB

TORCH = "/opt/env/lib/python3.12/site-packages/torch"
BASE = 0x7F0000000000


def frame(filename, line, name):
    return {"filename": filename, "line": line, "name": name}


def at(line, file="/home/ada/project/train.py", name="main"):
    """A stack of the user's own code alone."""
    return [frame(file, line, name)]


def in_module(line, caller=50):
    """Innermost first: PyTorch, the user's forward(), and the call of the model."""
    return [
        frame("??", 0, "at::_ops::addmm::call(at::Tensor const&)"),
        frame("", 0, "at::_ops::linear::call(at::Tensor const&)"),
        frame("/usr/local/src/python/Objects/call.c", 361, "_PyObject_Call"),
        frame(f"{TORCH}/nn/modules/linear.py", 125, "forward"),
        frame("/home/ada/project/model.py", line, "forward"),
        frame(f"{TORCH}/nn/modules/module.py", 1750, "_call_impl"),
        *at(caller),
    ]


class Device:
    """One GPU's segments, blocks and history. Offsets are from an address of its own."""

    def __init__(self, index=0, expandable=False):
        self.index, self.expandable = index, expandable
        self.base = BASE + (index << 40)
        self.segments, self.blocks, self.events = {}, {}, []

    def log(self, action, offset, size, stream=0, frames=()):
        event = {"action": action, "addr": self.base + offset, "size": size, "stream": stream}
        self.events.append({**event, "frames": list(frames)})

    def reserve(self, offset, size, stream=0, frames=()):
        self.segments[offset] = size, stream
        self.log(
            "segment_map" if self.expandable else "segment_alloc", offset, size, stream, frames
        )

    def release(self, offset, frames=()):
        action = "segment_unmap" if self.expandable else "segment_free"
        self.log(action, offset, *self.segments.pop(offset), frames)

    def allocate(self, offset, size, frames=(), stream=0, granted=None):
        self.blocks[offset] = size, granted or -(-size // 512) * 512, list(frames), stream
        self.log("alloc", offset, size, stream, frames)

    def take(self, size, frames=(), stream=0):
        """A block of whole MiB in a segment of its own, above all others."""
        offset = max((start + held for start, (held, _) in self.segments.items()), default=0)
        self.reserve(offset, size, stream, frames)
        self.allocate(offset, size, frames, stream)
        return offset

    def free(self, offset, actions=("free_requested", "free_completed")):
        size, _, _, stream = self.blocks.pop(offset)
        for action in actions:
            self.log(action, offset, size, stream)

    def fail(self, size, free, frames=()):
        event = {"action": "oom", "size": size, "device_free": free, "stream": 0}
        self.events.append({**event, "frames": list(frames)})

    def forget_history(self):
        self.events.clear()

    def blocks_between(self, start, end):
        def block(offset, size, requested, state, frames):
            place = {"address": self.base + offset, "size": size, "requested_size": requested}
            return {**place, "state": state, "frames": frames}

        for offset in sorted(offset for offset in self.blocks if start <= offset < end):
            size, granted, frames, _ = self.blocks[offset]
            if offset > start:
                yield block(start, offset - start, 0, "inactive", [])
            yield block(offset, granted, size, "active_allocated", frames)
            start = offset + granted
        if start < end:
            yield block(start, end - start, 0, "inactive", [])

    def state(self):
        return [
            {
                "device": self.index,
                "address": self.base + offset,
                "total_size": size,
                "stream": stream,
                "segment_type": "small" if size == 2 * MIB else "large",
                "is_expandable": self.expandable,
                "blocks": list(self.blocks_between(offset, offset + size)),
            }
            for offset, (size, stream) in self.segments.items()
        ]


def snapshot(*devices, **more):
    traces = [[] for _ in range(max(device.index for device in devices) + 1)]
    for device in devices:
        traces[device.index] = device.events
    segments = [segment for device in devices for segment in device.state()]
    return {"segments": segments, "device_traces": traces, **more}


def save(folder, *devices, content=None, protocol=4, **more):
    path = folder / "snapshot.pickle"
    path.write_bytes(pickle.dumps(snapshot(*devices, **more) if devices else content, protocol))
    return path


def fragmented():
    """Ten segments of 100 MiB, each pinned by 10 MiB, and then no room for 200 MiB."""
    device = Device()
    offsets = [device.take(100 * MIB, in_module(7)) for _ in range(10)]
    for offset in offsets:
        device.free(offset)
        device.allocate(offset, 90 * MIB, in_module(8))
        device.allocate(offset + 90 * MIB, 10 * MIB, in_module(9))
    for offset in offsets:
        device.free(offset)
    device.fail(200 * MIB, 24 * MIB, in_module(12))
    return device
