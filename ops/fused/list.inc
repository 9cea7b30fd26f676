/* OH_OP(name) registers oh_op_name. */
OH_OP(ones_like)
OH_OP(stand_in_labels)
OH_OP(transfer)
