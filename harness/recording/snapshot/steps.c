#include "harness/recording/snapshot/steps.h"

void oh_steps_foresee(oh_steps *steps, const oh_stack *stack) {
    steps->trains |= stack->activity == OH_DOING_BACKWARD;
    steps->has_modules |= stack->activity == OH_DOING_MODULE;
}

static void end_training_step(oh_steps *steps, oh_recording *recording) {
    oh_recording_mark(recording, &(oh_mark){.cause = OH_MARK_OPTIMIZER});
    steps->after_backward = steps->after_update = false;
}

/* Plain SGD asks for no memory, so the next forward pass can be the only sign of an update. */
static void follow_training(oh_steps *steps, oh_activity activity, oh_recording *recording) {
    if (activity == OH_DOING_BACKWARD)
        steps->after_backward = true;
    else if (activity == OH_DOING_UPDATE)
        steps->after_update = steps->after_backward;
    else if (steps->after_update ||
             (steps->after_backward && (activity == OH_DOING_MODULE || !steps->has_modules)))
        end_training_step(steps, recording);
}

/* The layers of one deep model repeat their stacks as the turns of a loop do. So a turn ends only
 * where something was asked for outside the model. */
static void follow_inference(oh_steps *steps, uint64_t caller, oh_recording *recording) {
    if (!steps->model_caller) steps->model_caller = caller;
    if (!steps->model_caller) return;
    if (caller == steps->model_caller && steps->left_model)
        oh_recording_mark(recording, &(oh_mark){.cause = OH_MARK_FORWARD});
    steps->left_model = caller != steps->model_caller;
}

void oh_steps_follow(oh_steps *steps, const oh_stack *stack, oh_recording *recording) {
    if (steps->trains)
        follow_training(steps, stack->activity, recording);
    else
        follow_inference(steps, stack->caller, recording);
}

void oh_steps_finish(oh_steps *steps, oh_recording *recording) {
    if (steps->after_update && !recording->refusals.count) end_training_step(steps, recording);
}
