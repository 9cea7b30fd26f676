// Draws what the data has: a search, a recording or a net's run.
if (data.frontier) drawFrontier();
if (data.timeline) drawTimeline();
else if (data.ops) drawOperators();
if (data.iterations && data.iterations.length > 1) drawIterations();
if (data.ops && data.ops.length) listOperators();
