/* OH_OP(name) registers oh_op_name. */
