/* The devices that need no driver. Close each with its own `close`. */
#pragma once

#include "harness/op/device.h"

/* Hands out addresses with no memory behind them. It has no state, so one serves everybody. */
oh_device *oh_sim_device(void);
/* Host memory, threads, and OpenBLAS where it is installed. One serves everybody. */
oh_device *oh_cpu_device(void);
