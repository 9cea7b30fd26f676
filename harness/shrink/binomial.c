#include "harness/shrink/binomial.h"

#include <math.h>

/* With s slots, and no layer run more than r times, the longest chain has C(s + r, s) values. */
int oh_next_checkpoint(int length, int slots) {
    if (slots < 2 || length < 3) return 0;
    double reach = 1, one_pass_fewer = 0, two_passes_fewer = 0;
    int passes = 0;
    while (reach < length) {
        passes++;
        two_passes_fewer = one_pass_fewer;
        one_pass_fewer = reach;
        reach = reach * (slots + passes) / passes;
    }
    const double one_slot_fewer = reach - one_pass_fewer;
    return (int)fmax(1, fmax(two_passes_fewer, length - one_slot_fewer));
}
