#include "harness/base/bisect.h"

#include "harness/base/size.h"

oh_status oh_bisect(oh_bisection *range) {
    while (range->high - range->low > 1) {
        const int64_t guess = range->guess ? range->guess(range->context, range->low, range->high)
                                           : range->low + (range->high - range->low) / 2;
        const int64_t value = oh_min(oh_max(guess, range->low + 1), range->high - 1);
        bool holds = false;
        OH_TRY(range->test(range->context, value, &holds));
        if (holds)
            range->low = value;
        else
            range->high = value;
    }
    return OH_OK;
}
