/* What PyTorch's allocator did in one process, as tables that stand alone. A program's recording
 * and a memory snapshot both fill one; a what-if turns one into another. Every pass over it is
 * linear in its events. */
#pragma once

#include "harness/base/map.h"
#include "harness/base/text.h"
#include "harness/graph/graph.h"
#include "harness/trace/site.h"

enum { OH_NO_INDEX = -1 };

typedef enum {
    OH_ORIGIN_GRAD = 1,             /* autograd was recording */
    OH_ORIGIN_EVAL = 2,             /* in a module that is in eval() */
    OH_ORIGIN_FUNCTION = 4,         /* in the forward() of the user's own autograd.Function */
    OH_ORIGIN_ON_CTX = 8,           /* what it made was seen stored on `ctx`, and still alive */
    OH_ORIGIN_KEPT_WITH_GRAPH = 16, /* ...was seen alive with a graph, steps later */
} oh_origin_flags;

/* Where memory was asked for. A string that is not known is NULL. */
typedef struct {
    const char *type;   /* the operator */
    const char *module; /* "model.layers.3.mlp" */
    const char *file;   /* of the innermost frame that is the user's own */
    int line;
    oh_phase phase;
    unsigned flags;
} oh_origin;

typedef struct {
    const char *dtype; /* PyTorch's name, "bfloat16" */
    oh_shape shape;
} oh_form;

/* One request, granted or not. */
typedef struct {
    int64_t bytes;   /* as requested */
    int64_t granted; /* what PyTorch counts as allocated: rounded, with any unsplit tail */
    uint64_t address;
    int origin;
    int form;        /* or OH_NO_INDEX */
    int call;        /* the same for all that one operator call asks for; 0: not known */
    uint16_t stream; /* 0 is the default stream; others are numbered as they appear */
    uint8_t device;
    uint8_t kind; /* an oh_kind */
} oh_allocation;

/* A segment, or pages of an expandable one. */
typedef struct {
    uint64_t address;
    int64_t bytes;
    uint16_t stream;
    uint8_t device;
    bool small, expandable;
} oh_span;

typedef struct {
    int allocation;      /* the request, which has no OH_EVENT_ALLOCATE */
    int64_t device_free; /* as the driver told; negative: not known */
    bool survived;       /* the program caught it and went on */
} oh_refusal;

/* A line of the user's own code. */
typedef struct {
    const char *file; /* NULL: not known */
    int line;
    const char *function; /* or NULL */
} oh_position;

typedef enum { OH_MARK_OPTIMIZER, OH_MARK_BATCH, OH_MARK_FORWARD } oh_mark_cause;

/* What the recorder made of a loop, from totals that also cover the turns that it leapt over. */
typedef enum {
    OH_SEEN_NOTHING,
    OH_SEEN_LEVEL,
    OH_SEEN_MORE_BLOCKS,
    OH_SEEN_LARGER_BLOCKS
} oh_seen_trend;

/* The end of one turn of a loop. */
typedef struct {
    oh_mark_cause cause;
    int loop;        /* tells optimizers, passes over loaders, or models apart */
    int64_t skipped; /* turns after this one that the program would make, and that were left out */
    bool cut;        /* the loop would have gone on; `skipped` is 0 if nobody knows how long */
    int64_t leapt; /* if not 0, so many turns end here, and their events are only the net change */
    oh_position caller; /* where the loop calls the model */
    /* Only at a loop's last mark. */
    oh_seen_trend trend;
    int64_t growth; /* bytes in each turn */
} oh_mark;

typedef enum {
    OH_EVENT_ALLOCATE,    /* subject: an allocation */
    OH_EVENT_FREE,        /* the same; at most once, after its OH_EVENT_ALLOCATE */
    OH_EVENT_FREE_LATER,  /* OH_EVENT_FREE, but another stream keeps the block until... */
    OH_EVENT_REUSABLE,    /* ...this event */
    OH_EVENT_RESERVE,     /* a span: cudaMalloc, or pages mapped */
    OH_EVENT_RELEASE,     /* a span of its own: cudaFree, or pages unmapped */
    OH_EVENT_EMPTY_CACHE, /* none: the program asks for it; releases follow */
    OH_EVENT_REFUSE,      /* a refusal */
    OH_EVENT_MARK,        /* a mark */
} oh_event_type;

typedef struct {
    oh_event_type type;
    int subject; /* an index into the table that the type names */
} oh_event;

typedef enum {
    OH_ENDED_UNKNOWN, /* a snapshot, or a process that was killed */
    OH_ENDED_SETTLED,
    OH_ENDED_FINISHED,
    OH_ENDED_OOM,
    OH_ENDED_LIMIT,
    OH_ENDED_ERROR,
} oh_ending;

/* A place where the program used a value that the virtual GPU had made up. */
typedef struct {
    const char *file;
    int line;
    bool is_size; /* else a branch */
} oh_made_up;

typedef struct {
    const char *name; /* or NULL */
    int64_t capacity; /* 0: not known */
    int64_t context;  /* all that the process holds outside the allocator; 0: not known */
} oh_recorded_device;

/* PyTorch's own counters, which also cover what the events leap over. 0: not known. */
typedef struct {
    int64_t requested, allocated, reserved; /* peaks */
    int64_t retries;                        /* times that the cache was emptied for a request */
} oh_counted;

/* Zeroed is empty. Strings live in `arena`. */
typedef struct oh_recording {
    oh_arena arena;
    OH_VECTOR(oh_event) events;
    OH_VECTOR(oh_allocation) allocations;
    OH_VECTOR(oh_span) spans;
    OH_VECTOR(oh_refusal) refusals;
    OH_VECTOR(oh_mark) marks;
    OH_VECTOR(oh_origin) origins;
    OH_VECTOR(oh_form) forms;
    int prelude; /* so many first events only build the state in which recording began */

    oh_recorded_device devices[OH_MAX_GPUS];
    int device_count;
    bool measured;                    /* on a real GPU, and not changed by a what-if */
    bool is_snapshot;                 /* it has no kinds, phases or marks of its own */
    const char *torch, *cuda, *cudnn; /* versions, or NULL */
    const char *allocator_settings;   /* as in PYTORCH_CUDA_ALLOC_CONF, or NULL */
    const char *libraries;            /* "transformers 5.2.0, peft 0.18.0", or NULL */
    int64_t room;   /* in a bundle: the limit that the allocator had on each device; 0: none, or not
                       known */
    int world_size; /* 0 without torch.distributed */
    oh_counted counted[OH_MAX_GPUS]; /* a what-if leaves these at 0 */
    oh_ending ended;
    int64_t steps,
        updates;      /* of a program: turns of any loop, and those with an optimizer's step */
    bool out_of_time; /* the limit that ended it was the time limit */
    bool reached_end; /* the program's last line ran, perhaps after loops were cut short */
    OH_VECTOR(oh_position) not_reached;
    OH_VECTOR(oh_made_up) made_up;
    oh_notes assumptions, warnings;

    /* All that a program's recorder wrote, or NULL; include recording.pb-c.h to read it. */
    const struct Ophunt__Recording *message;
    oh_map origin_index, form_index;
} oh_recording;

void oh_recording_free(oh_recording *recording);

/* Starts a what-if: `copy` gets the origins, the forms and the run's description, but no event and
 * no counter. It borrows strings from `from`, which must outlive it. */
void oh_recording_start_like(oh_recording *copy, const oh_recording *from);

/* Each gives the index of an equal entry, which it adds, with copies of the strings, if need be. */
int oh_recording_origin(oh_recording *recording, const oh_origin *origin);
int oh_recording_form(oh_recording *recording, const oh_form *form);

/* Each appends an event, with its subject. The caller has checked that sizes are from 0 to
 * OH_SIZE_LIMIT, and that devices are below OH_MAX_GPUS. */
int oh_recording_allocate(oh_recording *recording, const oh_allocation *allocation);
void oh_recording_span(oh_recording *recording, oh_event_type type, const oh_span *span);
oh_refusal *oh_recording_refuse(oh_recording *recording, const oh_allocation *request);
void oh_recording_mark(oh_recording *recording, const oh_mark *mark);
/* For an event whose subject exists already, or that has none. */
void oh_recording_event(oh_recording *recording, oh_event_type type, int subject);

/* The refusal that ended the run, or NULL. */
const oh_refusal *oh_recording_fatal(const oh_recording *recording);
/* As in the JSON: "settled"; NULL for OH_ENDED_UNKNOWN. */
const char *oh_ending_name(oh_ending ending);
