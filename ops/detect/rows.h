/* Picking rows of a float tensor by a list of indices on the device. */
#pragma once

#include "harness/op/op.h"

oh_status oh_rows_expect(oh_call *c, int input, const char *role);
/* Output 0 is that input with another number of rows. */
void oh_rows_plan(oh_call *c, int input, int64_t rows);
/* The first `outputs` outputs have at most `*rows` rows. Lowers that if --input gives one. */
oh_status oh_rows_given(oh_call *c, int outputs, int64_t *rows);
/* Output 0 gets those rows of input 0. */
void oh_rows_take(oh_call *c, const int32_t *rows);
/* Output 0 gets `dy` in those rows, and zeros in the others. */
void oh_rows_return(oh_call *c, const oh_tensor *dy, const int32_t *rows);
