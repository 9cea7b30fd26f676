/* OH_OP(name) registers oh_op_name. */
OH_OP(onnx_rnn)
OH_OP(onnx_rnn_gradient)
OH_OP(onnx_gru)
OH_OP(onnx_gru_gradient)
OH_OP(onnx_lstm)
OH_OP(onnx_lstm_gradient)
