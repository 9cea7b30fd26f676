/* Where checkpoints belong on a chain of equal layers: Griewank and Walther, "Algorithm 799:
 * Revolve" (2000). */
#pragma once

/* The chain has `length` values, of which the first is held, and room for `slots` with that one.
 * Gives how far from the first the next checkpoint lies; 0 if there is no room or no use for one.
 */
int oh_next_checkpoint(int length, int slots);
