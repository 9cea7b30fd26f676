/* A plug-in with one operator and its gradient: y = x * sigmoid(beta * x).
 *
 *     cc -shared -fPIC swish.c -o swish.so -lm
 *     ophunt test --plugin ./swish.so --op ScaledSwish
 */
#include <math.h>
#include <ophunt/plugin.h>

static int plan(const ophunt_api *api, ophunt_call *call) {
    const ophunt_tensor x = api->input(call, 0);
    if (x.type != OPHUNT_FLOAT32) return api->fail(call, "the input must be float32");
    return api->plan_output(call, 0, &x);
}

static int run(const ophunt_api *api, ophunt_call *call) {
    const ophunt_tensor input = api->input(call, 0);
    const float *x = input.data, beta = api->float_argument(call, "beta", 1);
    float *y = api->output(call, 0).data;
    for (int64_t i = 0; i < input.count; i++) y[i] = x[i] / (1 + expf(-beta * x[i]));
    return 0;
}

static int plan_gradient(const ophunt_api *api, ophunt_call *call) {
    if (api->input(call, 1).count != api->input(call, 0).count)
        return api->fail(call, "the gradient must have the input's size");
    return plan(api, call);
}

static int run_gradient(const ophunt_api *api, ophunt_call *call) {
    const ophunt_tensor input = api->input(call, 0);
    const float *x = input.data, *dy = api->input(call, 1).data;
    const float beta = api->float_argument(call, "beta", 1);
    float *dx = api->output(call, 0).data;
    for (int64_t i = 0; i < input.count; i++) {
        const float gate = 1 / (1 + expf(-beta * x[i]));
        dx[i] = dy[i] * gate * (1 + beta * x[i] * (1 - gate));
    }
    return 0;
}

static const ophunt_case cases[] = {
    {.name = "by the formula",
     .arguments = "beta=2.0",
     .inputs = {"3 = -1 0 1"},
     .outputs = {"3 = -0.1192029 0 0.8807971"}},
    {.name = "any values", .inputs = {"2x5"}, .outputs = {"2x5"}},
};

static const ophunt_operator operators[] = {
    {.name = "ScaledSwish",
     .doc = "x * sigmoid(beta * x).",
     .min_inputs = 1,
     .max_inputs = 1,
     .min_outputs = 1,
     .max_outputs = 1,
     .arguments = "beta",
     .plan = plan,
     .run = run,
     .gradient = "ScaledSwishGradient(I0 G0) -> D0",
     .cases = cases,
     .case_count = 2},
    {.name = "ScaledSwishGradient",
     .doc = "dX from X and dY.",
     .min_inputs = 2,
     .max_inputs = 2,
     .min_outputs = 1,
     .max_outputs = 1,
     .arguments = "beta",
     .plan = plan_gradient,
     .run = run_gradient},
};

const ophunt_plugin ophunt_plugin_table = {
    .version = OPHUNT_PLUGIN_VERSION, .operator_count = 2, .operators = operators};
