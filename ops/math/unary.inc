/* The operators of unary.c. Expected values are from Python's math module. */
SMOOTH_OP(abs, "Abs", ABS, BOTH, "", "I0", "|X|.",
          "-0.5 2", "0.5 2");
SMOOTH_OP(acos, "Acos", ACOS, BOTH, "", "I0", "The arc cosine.",
          "0.25 0.75", "1.318116 0.7227342");
SMOOTH_OP(acosh, "Acosh", ACOSH, ONNX, "", "I0", "The inverse of cosh.",
          "1.5 3", "0.9624237 1.762747");
SMOOTH_OP(asin, "Asin", ASIN, BOTH, "", "I0", "The arc sine.",
          "0.25 0.75", "0.2526803 0.8480621");
SMOOTH_OP(asinh, "Asinh", ASINH, ONNX, "", "I0", "The inverse of sinh.",
          "-0.5 2", "-0.4812118 1.443635");
SMOOTH_OP(atan, "Atan", ATAN, BOTH, "", "I0", "The arc tangent.",
          "-0.5 2", "-0.4636476 1.107149");
SMOOTH_OP(atanh, "Atanh", ATANH, ONNX, "", "I0", "The inverse of tanh.",
          "0.25 0.75", "0.2554128 0.9729551");
SMOOTH_OP(celu, "Celu", CELU, ONNX, "alpha", "O0", "X, or alpha (exp(X / alpha) - 1) below 0.",
          "-0.5 2", "-0.3934693 2");
SMOOTH_OP(cos, "Cos", COS, BOTH, "", "I0", "The cosine.",
          "-0.5 2", "0.8775826 -0.4161468");
DY_FIRST_OP(cosh, "Cosh", COSH, "", "I0", "The hyperbolic cosine.",
            "-0.5 2", "1.127626 3.762196", "10.88058");
SMOOTH_OP(elu, "Elu", ELU, BOTH, "alpha", "O0", "X, or alpha (exp(X) - 1) below 0.",
          "-0.5 2", "-0.3934693 2");
SMOOTH_OP(erf, "Erf", ERF, BOTH, "", "I0", "The error function.",
          "-0.5 2", "-0.5204999 0.9953223");
SMOOTH_OP(exp, "Exp", EXP, BOTH, "", "O0", "e to the power X.",
          "-0.5 2", "0.6065307 7.389056");
DY_FIRST_OP(gelu, "Gelu", GELU, "approximate fast_gelu", "I0", "X times the normal distribution up to X.",
            "-0.5 2", "-0.1542688 1.9545", "3.255695");
SMOOTH_OP(hard_sigmoid, "HardSigmoid", HARD_SIGMOID, ONNX, "alpha beta", "I0", "alpha X + beta, kept in 0..1.",
          "-0.5 2", "0.4 0.9");
SMOOTH_OP(hard_swish, "HardSwish", HARD_SWISH, ONNX, "", "I0", "X times (X / 6 + 1/2, kept in 0..1).",
          "-0.5 2", "-0.2083333 1.666667");
SMOOTH_OP(leaky_relu, "LeakyRelu", LEAKY_RELU, BOTH, "alpha", "O0", "X, or alpha X below 0.",
          "-0.5 2", "-0.005 2");
SMOOTH_OP(log, "Log", LOG, BOTH, "", "I0", "The natural logarithm.",
          "1.5 3", "0.4054651 1.098612");
SMOOTH_OP(mish, "Mish", MISH, ONNX, "", "I0", "X tanh(softplus(X)).",
          "-0.5 2", "-0.2207438 1.943959");
SMOOTH_OP(reciprocal, "Reciprocal", RECIPROCAL, BOTH, "", "O0", "1 / X.",
          "-0.5 2", "-2 0.5");
DY_FIRST_OP(rsqrt, "Rsqrt", RSQRT, "", "O0", "1 / sqrt(X).",
            "1.5 3", "0.8164966 0.5773503", "-12");
SMOOTH_OP(selu, "Selu", SELU, BOTH, "alpha gamma scale", "O0", "A scaled Elu.",
          "-0.5 2", "-0.6917582 2.101402");
SMOOTH_OP(shrink, "Shrink", SHRINK, ONNX, "lambd bias", "I0", "0 near 0; else X moved towards 0 by bias.",
          "0.25 2", "0 2");
SMOOTH_OP(sigmoid, "Sigmoid", SIGMOID, BOTH, "", "O0", "1 / (1 + exp(-X)).",
          "-0.5 2", "0.3775407 0.8807971");
SMOOTH_OP(silu, "Silu", SILU, ONNX, "", "I0", "X sigmoid(X), as PyTorch's one kernel.",
          "-0.5 2", "-0.1887703 1.761594");
SMOOTH_OP(onnx_swish, "Swish", SILU, ONNX, "alpha", "I0", "X sigmoid(alpha X).",
          "-0.5 2", "-0.1887703 1.761594");
SMOOTH_OP(sin, "Sin", SIN, BOTH, "", "I0", "The sine.",
          "-0.5 2", "-0.4794255 0.9092974");
DY_FIRST_OP(sinh, "Sinh", SINH, "", "I0", "The hyperbolic sine.",
            "-0.5 2", "-0.5210953 3.62686", "11.28659");
SMOOTH_OP(softplus, "Softplus", SOFTPLUS, ONNX, "", "I0", "log(1 + exp(X)).",
          "-0.5 2", "0.474077 2.126928");
SMOOTH_OP(softsign, "Softsign", SOFTSIGN, BOTH, "", "I0", "X / (1 + |X|).",
          "-0.5 2", "-0.3333333 0.6666667");
SMOOTH_OP(sqr, "Sqr", SQUARE, CAFFE2, "", "I0", "X squared.",
          "-0.5 2", "0.25 4");
SMOOTH_OP(sqrt, "Sqrt", SQRT, BOTH, "", "O0", "The square root.",
          "1.5 3", "1.224745 1.732051");
SMOOTH_OP(tan, "Tan", TAN, BOTH, "", "I0", "The tangent.",
          "0.25 0.75", "0.2553419 0.9315965");
SMOOTH_OP(tanh, "Tanh", TANH, BOTH, "", "O0", "The hyperbolic tangent.",
          "-0.5 2", "-0.4621172 0.9640276");
SMOOTH_OP(thresholded_relu, "ThresholdedRelu", THRESHOLDED_RELU, BOTH, "alpha", "O0", "X above alpha, else 0.",
          "-0.5 2", "0 2");
UNARY_OP(ceil, "Ceil", CEIL, BOTH, "", OH_NO_GRADIENT,
         "Rounds up.", .in = {"2 = -1.5 1.2"}, .out = {"2 = -1 2"});
UNARY_OP(floor, "Floor", FLOOR, BOTH, "", OH_NO_GRADIENT,
         "Rounds down.", .in = {"2 = -1.5 1.2"}, .out = {"2 = -2 1"});
UNARY_OP(round, "Round", ROUND, ONNX, "", OH_NO_GRADIENT,
         "Rounds to nearest, ties to even.", .in = {"2 = 2.5 3.5"}, .out = {"2 = 2 4"});
UNARY_OP(sign, "Sign", SIGN, BOTH, "", OH_NO_GRADIENT,
         "-1, 0 or 1.", .in = {"3 = -2 0 3"}, .out = {"3 = -1 0 1"});
UNARY_OP(is_inf, "IsInf", IS_INF, ONNX, "detect_negative detect_positive", OH_NO_GRADIENT,
         "Whether X is infinite.", .in = {"2 = inf 1"}, .out = {"2:bool = 1 0"});
UNARY_OP(is_nan, "IsNaN", IS_NAN, BOTH, "", OH_NO_GRADIENT,
         "Whether X is not a number.", .in = {"2 = nan 1"}, .out = {"2:bool = 1 0"});
UNARY_OP(not, "Not", NOT, BOTH, "", OH_NO_GRADIENT,
         "Logical negation.", .in = {"2:bool = 0 1"}, .out = {"2:bool = 1 0"});
UNARY_OP(neg, "Neg", NEGATE, ONNX, "", "Neg(G0) -> D0",
         "-X.", .in = {"2 = -1 2"}, .out = {"2 = 1 -2"});
UNARY_OP(negative, "Negative", NEGATE, CAFFE2, "", "Negative(G0) -> D0",
         "-X.", .in = {"2 = -1 2"}, .out = {"2 = 1 -2"});
UNARY_OP(scale, "Scale", SCALE, BOTH, "scale", "Scale(G0) -> D0",
         "X times a constant.", "scale=1.5", .in = {"2 = -1 2"}, .out = {"2 = -1.5 3"});
