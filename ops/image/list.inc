/* OH_OP(name) registers oh_op_name. */
OH_OP(resize_nearest)
OH_OP(resize_nearest_gradient)
OH_OP(upsample_bilinear)
OH_OP(upsample_bilinear_gradient)
OH_OP(upsample_nearest)
OH_OP(upsample_nearest_gradient)
