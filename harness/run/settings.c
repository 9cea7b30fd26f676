#include "harness/run/settings.h"

oh_settings oh_default_settings(void) {
    return (oh_settings){.cudnn = true,
                         .workspace_limit = -1,
                         .compute_capability = 61,
                         .scale_low = 1,
                         .scale_high = 1,
                         .accumulate = 1,
                         .limit = OH_NO_LIMIT};
}

bool oh_settings_are_real(const oh_settings *settings) {
    for (int gpu = 0; gpu < OH_MAX_GPUS; gpu++)
        if (settings->devices[gpu]) return true;
    return false;
}

oh_settings oh_unlimited(const oh_settings *settings) {
    oh_settings unlimited = *settings;
    memset(unlimited.devices, 0, sizeof unlimited.devices);
    unlimited.limit = OH_NO_LIMIT;
    unlimited.room = 0;
    unlimited.details = false;
    return unlimited;
}
