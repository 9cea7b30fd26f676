/* OH_OP(name) registers oh_op_name. */
OH_OP(dft)
OH_OP(dft_gradient)
OH_OP(stft)
OH_OP(stft_gradient)
OH_OP(hann_window)
OH_OP(hamming_window)
OH_OP(blackman_window)
OH_OP(mel_weight_matrix)
