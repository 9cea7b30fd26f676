/* tanh(ln 3) is 0.8 and tanh(ln 2) is 0.6. The sigmoid of 0 is 0.5, and that of ln 3 is 0.75. */
static const oh_case rnn_cases[] = {
    {"two steps", .in = {"2x1x1 = 1.098612 -0.106853", "1x1x1 = 1", "1x1x1 = 1"},
     .out = {"2x1x1x1 = 0.8 0.6", "1x1x1 = 0.6"}},
    {"backwards from its length", "direction=reverse",
     .in = {"3x1x1 = -0.106853 1.098612 5", "1x1x1 = 1", "1x1x1 = 1", "", "1:int32 = 2"},
     .out = {"3x1x1x1 = 0.6 0.8 0", "1x1x1 = 0.6"}},
    {"both ways", "direction=bidirectional", .vary = "t=1..3 n=1..2",
     .in = {"$tx$nx2", "2x3x2", "2x3x3", "2x6", "", "2x$nx3"}, .out = {"$tx2x$nx3", "2x$nx3"}},
    {"another hidden size", "hidden_size=2", .in = {"1x1x1", "1x1x1", "1x1x1"},
     .fails = "W must be 1x2x1"},
};

static const oh_case gru_cases[] = {
    {"keeps 3/4 of the old state",
     .in = {"1x1x1 = 1.098612", "1x3x1 = 1 0 0", "1x3x1 = 0 0 1.098612", "", "", "1x1x1 = 2"},
     .out = {"1x1x1x1 = 1.7"}},
    {"resets before the product", "direction=bidirectional layout=1",
     .in = {"2x3x2", "2x6x2", "2x6x2", "2x12", "2:int32 = 3 2", "2x2x2"}, .out = {"2x3x2x2"}},
    {"resets after it", "linear_before_reset=1 torch_gate_order=1", .vary = "t=1..3 n=1..2",
     .in = {"$tx$nx3", "1x6x3", "1x6x2", "1x12", "", "1x$nx2"}, .out = {"$tx1x$nx2"}},
};

static const oh_case lstm_cases[] = {
    {"a cell of ln 2",
     .in = {"1x1x1 = 1.098612", "1x4x1 = 1 0 0 1", "1x4x1 = 0 0 0 0", "", "", "",
            "1x1x1 = 0.186294"},
     .out = {"1x1x1x1 = 0.3", "1x1x1 = 0.3", "1x1x1 = 0.693147"}},
    {"the same in PyTorch's order", "torch_gate_order=1",
     .in = {"1x1x1 = 1.098612", "1x4x1 = 1 0 1 0", "1x4x1 = 0 0 0 0", "", "", "",
            "1x1x1 = 0.186294"},
     .out = {"1x1x1x1 = 0.3"}},
    {"both ways, with lengths and peepholes", "direction=bidirectional",
     .in = {"3x2x2", "2x8x2", "2x8x2", "2x16", "2:int32 = 2 3", "2x2x2", "2x2x2", "2x6"},
     .out = {"3x2x2x2", "2x2x2", "2x2x2"}},
    {"coupled and clipped", "input_forget=1 clip=1.5 layout=1", .vary = "t=1..3 n=0..2",
     .in = {"$nx$tx3", "1x8x3", "1x8x2"}, .out = {"$nx$tx1x2"}},
};
