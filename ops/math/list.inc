/* OH_OP(name) registers oh_op_name. */
OH_OP(relu)
OH_OP(relu_gradient)
