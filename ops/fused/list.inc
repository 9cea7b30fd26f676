/* OH_OP(name) registers oh_op_name. */
OH_OP(ones_like)
OH_OP(stand_in_labels)
OH_OP(transfer)
OH_OP(fused_attention)
OH_OP(fused_attention_gradient)
