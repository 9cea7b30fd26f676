/* OH_OP(name) registers oh_op_name. */
OH_OP(quantize_linear)
OH_OP(dequantize_linear)
OH_OP(dynamic_quantize_linear)
OH_OP(mat_mul_integer)
OH_OP(qlinear_mat_mul)
OH_OP(conv_integer)
OH_OP(qlinear_conv)
