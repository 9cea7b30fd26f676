"""PyTorch's own counters."""

from __future__ import annotations

import torch

from ophunt import private
from ophunt.recording import Counters
from ophunt.trend import Totals

_PEAKS = ("allocated_bytes", "reserved_bytes", "requested_bytes")


class Meter:
    """Reads the counters, and keeps their peaks when the program resets them."""

    def __init__(self) -> None:
        self.gpus = range(torch.cuda.device_count())
        self._earlier_peaks = [(0, 0, 0) for _ in self.gpus]
        private.before_peaks_are_reset(self._keep_peaks)

    def _peaks(self, gpu: int, statistics: private.Entry) -> tuple[int, int, int]:
        allocated, reserved, requested = (
            max(earlier, statistics[name]["all"]["peak"])
            for earlier, name in zip(self._earlier_peaks[gpu], _PEAKS)
        )
        return allocated, reserved, requested

    def _keep_peaks(self) -> None:
        for gpu in self.gpus:
            self._earlier_peaks[gpu] = self._peaks(gpu, private.allocator_statistics(gpu))

    def counters_of(self, gpu: int) -> Counters:
        statistics = private.allocator_statistics(gpu)
        peak_allocated, peak_reserved, peak_requested = self._peaks(gpu, statistics)
        return Counters(
            gpu=gpu,
            allocated_bytes=statistics["allocated_bytes"]["all"]["current"],
            reserved_bytes=statistics["reserved_bytes"]["all"]["current"],
            requested_bytes=statistics["requested_bytes"]["all"]["current"],
            live_blocks=statistics["allocation"]["all"]["current"],
            peak_allocated_bytes=peak_allocated,
            peak_reserved_bytes=peak_reserved,
            peak_requested_bytes=peak_requested,
            allocations=statistics["allocation"]["all"]["allocated"],
            retries=statistics["num_alloc_retries"],
        )

    def counters(self) -> list[Counters]:
        """Of the GPUs that have had a request."""
        return [
            each for each in map(self.counters_of, self.gpus) if each.allocations or each.retries
        ]

    def _totals_of(self, gpu: int) -> Totals:
        statistics = private.allocator_statistics(gpu)
        requested, blocks = statistics["requested_bytes"]["all"], statistics["allocation"]["all"]
        peak_allocated, peak_reserved, _ = self._peaks(gpu, statistics)
        return Totals(
            live_bytes=requested["current"],
            live_blocks=blocks["current"],
            volume=requested["allocated"],
            work=blocks["allocated"],
            peak_allocated=peak_allocated,
            peak_reserved=peak_reserved,
        )

    def totals(self) -> Totals:
        return Totals(*map(sum, zip(*map(self._totals_of, self.gpus))))

    def clock(self) -> int:
        """Allocations and frees so far: a place in the allocators' history."""
        totals = self.totals()
        return 2 * totals.work - totals.live_blocks
