/* REDUCTION(id, type, grouping, reducer, inputs, the result of its built-in case, gradient)
 * GRADIENT(id, type, grouping, reducer, inputs)
 * The letters of the inputs are explained in segments.c. */
REDUCTION(lengths_sum, "LengthsSum", LENGTHS, SUM, XS, "4 6 5 6",
          "LengthsIndicesInGradientSumGradient(G0 I1 S0) -> D0")
GRADIENT(lengths_indices_in_gradient_sum_gradient, "LengthsIndicesInGradientSumGradient", LENGTHS, SUM, "gsx")
REDUCTION(lengths_mean, "LengthsMean", LENGTHS, MEAN, XS, "2 3 5 6",
          "LengthsIndicesInGradientMeanGradient(G0 I1 S0) -> D0")
GRADIENT(lengths_indices_in_gradient_mean_gradient, "LengthsIndicesInGradientMeanGradient", LENGTHS, MEAN, "gsx")
REDUCTION(lengths_weighted_sum, "LengthsWeightedSum", LENGTHS, SUM, XWS, "-1 0 15 18",
          "LengthsWeightedSumGradient(I1 G0 I2) -> D0")
GRADIENT(lengths_weighted_sum_gradient, "LengthsWeightedSumGradient", LENGTHS, SUM, "wgs")
GRADIENT(lengths_weighted_sum_with_main_input_gradient, "LengthsWeightedSumWithMainInputGradient", LENGTHS, SUM, "wgsx")
REDUCTION(sparse_lengths_sum, "SparseLengthsSum", LENGTHS, SUM, XIS, "6 8 5 6",
          "SparseLengthsIndicesInGradientSumGradient(G0 I2 S1) -> T0")
GRADIENT(sparse_lengths_indices_in_gradient_sum_gradient, "SparseLengthsIndicesInGradientSumGradient", LENGTHS, SUM, "gsi")
REDUCTION(sparse_lengths_mean, "SparseLengthsMean", LENGTHS, MEAN, XIS, "3 4 5 6",
          "SparseLengthsIndicesInGradientMeanGradient(G0 I2 S1) -> T0")
GRADIENT(sparse_lengths_indices_in_gradient_mean_gradient, "SparseLengthsIndicesInGradientMeanGradient", LENGTHS, MEAN, "gsi")
REDUCTION(sparse_lengths_weighted_sum, "SparseLengthsWeightedSum", LENGTHS, SUM, XWIS, "9 10 15 18",
          "SparseLengthsIndicesInGradientWeightedSumGradient(I1 G0 I3 S2) -> T0")
GRADIENT(sparse_lengths_indices_in_gradient_weighted_sum_gradient, "SparseLengthsIndicesInGradientWeightedSumGradient", LENGTHS, SUM, "wgsi")
GRADIENT(sparse_lengths_indices_in_gradient_weighted_sum_with_main_input_gradient, "SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient", LENGTHS, SUM, "wgsxi")
REDUCTION(lengths_max, "LengthsMax", LENGTHS, MAX, XS, "3 4 5 6",
          "LengthsMaxWithMainInputAndForwardOutputGradient(O0 G0 I1 I0) -> D0")
GRADIENT(lengths_max_with_main_input_and_forward_output_gradient, "LengthsMaxWithMainInputAndForwardOutputGradient", LENGTHS, MAX, "ygsx")
REDUCTION(sorted_segment_sum, "SortedSegmentSum", SORTED, SUM, XS, "4 6 5 6",
          "SortedSegmentSumGradient(G0 I1) -> D0")
REDUCTION(sparse_sorted_segment_sum, "SparseSortedSegmentSum", SORTED, SUM, XIS, "6 8 5 6",
          "SortedSegmentSumGradient(G0 I2) -> T0")
GRADIENT(sorted_segment_sum_gradient, "SortedSegmentSumGradient", SORTED, SUM, "gs")
REDUCTION(sorted_segment_mean, "SortedSegmentMean", SORTED, MEAN, XS, "2 3 5 6",
          "SortedSegmentMeanGradient(G0 I1) -> D0")
REDUCTION(sparse_sorted_segment_mean, "SparseSortedSegmentMean", SORTED, MEAN, XIS, "3 4 5 6",
          "SortedSegmentMeanGradient(G0 I2) -> T0")
GRADIENT(sorted_segment_mean_gradient, "SortedSegmentMeanGradient", SORTED, MEAN, "gs")
REDUCTION(sorted_segment_weighted_sum, "SortedSegmentWeightedSum", SORTED, SUM, XWS, "-1 0 15 18",
          "SortedSegmentWeightedSumGradient(I1 G0 I2) -> D0")
REDUCTION(sparse_sorted_segment_weighted_sum, "SparseSortedSegmentWeightedSum", SORTED, SUM, XWIS, "9 10 15 18",
          "SortedSegmentWeightedSumGradient(I1 G0 I3) -> T0")
GRADIENT(sorted_segment_weighted_sum_gradient, "SortedSegmentWeightedSumGradient", SORTED, SUM, "wgs")
REDUCTION(unsorted_segment_sum, "UnsortedSegmentSum", UNSORTED, SUM, XS, "3 4 6 8",
          "UnsortedSegmentSumGradient(G0 I1) -> D0")
REDUCTION(sparse_unsorted_segment_sum, "SparseUnsortedSegmentSum", UNSORTED, SUM, XIS, "1 2 10 12",
          "UnsortedSegmentSumGradient(G0 I2) -> T0")
GRADIENT(unsorted_segment_sum_gradient, "UnsortedSegmentSumGradient", UNSORTED, SUM, "gs")
REDUCTION(unsorted_segment_mean, "UnsortedSegmentMean", UNSORTED, MEAN, XS, "3 4 3 4",
          "UnsortedSegmentMeanGradient(G0 I1) -> D0")
REDUCTION(sparse_unsorted_segment_mean, "SparseUnsortedSegmentMean", UNSORTED, MEAN, XIS, "1 2 5 6",
          "UnsortedSegmentMeanGradient(G0 I2) -> T0")
GRADIENT(unsorted_segment_mean_gradient, "UnsortedSegmentMeanGradient", UNSORTED, MEAN, "gs")
REDUCTION(unsorted_segment_weighted_sum, "UnsortedSegmentWeightedSum", UNSORTED, SUM, XWS, "-3 -4 17 22",
          "UnsortedSegmentWeightedSumGradient(I1 G0 I2) -> D0")
REDUCTION(sparse_unsorted_segment_weighted_sum, "SparseUnsortedSegmentWeightedSum", UNSORTED, SUM, XWIS, "-1 -2 25 30",
          "UnsortedSegmentWeightedSumGradient(I1 G0 I3) -> T0")
GRADIENT(unsorted_segment_weighted_sum_gradient, "UnsortedSegmentWeightedSumGradient", UNSORTED, SUM, "wgs")
REDUCTION(sorted_segment_range_sum, "SortedSegmentRangeSum", SORTED, SUM, XS, "4 6 5 6",
          "SortedSegmentRangeSumGradient(I0 O0 G0 I1) -> D0")
GRADIENT(sorted_segment_range_sum_gradient, "SortedSegmentRangeSumGradient", SORTED, SUM, "xygs")
REDUCTION(sorted_segment_range_mean, "SortedSegmentRangeMean", SORTED, MEAN, XS, "2 3 5 6",
          "SortedSegmentRangeMeanGradient(I0 O0 G0 I1) -> D0")
GRADIENT(sorted_segment_range_mean_gradient, "SortedSegmentRangeMeanGradient", SORTED, MEAN, "xygs")
REDUCTION(sorted_segment_range_max, "SortedSegmentRangeMax", SORTED, MAX, XS, "3 4 5 6",
          "SortedSegmentRangeMaxGradient(I0 O0 G0 I1) -> D0")
GRADIENT(sorted_segment_range_max_gradient, "SortedSegmentRangeMaxGradient", SORTED, MAX, "xygs")
