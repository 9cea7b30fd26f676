// Draws what the data has: a search, a sweep, a recording or a net's run.
if (data.frontier) drawFrontier();
if (data.sweep) drawSweep();
if (data.timeline) drawTimeline();
else if (data.ops) drawOperators();
if (data.iterations && data.iterations.length > 1) drawIterations();
if (data.ops && data.ops.length) listOperators();
