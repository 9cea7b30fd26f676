#pragma once

/* Keeps a runtime call's failure for cudaGetLastError, and returns it. */
int oh_errors_raise(int error);
